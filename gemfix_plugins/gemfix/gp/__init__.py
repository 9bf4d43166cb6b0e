"""The paper's dual solve under a learned prior: a Gaussian process over coalitions."""

from gemfix_plugins.gemfix.gp.kernels import Rules
from gemfix_plugins.gemfix.gp.learning import learn
from gemfix_plugins.gemfix.gp.observed import Observed, Points
from gemfix_plugins.gemfix.gp.posterior import Contrasts, Posterior, capacity, pilot_estimates
from gemfix_plugins.gemfix.gp.prior import Prior
from gemfix_plugins.gemfix.gp.selection import most_informative

__all__ = [
    "Contrasts",
    "Observed",
    "Points",
    "Posterior",
    "Prior",
    "Rules",
    "capacity",
    "learn",
    "most_informative",
    "pilot_estimates",
]
