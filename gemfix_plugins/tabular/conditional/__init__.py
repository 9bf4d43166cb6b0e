"""Conditional removal: absent features are drawn given the present ones.

Each column is mapped to a few latent terms, which are taken to be jointly Gaussian. A background
row is then shifted by how far the example's present cells move the conditional mean from where the
row's own cells put it (Matheron's rule). So every row stays one deterministic stratum.
"""

from gemfix_plugins.tabular.conditional.imputer import Conditional

__all__ = ["Conditional"]
