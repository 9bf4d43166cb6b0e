"""Each stratum's Shapley values, with what the other strata say of them as a control variate."""

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.gemfix.stratified import tuning
from gemfix_plugins.gemfix.stratified.sample import Block

_TINY = 1e-30
_MOST_OWN_SHARE = 0.9  # keeps the division by what is left finite


def estimate_values(
    blocks: list[Block], covariates: Floats, noise: Floats
) -> tuple[Floats, Floats, Floats]:
    """The values, the control variate's slopes and the values' variances, ``(strata, players)``.

    `noise` is the variance of one evaluation in each stratum. Strata in no block get zeros.
    """
    live, shares = covariates[..., 0] > 0, _shares(blocks, len(covariates))
    slopes = np.zeros(live.shape)
    values, variances = _estimate(blocks, shares, slopes, noise)
    seen = np.zeros(len(live), bool)
    for block in blocks:
        seen[block.strata] = True
    per_player = min((block.design.count / block.design.width for block in blocks), default=0)
    passes = sum(per_player < limit for limit in tuning.PASSES_BELOW) * bool(variances.any())
    for turn in range(passes):
        known, errors = (values * live)[seen], variances[seen].sum(1) / live[seen].sum(1).clip(1)
        common = _from_other_strata(known, errors, covariates[seen])
        # A stratum's own estimates leave a small bias in proportion to what they add. They are
        # used only once the common part is out, unless the pairs are so many that one pass does.
        own = _from_own_stratum(known, common, errors, live[seen]) if turn or passes == 1 else 0
        slopes[seen] = common + own
        values, variances = _estimate(blocks, shares, slopes, noise)
    return values * live, slopes, variances * live


def _shares(blocks: list[Block], n_strata: int) -> list[Floats]:
    """A stratum's blocks are independent, and count by their precision."""
    precisions = [1 / (block.design.index_map(1).prior_error + _TINY) for block in blocks]
    totals = np.zeros(n_strata)
    for block, precision in zip(blocks, precisions, strict=True):
        totals[block.strata] += precision
    return [p / totals[block.strata] for block, p in zip(blocks, precisions, strict=True)]


def _estimate(
    blocks: list[Block], shares: list[Floats], slopes: Floats, noise: Floats
) -> tuple[Floats, Floats]:
    """The slopes plus the Shapley values of what they leave."""
    values, variances = slopes.copy(), np.zeros(slopes.shape)
    for block, share in zip(blocks, shares, strict=True):
        design, cells = block.design, block.cells
        duals = design.duals(block.odd - slopes[cells] @ design.signs.T / 2, 1)
        values[cells] += share[:, None] * (duals @ design.to_values)
        from_noise = noise[block.strata, None] * design.index_map(1).noise_gain
        variance = np.maximum(duals**2 @ design.to_variances, from_noise)
        variances[cells] += share[:, None] ** 2 * variance
    return values, variances


def _from_own_stratum(values: Floats, common: Floats, variances: Floats, live: Masks) -> Floats:
    """What the values add to the `common` slopes, denoised so as to ignore their own noise.

    This is a step of orthogonal approximate message passing. It gains most of what a regression
    with a prior variance per player would, without a factorisation per stratum.
    """
    own, noise = values - common, variances.mean() + _TINY
    spread = np.maximum(np.mean(own**2 - variances[:, None] * live, axis=0), 0)
    spread += tuning.SLOPE_FLOOR * (np.mean(common**2, axis=0) + noise / 10)
    trust = live * spread / (spread + variances[:, None])
    # Taking off the mean trust is the Onsager correction.
    mean = trust.sum(1, keepdims=True) / np.maximum(live.sum(1, keepdims=True), 1)
    mean = np.minimum(mean, _MOST_OWN_SHARE)
    return (trust - mean) / (1 - mean) * own


def _from_other_strata(values: Floats, variances: Floats, covariates: Floats) -> Floats:
    """Leave-one-out predictions from a ridge regression on each player's covariates."""
    noise = variances.mean() + _TINY
    signal = np.maximum(np.mean(values**2, axis=0) - noise, tuning.SLOPE_FLOOR * noise)
    weights = 1 / (variances + noise + signal[:, None])
    design = np.ascontiguousarray(covariates.transpose(1, 2, 0))
    weighted = design * weights[:, None]
    ridge = np.eye(design.shape[1]) / signal[:, None, None]
    smoother = np.linalg.inv(weighted @ design.mT + ridge) @ weighted
    leverages = (design * smoother).sum(1).T
    fitted = (design * (smoother @ values.T[..., None])).sum(1).T
    return (fitted - leverages * values) / (1 - leverages)
