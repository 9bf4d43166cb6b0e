"""A fitted surrogate: its terms, its link, its summaries and its saved state."""
