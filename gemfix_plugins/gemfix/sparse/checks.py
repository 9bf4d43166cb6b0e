"""Checks on a fit that is not exact: which terms to trust, and whether only noise is left."""

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.gemfix.sparse import tuning
from gemfix_plugins.gemfix.sparse.least_squares import LeastSquares
from gemfix_plugins.gemfix.sparse.rules import Rule
from gemfix_plugins.gemfix.sparse.selection import description_length


def trusted_terms(coalitions: Masks, fit: LeastSquares) -> list[Rule]:
    """The main effects, and the terms that rest on no few outlying rows and lack no member."""
    lengths = np.array([description_length(len(term), coalitions.shape[1]) for term in fit.rules])
    firm = fit.weights**2 > fit.robust_std() ** 2 * (lengths + tuning.MARGIN / 2)
    return [
        term
        for term, is_firm in zip(fit.rules[1:], firm[1:], strict=True)
        if len(term) == 1 or (is_firm and is_whole(coalitions, term))
    ]


def is_whole(coalitions: Masks, term: Rule) -> bool:
    """Whether a term is likely to name all its members.

    A member can be missed if it is present wherever the others are. The share of outsiders for
    which that holds estimates how often it happens.
    """
    companions = coalitions[coalitions[:, term].all(1)].all(0).sum() - len(term)
    return bool(2 * companions * len(term) <= coalitions.shape[1] - len(term))


def has_structure(coalitions: Masks, residual: Floats) -> bool:
    """Whether coalitions that keep the same pairs together have like residuals, unlike noise."""
    step = -(-len(residual) // tuning.STRUCTURE_ROWS)
    signs, residual = 2.0 * coalitions[::step] - 1, residual[::step]
    kernel = (signs @ signs.T) ** 2
    # Fitting main effects makes the residuals of a coalition and its complement alike.
    twins = kernel == kernel[0, 0]
    kernel -= kernel.mean(0)
    kernel -= kernel.mean(1)[:, None]
    kernel[twins] = 0
    variance = 2 * residual**2 @ kernel**2 @ residual**2
    return bool(residual @ kernel @ residual > tuning.STRUCTURE_Z * np.sqrt(variance))


def is_uneven(coalitions: Masks, residual: Floats) -> bool:
    """Whether the residual's size follows the coalition's, as it does in most dense games."""
    curves = np.linalg.qr(np.vander(coalitions.mean(1), 3, increasing=True))[0][:, 1:]
    sizes = np.abs(residual)
    return bool(np.square(sizes @ curves).sum() > tuning.UNEVENNESS * sizes.var())
