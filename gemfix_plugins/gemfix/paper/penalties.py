"""Problem (14), ``min ½‖Ωα - v‖² + λ′‖Γα‖₁``, for both choices of Γ.

Ω is too ill-conditioned for coordinate descent, so each goes through its dual to an active-set
solver, which ends at the optimum.
"""

import numpy as np
from scipy.optimize import lsq_linear, nnls

from gemfix_plugins.arrays import Floats


def sparse_interactions(omega: Floats, target: Floats, strengths: Floats) -> Floats:
    """Γ = I: a lasso with one strength per weight.

    Its residual is the point nearest to `target` with ``|omega.T @ residual| <= strengths``. That
    is a least-distance problem, whose multipliers come from non-negative least squares.
    """
    scale = np.linalg.norm(target) or 1.0
    signed = np.hstack([omega, -omega])
    excess = (target @ signed - np.tile(strengths, 2)) / scale
    last = np.r_[np.zeros(len(target)), 1]
    multipliers = nnls(np.vstack([signed, excess]), last, maxiter=100 * len(target))[0]
    positive, negative = np.split(multipliers, 2)
    return scale * (positive - negative) / (1 - excess @ multipliers)


def sparse_shapley(omega: Floats, gamma: Floats, target: Floats, strength: float) -> Floats:
    """Lemma 1's Γ: a generalised lasso, whose dual is least squares within a box."""
    influence = np.linalg.solve(omega.T, gamma.T)
    pull = lsq_linear(influence, target / strength, (-1, 1), method="bvls", tol=1e-13).x
    return np.linalg.solve(omega, target - strength * influence @ pull)
