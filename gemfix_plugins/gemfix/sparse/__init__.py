"""Find the few Möbius terms, of any order, that describe evaluations already made."""

from gemfix_plugins.gemfix.sparse.evaluations import rounding_error
from gemfix_plugins.gemfix.sparse.models import SparseModel, exact_model, find_terms

__all__ = ["SparseModel", "exact_model", "find_terms", "rounding_error"]
