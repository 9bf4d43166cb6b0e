"""How a table's cells become positions among each column's bins."""
