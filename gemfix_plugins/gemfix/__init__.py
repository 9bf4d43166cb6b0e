"""GEM-FIX: Shapley values and Möbius interactions of any order, for any black box."""

from gemfix_plugins.gemfix.backend import GemFix

__all__ = ["GemFix"]
