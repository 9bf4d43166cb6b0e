"""From a surrogate to results, for the rows of a table and for plain games."""
