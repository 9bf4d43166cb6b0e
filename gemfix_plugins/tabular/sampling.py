"""Choose a sample that stands for a large background."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.tabular.effects import main_effects

if TYPE_CHECKING:
    from gemfix_plugins.tabular.table import Table

POOL = 2048
PROBES, CHECKS = 48, 16
MOST_PLAYERS = 4096
FAR = 5
MOST_EXTREMES = 64
MOST_OUTLIERS = 20


@dataclass(frozen=True, eq=False)
class Sample:
    """Background rows in use.

    Attributes
    ----------
    weights
        Each row's share of the background. A rare, far-out row stands for fewer than the others.
    unsampled
        Each row's sampling variance, as a share of what a row drawn at random from an endless
        background would have. It is zero for one that stands for itself, and small where the
        sample is well balanced.
    effects
        ``(rows, players, outputs)``, on the link's scale: how far each cell moves the output
        from the whole background's mean. Taking these off leaves no sampling error in an additive
        model, and makes the base value the whole background's.
    shifts
        ``(players, outputs)``: the part of `effects` that is shared out by size, and so in doubt.
    wider
        A sample of more rows, for budgets that can pay for them.
    """

    SIZE: ClassVar[int] = 100
    WIDER_SIZE: ClassVar[int] = 400

    rows: Indices
    weights: Floats
    unsampled: Floats
    effects: Floats
    shifts: Floats
    wider: Sample | None = None


def choose_sample(table: Table) -> Sample:
    """Rows whose mean output matches the background's on trial mixes of other rows.

    The choice belongs to the table and no seed changes it, so every back end can get the same game.
    """
    if (varying := len(table.varying_players)) > MOST_PLAYERS:
        raise ValueError(
            f"A large background may vary in at most {MOST_PLAYERS:,} features, got "
            f"{varying:,}. Group the features, or use a few background rows, such as one row "
            "of zeros for sparse data."
        )
    rng, count = np.random.default_rng(0), len(table.background)
    size = min(count, POOL, max(2**23 // (len(table.names) * table.n_outputs), 2 * Sample.SIZE))
    drawn, extreme = rng.choice(count, size, replace=False), _extreme_rows(table)
    pool = np.r_[drawn, np.setdiff1d(extreme, drawn)]
    effects = main_effects(table, pool, rng)
    probes, checks = (_probe(table, pool, effects, some, rng) for some in (PROBES, CHECKS))
    blocks = [block.reshape(len(pool), -1) for block in (probes, effects)]

    # Rows that act far from the others are kept, each at the weight of the rows it stands for.
    far = _beyond(np.linalg.norm(_features(blocks, np.arange(size)), axis=1), MOST_OUTLIERS)
    own_weights = np.where(np.isin(pool[far], extreme), 1 / count, 1 / size)
    usual = np.setdiff1d(np.arange(size), far)
    features = _features(blocks, usual)[usual]

    def sample_of(n_rows: int) -> Sample:
        thinned = rng.permutation(_thin(features, n_rows - len(far), rng))
        chosen = np.r_[far, usual[thinned]]
        weights = np.r_[own_weights, np.full(len(thinned), (1 - own_weights.sum()) / len(thinned))]
        unsampled = _unsampled(checks[chosen], weights, checks[:size], count)
        gap = _closing_gap(table, pool[chosen], weights, effects[chosen])
        return Sample(pool[chosen], weights, unsampled, *gap)

    return replace(sample_of(Sample.SIZE), wider=sample_of(Sample.WIDER_SIZE))


def _unsampled(sample: Floats, weights: Floats, pool: Floats, count: int) -> Floats:
    """`Sample.unsampled`, from how near the sample comes to the pool on mixes that it never saw."""
    left_out = np.maximum(1 - 1 / (weights * count), 0).round(9)
    if not (at_random := weights**2 @ left_out):
        return left_out
    centre, unit = pool.mean(0), np.abs(pool).max((0, 1)) + 1e-300
    missed = np.sum(((np.average(sample, 0, weights) - centre) / unit) ** 2, axis=0)
    expected = at_random * np.sum(np.var(pool / unit, axis=0), axis=0) + 1e-300
    # Values gain less from the balance than outputs do, and the pool is itself a random draw.
    share = (
        1.5 * np.sqrt(np.max(missed / expected)) + 0.02 + (1 / len(pool) - 1 / count) / at_random
    )
    return left_out * min(share, 1)


def _extreme_rows(table: Table) -> Indices:
    """Rows with a far-out prediction or number, which a draw would probably miss."""
    columns = (table.background.column(at) for at in np.flatnonzero(~table.constant_columns))
    numbers = (c.to_numpy(float, na_value=np.nan) for c in columns if c.dtype.kind in "iuf")
    outputs = table.predictions.reshape(len(table.background), -1).T
    found = []
    for series in (outputs, numbers):
        scores = reduce(np.fmax, map(_standard_scores, series), np.zeros(len(table.background)))
        found.append(_beyond(scores, MOST_EXTREMES))
    return np.union1d(*found)


def _standard_scores(values: Floats) -> Floats:
    """Distances from the mean in standard deviations; NaN for gaps and for a constant."""
    values = np.where(np.isfinite(values), values, np.nan)
    count = np.count_nonzero(~np.isnan(values))
    with np.errstate(all="ignore"):
        distances = np.abs(values - np.nansum(values) / count)
        return distances / np.sqrt(np.nansum(distances**2) / count)


def _beyond(scores: Floats, most: int) -> Indices:
    """Where the highest scores are, among those past `FAR` standard deviations."""
    far = np.flatnonzero(scores > FAR)
    return far[np.argsort(-scores[far], kind="stable")[:most]]


def _features(blocks: list[Floats], reference: Indices) -> Floats:
    """The probes and the effects side by side, with mean square 1 about the `reference` rows."""
    centred = [block - block[reference].mean(0) for block in blocks]
    probes, effects = (block / (np.linalg.norm(block[reference]) or 1) for block in centred)
    return np.c_[probes, effects / 2] * np.sqrt(len(reference) / 1.25)


def _probe(
    table: Table, pool: Indices, effects: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """``(pool, count, outputs)``: outputs on random mixes, less the main effects."""
    coalitions = rng.random((count, len(table.names))) < rng.uniform(0, 0.8, (count, 1))
    rows = table.background.take(rng.integers(len(table.background), size=count))
    partners, probes = np.divmod(np.arange(len(pool) * count), count)
    outputs = table.predict_mixed(
        table.background.take(pool), rows, coalitions, probes, partners, probes
    )
    return outputs.reshape(len(pool), count, -1) - np.tensordot(
        ~coalitions, effects, (1, 1)
    ).swapaxes(0, 1)


def _thin(features: Floats, count: int, rng: np.random.Generator) -> Indices:
    """`count` rows whose centred features sum to nearly zero, by halving pairs in rounds.

    Paired rows are equally far from the centre, so the sample keeps its outliers.
    """
    kept = np.argsort(np.einsum("nf,nf->n", features, features), kind="stable")
    while (surplus := len(kept) - count) > 0:
        firsts = 2 * rng.permutation(len(kept) // 2)[:surplus] + len(kept) % 2
        dropped = firsts + rng.integers(2, size=len(firsts))
        total = features[np.delete(kept, dropped)].sum(0)
        for pair in np.tile(np.argsort(-firsts), 3):
            other = 2 * firsts[pair] + 1 - dropped[pair]
            change = features[kept[dropped[pair]]] - features[kept[other]]
            if change @ (2 * total + change) < 0:
                total, dropped[pair] = total + change, other
        kept = np.delete(kept, dropped)
    return kept


def _closing_gap(
    table: Table, rows: Indices, weights: Floats, effects: Floats
) -> tuple[Floats, Floats]:
    """`effects` on the link's scale, shifted to account for the whole offset, and the shifts."""
    predictions = table.predictions.reshape(len(table.background), -1)
    base, own = predictions.mean(0), np.average(predictions[rows], 0, weights)
    effects = effects * table.link.slope(base)
    gap = table.link(own) - table.link(base) - np.average(effects, 0, weights).sum(0)
    varying = np.isin(np.arange(len(table.names)), table.varying_players)
    shares = np.average(effects**2, 0, weights) + 1e-300 * varying[:, None]
    shifts = gap * shares / np.maximum(shares.sum(0), 1e-300)
    return effects + shifts, shifts
