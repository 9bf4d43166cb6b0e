"""Each stratum's Shapley values, with what its game's other strata say as a control variate."""

from typing import NamedTuple

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.gemfix.stratified import tuning
from gemfix_plugins.gemfix.stratified.sample import Block

_TINY = 1e-30
_MOST_OWN_SHARE = 0.9  # keeps the division by what is left finite


class StrataValues(NamedTuple):
    """``(strata of all games, players)``. `errors` is one draw of the values' errors."""

    values: Floats
    slopes: Floats
    variances: Floats
    errors: Floats


def estimate_values(blocks: list[Block], covariates: Floats, noise: Floats) -> StrataValues:
    """From ``(games, strata, players, covariates)``. Strata in no block get zeros.

    `noise` is the variance of one evaluation in each stratum.
    """
    shape, live = covariates.shape[:3], covariates[..., 0] > 0
    shares, per_player = _shares(blocks, len(noise)), np.full(len(noise), np.inf)
    seen, totals = np.zeros((2, len(noise)))
    for block in blocks:
        seen[block.strata], totals[block.strata] = 1, block.odd[:, 0]
        if not (design := block.design).complete:
            ratio = design.count / design.width
            per_player[block.strata] = np.minimum(per_player[block.strata], ratio)
    passes = np.sum(per_player.reshape(shape[:2]).min(1)[:, None] < tuning.PASSES_BELOW, axis=1)
    seen = seen.reshape(*shape[:2], 1)
    regressors = _with_totals(covariates, totals.reshape(seen.shape))

    slopes = np.zeros((len(noise), shape[2]))
    found = _estimate(blocks, shares, slopes, noise, with_errors=False)
    for turn in range(passes.max()):
        values = found.values.reshape(shape) * live
        errors = found.variances.reshape(shape).sum(2, keepdims=True) / live.sum(
            2, keepdims=True
        ).clip(1)
        common = _from_other_strata(values, errors, regressors, seen)
        # A stratum's own estimates leave a small bias in proportion to what they add. They are
        # used only once the common part is out, unless the pairs are so many that one pass does.
        if (uses_own := (turn > 0) | (passes == 1)).any():
            common += uses_own[:, None, None] * _from_own_stratum(
                values, common, errors, live, seen
            )
        slopes = np.where(turn < passes[:, None, None], common * seen, slopes.reshape(shape))
        slopes = slopes.reshape(len(noise), -1)
        found = _estimate(blocks, shares, slopes, noise, with_errors=turn == passes.max() - 1)
    kept = live.reshape(slopes.shape)
    return StrataValues(found.values * kept, slopes, found.variances * kept, found.errors * kept)


def _with_totals(covariates: Floats, totals: Floats) -> Floats:
    """``(games, players, covariates, strata)``. Slopes also follow their stratum's total."""
    lengths = np.sqrt(np.mean(covariates**2, axis=1, keepdims=True)).clip(_TINY)
    lengths[..., :2] = 1
    totals = totals - totals.mean(1, keepdims=True)
    totals /= np.sqrt(np.mean(totals**2, axis=1, keepdims=True)) + 1e-9
    more = tuning.TOTAL_SCALE * covariates[..., :2] * totals[..., None]
    return np.concatenate([covariates / lengths, more], axis=-1).transpose(0, 2, 3, 1).copy()


def _shares(blocks: list[Block], n_strata: int) -> list[Floats]:
    """A stratum's blocks are independent, and count by their precision."""
    precisions = [1 / (block.design.index_map(1).prior_error + _TINY) for block in blocks]
    totals = np.zeros(n_strata)
    for block, precision in zip(blocks, precisions, strict=True):
        totals[block.strata] += precision
    return [p / totals[block.strata] for block, p in zip(blocks, precisions, strict=True)]


def _estimate(
    blocks: list[Block], shares: list[Floats], slopes: Floats, noise: Floats, *, with_errors: bool
) -> StrataValues:
    """The slopes plus the Shapley values of what they leave."""
    values, (variances, errors) = slopes.copy(), np.zeros((2, *slopes.shape))
    for block, share in zip(blocks, shares, strict=True):
        design, share = block.design, share[:, None]
        cells = block.strata[:, None] * slopes.shape[1] + block.players
        duals = design.duals(block.odd - slopes.take(cells) @ design.signs.T / 2, 1)
        values.ravel()[cells] += share * (duals @ design.to_values)
        from_noise = noise[block.strata, None] * design.index_map(1).noise_gain
        variances.ravel()[cells] += share**2 * np.maximum(
            duals**2 @ design.to_variances, from_noise
        )
        if with_errors:
            errors.ravel()[cells] += share * (duals @ design.to_errors)
    return StrataValues(values, slopes, variances, errors)


def _mean(numbers: Floats, seen: Floats) -> Floats:
    """Over each game's `seen` strata."""
    return seen.mT @ numbers / seen.sum(1, keepdims=True).clip(1)


def _from_own_stratum(
    values: Floats, common: Floats, variances: Floats, live: Masks, seen: Floats
) -> Floats:
    """What the values add to the `common` slopes, denoised so as to ignore their own noise.

    This is a step of orthogonal approximate message passing. It gains most of what a regression
    with a prior variance per player would, without a factorisation per stratum.
    """
    own, noise = values - common, _mean(variances, seen) + _TINY
    spread = np.maximum(_mean(own**2 - variances * live, seen), 0)
    spread += tuning.SLOPE_FLOOR * (_mean(common**2, seen) + noise / 10)
    trust = live * spread / (spread + variances)
    # Taking off the mean trust is the Onsager correction.
    mean = trust.sum(2, keepdims=True) / np.maximum(live.sum(2, keepdims=True), 1)
    mean = np.minimum(mean, _MOST_OWN_SHARE)
    return (trust - mean) / (1 - mean) * own


def _from_other_strata(
    values: Floats, variances: Floats, regressors: Floats, seen: Floats
) -> Floats:
    """Leave-one-out predictions from a ridge regression on each player's covariates."""
    noise = _mean(variances, seen) + _TINY
    signal = np.maximum(_mean(values**2, seen) - noise, tuning.SLOPE_FLOOR * noise)
    weighted = regressors * (seen / (variances + noise + signal)).mT[:, :, None]
    ridge = np.eye(regressors.shape[2]) / signal.mT[..., None]
    smoother = np.linalg.inv(weighted @ regressors.mT + ridge) @ weighted
    leverages = np.einsum("gpks,gpks->gsp", regressors, smoother)
    fitted = (regressors.mT @ (smoother @ values.mT[..., None]))[..., 0].mT
    return (fitted - leverages * values) / (1 - leverages)
