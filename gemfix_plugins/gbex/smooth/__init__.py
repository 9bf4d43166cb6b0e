"""The default fit: penalised curves for the nodes, and tensor products for the edges."""
