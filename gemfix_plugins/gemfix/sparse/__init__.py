"""Find the few Möbius terms, of any order, that describe evaluations already made."""

from gemfix_plugins.gemfix.sparse.evaluations import rounding_error
from gemfix_plugins.gemfix.sparse.models import (
    SEARCHED_ROWS,
    SparseModel,
    exact_model,
    exact_weights,
    find_terms,
    quick_model,
)

__all__ = [
    "SEARCHED_ROWS",
    "SparseModel",
    "exact_model",
    "exact_weights",
    "find_terms",
    "quick_model",
    "rounding_error",
]
