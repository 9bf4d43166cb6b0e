"""Möbius coefficients of the mean game: effects that all strata share, over their own fits."""

from collections.abc import Iterable, Sequence

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.coalitions import as_masks
from gemfix_plugins.gemfix.stratified import tuning
from gemfix_plugins.gemfix.stratified.design import USUAL_STRATA
from gemfix_plugins.gemfix.stratified.sample import Block, SamplingFrame
from gemfix_plugins.gemfix.tuning import SIGNIFICANCE
from gemfix_plugins.results.closed_form import MobiusSum
from gemfix_plugins.results.quadrature import log_binomials

Players = tuple[int, ...]

_RIDGE = 1e-5  # for terms that the coalitions cannot tell apart
_LEAST_RIDGE = 1e-3
_TINY = 1e-30


def posterior_mobius(blocks: list[Block], frame: SamplingFrame, sets: Sequence[Players]) -> Floats:
    """``(strata, sets)``: each stratum's own posterior mean, which is exact if it is enumerated."""
    by_stratum = np.zeros((len(frame.weights), len(sets)))
    for block in blocks:
        design, columns = block.design, block.columns(frame.live.shape[1])
        duals = np.array([design.duals(block.part(p).astype(float), p) for p in (0, 1)])
        for at, players in enumerate(sets):
            if len(rows := np.flatnonzero((columns[list(players)] >= 0).all(0))):
                places = design.places(columns[list(players)][:, rows])
                weights = design.mobius_tables(len(players))[0].take(places, 1)
                by_stratum[block.strata[rows], at] = np.einsum(
                    "pgn,pgn->g", weights, duals[:, rows]
                )
    return by_stratum


def estimate_mobius(
    blocks: list[Block], frame: SamplingFrame, sets: Sequence[Players]
) -> tuple[Floats, Floats]:
    """Each set's coefficient by sampled stratum, ``(strata, sets)``, and their mean's variance.

    A stratum's own fit shrinks a term, so each term also gets a fixed effect. Least squares would
    credit it with any trend in the coalitions' size. The effects are therefore estimated with
    instrumental variables; see `Design.mobius_tables`. The estimate is linear in the evaluations,
    which gives a sandwich variance.
    """
    count = len(sets)
    inside = MobiusSum(as_masks(sets, frame.live.shape[1]), np.zeros(count)).inside(frame.live)
    if not blocks:
        return np.zeros(inside.shape), np.zeros(count)
    fits = [_Regressors(block, frame, sets, inside[block.strata]) for block in blocks]
    inverse = _inverse(_total(_dot(fit.instruments, fit.features.mT) for fit in fits))
    effects = inverse @ _total(_dot(fit.instruments, fit.targets) for fit in fits)[:, 0]
    # What one unit of each effect adds to each term, less what the strata's own fits take of it.
    loadings = _total(fit.shares - _dot(fit.direct, fit.features.mT) for fit in fits)
    gains = (loadings @ inverse).astype(np.float32)

    by_stratum = np.zeros(inside.shape)
    left = [fit.targets - fit.features.mT @ effects[:, None].astype(np.float32) for fit in fits]
    variances = np.zeros(count)
    for fit, own, smoother in zip(fits, left, _random_effects(fits, left), strict=True):
        weights = gains @ fit.instruments
        weights += fit.direct
        # Where an effect differs from its mean, these weights take more or less than their share.
        to_deviations = smoother @ fit.whitened
        weights -= (_dot(weights, fit.features.mT) - fit.shares) @ to_deviations
        strata = fit.block.strata
        by_stratum[strata] = _dot(weights, own)[..., 0] / frame.weights[strata, None]
        by_stratum[strata] += inside[strata] * effects
        duals = fit.duals(own[..., 0]) - (fit.whitened.mT @ _dot(to_deviations, own))[..., 0]
        precisions = fit.precisions - np.einsum("pgtn,pgtn->pgn", fit.whitened, to_deviations)
        loo = duals / np.maximum(precisions, _RIDGE * fit.precisions)
        sandwich = _dot(np.square(weights, out=weights), loo[..., None] ** 2).sum(0)[:, 0]
        variances += sandwich * _inflation(fit.block.design.width, sets)
    squared_bias = tuning.DRIFT_ERROR**2 * _squared_drifts(fits, left)
    squared_bias += (tuning.EXTRAPOLATION_ERROR * effects) ** 2
    variances += loadings.diagonal() ** 2 * squared_bias
    # Many strata with small designs of their own share a bias, which their mean does not divide.
    n_strata = sum(len(block.strata) for block in blocks if not block.noise)
    return by_stratum, variances * max(n_strata / USUAL_STRATA, 1) ** tuning.SHARED_BIAS_POWER


class _Regressors:
    """One block's arrays, ``(even and odd, strata, terms, pairs)``.

    Attributes
    ----------
    features, whitened
        Each term's own game, in the strata that have all its members, and that game's duals.
    direct, instruments
        The values' weights in each term's posterior mean, and in its instrument.
    midway
        The duals' weights in each term's second instrument.
    shares
        ``(strata, terms, terms)``: what a stratum's effects add to the mean game's terms.
    """

    def __init__(
        self, block: Block, frame: SamplingFrame, sets: Sequence[Players], inside: Masks
    ) -> None:
        design, columns = block.design, block.columns(frame.live.shape[1])
        weights = frame.weights[block.strata, None, None].astype(np.float32)
        self.block, self.precisions = (
            block,
            np.array([design.precisions(p) for p in (0, 1)])[:, None],
        )
        self.targets = np.array([block.even, block.odd], np.float32)[..., None]
        self.shares = weights * inside[:, None] * np.eye(len(sets), dtype=np.float32)
        places = np.stack([design.places(columns[list(players)]) for players in sets], axis=1)
        places[~inside] = -1
        # All the sets' tables side by side, so that one look-up serves them all.
        tables = [design.mobius_tables(len(players)).astype(np.float32) for players in sets]
        places += np.cumsum([0, *(table.shape[-1] for table in tables[:-1])])[:, None]
        direct, instruments, features, midway = np.concatenate(tables, axis=-1)
        self.features = features.take(places, 1)
        self.midway = weights * midway.take(places, 1)
        self.whitened = self.duals(self.features)
        self.direct = weights * self.duals(direct.take(places, 1))
        self.instruments = weights * self.duals(instruments.take(places, 1))

    def duals(self, values: Floats) -> Floats:
        duals = np.empty_like(values)
        for parity in (0, 1):
            duals[parity] = self.block.design.duals(values[parity], parity)
        return duals


def _squared_drifts(fits: list[_Regressors], residuals: list[Floats]) -> Floats:
    """How much each effect differs on middling coalitions, beyond what chance explains.

    An effect is measured on coalitions that are small but not empty. If it changes with their
    size, it changes on the way to the empty one too.
    """
    inverse = _inverse(_total(_dot(fit.midway, fit.whitened.mT) for fit in fits))
    each = zip(fits, residuals, strict=True)
    scores = np.vstack([_dot(fit.midway, fit.duals(own[..., 0])[..., None]) for fit, own in each])
    shares = (inverse @ scores)[..., 0]
    chance = tuning.DRIFT_SIGNIFICANCE**2 * len(shares) * shares.var(0)
    return np.maximum(shares.sum(0) ** 2 - chance, 0)


def _random_effects(fits: list[_Regressors], residuals: list[Floats]) -> list[Floats]:
    """For each block, the map from scores to how each stratum's effects differ from the mean.

    The effects' variances are estimated by MacKay's fixed-point updates.
    """
    each = list(zip(fits, residuals, strict=True))
    grams = np.concatenate([_dot(fit.whitened, fit.features.mT) for fit in fits], dtype=float)
    scores = np.concatenate([_dot(fit.whitened, own) for fit, own in each], dtype=float)
    totals = np.concatenate(
        [np.vecdot(fit.duals(own[..., 0]), own[..., 0]).sum(0) for fit, own in each]
    )
    counts = np.concatenate([np.full(own.shape[1], 2 * own.shape[2]) for own in residuals])
    information = np.einsum("gtt->gt", grams).mean(0) + _TINY
    ridges = np.tile(information, (len(grams), 1))
    for step in range(tuning.VARIANCE_STEPS + 1):
        smoothers = np.linalg.inv(grams + ridges[:, None] * np.eye(len(information)))
        if step == tuning.VARIANCE_STEPS:
            break
        deviations = (smoothers @ scores)[..., 0]
        freedom = np.maximum(1 - ridges * np.einsum("gtt->gt", smoothers), 0)
        noise = np.abs(totals - np.vecdot(deviations, scores[..., 0])) / counts
        spread = np.square(deviations).sum(0) / (freedom.sum(0) + _TINY) + _TINY
        ridges = np.maximum(noise[:, None] / spread, _LEAST_RIDGE * information)
    return np.split(
        smoothers.astype(np.float32), np.cumsum([own.shape[1] for own in residuals])[:-1]
    )


def _inverse(normal: Floats) -> np.ndarray:
    return np.linalg.inv(normal + np.diag(_RIDGE * np.abs(normal.diagonal()) + _TINY))


def _total(by_block: Iterable[np.ndarray]) -> Floats:
    """The sum over all strata."""
    return np.sum([by_stratum.sum(0, dtype=float) for by_stratum in by_block], axis=0)


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A product over both the even and the odd values."""
    return left[0] @ right[0] + left[1] @ right[1]


def _inflation(width: int, sets: Sequence[Players]) -> Floats:
    """The sets were the best of many, so their variance is raised until chance lists none."""
    choices = log_binomials(width)[[min(len(players), width // 2) for players in sets]]
    return np.maximum((2 * choices + tuning.CHANCE_MARGIN) / SIGNIFICANCE**2, 1)
