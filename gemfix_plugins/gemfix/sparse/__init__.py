"""Find the few Möbius terms, of any order, that describe evaluations already made."""

from gemfix_plugins.gemfix.sparse.models import (
    SparseModel,
    exact_model,
    find_terms,
    quick_model,
)
from gemfix_plugins.gemfix.sparse.screening import exact_within, recurring_share, rounding_error
from gemfix_plugins.gemfix.sparse.tuning import SEARCHED_ROWS

__all__ = [
    "SEARCHED_ROWS",
    "SparseModel",
    "exact_model",
    "exact_within",
    "find_terms",
    "quick_model",
    "recurring_share",
    "rounding_error",
]
