"""Choose a sample that stands for a large background."""

from dataclasses import replace
from functools import reduce

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.games.sample import Sample
from gemfix_plugins.limits import MAX_SAMPLED_EFFECTS, MAX_SAMPLING_VALUES, require_at_most
from gemfix_plugins.tabular.effects import FINE_ROWS, main_effects
from gemfix_plugins.tabular.rows import Picks
from gemfix_plugins.tabular.screening import SCREENED_ROWS, Pool
from gemfix_plugins.tabular.table import SAMPLE_SIZE, WIDER_SAMPLE_SIZE, Table

POOL = 2048
PROBES, CHECKS = 48, 16
MOST_PLAYERS = 4096
FAR = 5
MOST_EXTREMES = 64
MOST_OUTLIERS = 20


def require_narrow(table: Table) -> None:
    if (varying := len(table.varying_players)) > MOST_PLAYERS:
        raise ValueError(
            f"A large background may vary in at most {MOST_PLAYERS:,} features, got "
            f"{varying:,}. Group the features, or use a few background rows, such as one row "
            "of zeros for sparse data."
        )


def choose_sample(table: Table, predictions: Floats) -> tuple[Sample, Pool]:
    """Rows whose mean output matches the background's on trial mixes, and the pool they are from.

    The choice belongs to the table and no seed changes it, so every back end can get the same game.
    """
    predictions = predictions.reshape(len(predictions), -1)
    rng, count = np.random.default_rng(0), len(table.background)
    size = min(
        count, POOL, max(2**23 // (len(table.names) * predictions.shape[1]), 2 * SAMPLE_SIZE)
    )
    fix = "Explain fewer outputs, group the features, or pass at most 128 background rows."
    per_row, n_outputs = len(table.names) * predictions.shape[1], predictions.shape[1]
    require_at_most(per_row, MAX_SAMPLED_EFFECTS, "features times outputs to sample for", fix)
    n_values = min(count * per_row, FINE_ROWS * n_outputs)
    require_at_most(n_values, MAX_SAMPLING_VALUES, "background cells times outputs", fix)
    drawn, extreme = rng.choice(count, size, replace=False), _extreme_rows(table, predictions)
    pool = np.r_[drawn, np.setdiff1d(extreme, drawn)]
    effects = main_effects(table, pool, predictions.shape[1], rng)
    probes, checks = (_probe(table, pool, effects, some, rng) for some in (PROBES, CHECKS))
    unit = 2.0 ** np.frexp(np.abs(probes).max())[1]  # keeps squares in range, and rounds nothing
    blocks = [block.reshape(len(pool), -1) / unit for block in (probes, effects)]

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
        linked = effects[chosen] * table.link.slope(predictions.mean(0))
        scaled = linked / (np.abs(linked).max((0, 1)) + 1e-300)
        moments = np.average(linked, 0, weights), np.average(scaled**2, 0, weights)
        shifts = _closing_gap(table, predictions, pool[chosen], weights, *moments)
        return Sample(pool[chosen], weights, unsampled, linked + shifts, shifts)

    sample = replace(sample_of(SAMPLE_SIZE), wider=sample_of(WIDER_SAMPLE_SIZE))
    screened = usual[:SCREENED_ROWS]
    return sample, Pool(pool[screened], effects[screened])


def random_sample(table: Table, predictions: Floats, size: int) -> Sample:
    """So many rows at random, and the far-out ones, each of which stands for itself."""
    count, predictions = len(predictions), predictions.reshape(len(predictions), -1)
    extreme = _extreme_rows(table, predictions)
    others = np.setdiff1d(np.arange(count), extreme)
    drawn = np.random.default_rng(0).permutation(others)[:size]
    weights = np.r_[np.ones(len(extreme)), np.full(len(drawn), len(others) / len(drawn))]
    rows, none = np.r_[extreme, drawn], np.zeros((1, len(table.names), predictions.shape[1]))
    shifts = _closing_gap(table, predictions, rows, weights, none[0], none[0] + 1)
    effects = np.broadcast_to(shifts, (len(rows), *shifts.shape))
    return Sample(rows, weights / count, 1 - 1 / weights, effects, shifts)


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


def _extreme_rows(table: Table, predictions: Floats) -> Indices:
    """Rows with a far-out prediction or number, which a draw would probably miss."""
    columns = (table.background.column(at) for at in np.flatnonzero(~table.constant_columns))
    numbers = (c.to_numpy(float, na_value=np.nan) for c in columns if c.dtype.kind in "iuf")
    found = []
    for series in (predictions.T, numbers):
        scores = reduce(np.fmax, map(_standard_scores, series), np.zeros(len(table.background)))
        found.append(_beyond(scores, MOST_EXTREMES))
    return np.union1d(*found)


def _standard_scores(values: Floats) -> Floats:
    """Distances from the mean in standard deviations; NaN for gaps and for a constant."""
    values = np.where(np.isfinite(values), values, np.nan)
    count = np.count_nonzero(~np.isnan(values))
    with np.errstate(all="ignore"):
        distances = np.abs(values - np.nansum(values) / count)
        return distances / (np.hypot.reduce(np.nan_to_num(distances)) / np.sqrt(count))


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
    pooled, probes = np.divmod(np.arange(len(pool) * count), count)
    picks = Picks(probes, pooled, probes)
    outputs = table.predict_mixed(table.background.take(pool), rows, coalitions, picks)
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
    table: Table,
    predictions: Floats,
    rows: Indices,
    weights: Floats,
    effects: Floats,
    sizes: Floats,
) -> Floats:
    """What the mean `effects` leave of the sample's offset, shared out among players by `sizes`."""
    own = np.average(predictions[rows], 0, weights)
    gap = table.link(own) - table.link(predictions.mean(0)) - effects.sum(0)
    varying = np.isin(np.arange(len(table.names)), table.varying_players)[:, None]
    shares = (sizes + 1e-300) * varying
    return gap * shares / np.maximum(shares.sum(0), 1e-300)
