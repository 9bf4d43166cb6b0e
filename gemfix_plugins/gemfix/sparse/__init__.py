"""Find the few Möbius terms, of any order, that describe evaluations already made."""

from gemfix_plugins.gemfix.sparse.evaluations import rounding_error
from gemfix_plugins.gemfix.sparse.models import (
    SparseModel,
    exact_model,
    exact_weights,
    find_terms,
    quick_model,
)

__all__ = [
    "SparseModel",
    "exact_model",
    "exact_weights",
    "find_terms",
    "quick_model",
    "rounding_error",
]
