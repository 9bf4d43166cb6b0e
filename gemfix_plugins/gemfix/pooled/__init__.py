"""Budgets that give each background row only a few pairs of coalitions, or one, or none.

A row then says too little to be fitted alone, so all are pooled in one regression. Its design does
not depend on the example, so explaining one more is a few matrix products.
"""

from gemfix_plugins.gemfix.pooled.solver import solve

__all__ = ["solve"]
