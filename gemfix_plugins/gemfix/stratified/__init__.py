"""Games that are a mean over background rows: each group of rows gets coalitions of its own.

At the same model rows, the groups' errors are then independent, and average out.
"""

from gemfix_plugins.gemfix.stratified.design import Panel, split_for
from gemfix_plugins.gemfix.stratified.fit import fits_of
from gemfix_plugins.gemfix.stratified.shapley import estimate_panel

__all__ = ["Panel", "estimate_panel", "fits_of", "split_for"]
