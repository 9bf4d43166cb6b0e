"""Every method on a few small problems, with no download."""
