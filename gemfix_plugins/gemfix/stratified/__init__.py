"""Games that are a mean over background rows: each group of rows gets coalitions of its own.

At the same model rows, the groups' errors are then independent, and average out.
"""

from gemfix_plugins.gemfix.stratified.design import StratifiedSample, split_for
from gemfix_plugins.gemfix.stratified.fit import fits_of
from gemfix_plugins.gemfix.stratified.shapley import estimate

__all__ = ["StratifiedSample", "estimate", "fits_of", "split_for"]
