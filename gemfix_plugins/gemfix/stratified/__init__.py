"""Games that are a mean over background rows: each row, or stratum, gets coalitions of its own.

At the same model rows, the strata's errors are then independent, and average out. All strata use
the same few designs with the players in another order, so a fit is a product of matrices.
"""

from gemfix_plugins.gemfix.stratified.sample import Plan, StratifiedSample, extended
from gemfix_plugins.gemfix.stratified.solver import solve

__all__ = ["Plan", "StratifiedSample", "extended", "solve"]
