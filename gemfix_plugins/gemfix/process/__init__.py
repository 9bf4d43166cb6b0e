"""The paper's dual solve under a learned prior: a Gaussian process over coalitions."""

from gemfix_plugins.gemfix.process.kernels import Terms
from gemfix_plugins.gemfix.process.learning import learn
from gemfix_plugins.gemfix.process.observed import Observed, Points
from gemfix_plugins.gemfix.process.pooling import pooled_shapley
from gemfix_plugins.gemfix.process.posterior import Posterior, capacity
from gemfix_plugins.gemfix.process.prior import Prior
from gemfix_plugins.gemfix.process.selection import most_informative

__all__ = [
    "Observed",
    "Points",
    "Posterior",
    "Prior",
    "Terms",
    "capacity",
    "learn",
    "most_informative",
    "pooled_shapley",
]
