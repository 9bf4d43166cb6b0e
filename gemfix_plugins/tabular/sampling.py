"""Choose a sample that stands for a large background."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.games.sample import Sample
from gemfix_plugins.limits import MAX_SAMPLED_EFFECTS, MAX_SAMPLING_VALUES, require_at_most
from gemfix_plugins.tabular.effects import FINE_ROWS, main_effects
from gemfix_plugins.tabular.rows import Picks
from gemfix_plugins.tabular.screening import SCREENED_ROWS, Pool
from gemfix_plugins.tabular.table import SAMPLE_SIZE, WIDER_SAMPLE_SIZE, Table
from gemfix_plugins.tabular.weights import draw, inclusion_chances, systematic

POOL = 2048
PROBES, CHECKS = 48, 16
MOST_PLAYERS = 4096
FAR = 5
MOST_EXTREMES = 64
MOST_OUTLIERS = 20
HEAVY_TAILS = 2  # a variance that few rows make up: Student's t with 4 degrees of freedom, squared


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
    fix = "Explain fewer outputs, group the features, or pass at most 128 background rows."
    per_row, n_outputs = len(table.names) * predictions.shape[1], predictions.shape[1]
    require_at_most(per_row, MAX_SAMPLED_EFFECTS, "features times outputs to sample for", fix)
    n_values = min(count * per_row, FINE_ROWS * n_outputs)
    require_at_most(n_values, MAX_SAMPLING_VALUES, "background cells times outputs", fix)
    room = max(2**23 // (len(table.names) * predictions.shape[1]), 2 * SAMPLE_SIZE)
    (drawn, masses), extreme = table.draw(min(POOL, room), rng), _extreme_rows(table, predictions)
    pool, size = np.r_[drawn, np.setdiff1d(extreme, drawn)], len(drawn)
    effects = main_effects(table, pool, predictions.shape[1], rng)
    probes, checks = (_probe(table, pool, effects, some, rng) for some in (PROBES, CHECKS))
    unit = 2.0 ** np.frexp(np.abs(probes).max())[1]  # keeps squares in range, and rounds nothing
    blocks = [block.reshape(len(pool), -1) / unit for block in (probes, effects)]

    # Rows that act far from the others are kept, each at the weight of the rows it stands for.
    shares, distances = table.shares[pool], _features(blocks, np.arange(size), masses)
    far = _beyond(np.linalg.norm(distances, axis=1), MOST_OUTLIERS)
    usual, stands_for = np.setdiff1d(np.arange(size), far), np.r_[masses, shares[size:]]
    stands_for[far] = np.where(np.isin(pool[far], extreme), shares[far], stands_for[far])
    stands_for[usual] *= (1 - stands_for[far].sum()) / stands_for[usual].sum()

    def divide(n_rows: int) -> tuple[Indices, Indices]:
        """The rows that a sample is sure to keep, and the rest. Heavy rows take up to half."""
        places = n_rows - len(far)
        chances = inclusion_chances(stands_for[usual], places // (1 + (places < len(usual))))
        return np.r_[far, usual[chances == 1]], usual[chances < 1]

    def sample_of(n_rows: int) -> Sample:
        chosen, rest = divide(n_rows)
        weights = stands_for[chosen]
        sampled = shares[chosen] / weights
        if len(rest):
            copies = rest[_equal_copies(stands_for[rest])]
            features = _features(blocks, rest, stands_for[rest])[copies]
            thinned = copies[rng.permutation(_thin(features, n_rows - len(chosen), rng))]
            others, each = max(count - np.sum(1 / sampled), len(rest)), np.ones(len(thinned))
            chosen, sampled = np.r_[chosen, thinned], np.r_[sampled, each * len(each) / others]
            weights = np.r_[weights, each * stands_for[rest].sum() / len(each)]
        unsampled = np.maximum(1 - sampled, 0).round(9)
        if at_random := weights**2 @ unsampled:
            estimate = np.average(checks[chosen], 0, weights)
            unsampled *= _imbalance(estimate, at_random, checks[:size], masses, shares[:size])
        linked = effects[chosen] * table.link.slope(table.mean(predictions))
        scaled = linked / (np.abs(linked).max((0, 1)) + 1e-300)
        moments = np.average(linked, 0, weights), np.average(scaled**2, 0, weights)
        shifts = closing_gap(table, predictions, pool[chosen], weights, *moments)
        return Sample(pool[chosen], weights, unsampled, linked + shifts, shifts)

    sample = replace(sample_of(SAMPLE_SIZE), wider=sample_of(WIDER_SAMPLE_SIZE))
    rest = divide(SAMPLE_SIZE)[1]
    screened = rest[_equal_copies(stands_for[rest])][:SCREENED_ROWS]
    return sample, Pool(pool[screened], effects[screened])


def random_sample(table: Table, predictions: Floats, size: int) -> Sample:
    """So many rows at random, and the far-out ones, each of which stands for itself."""
    predictions, shares = predictions.reshape(len(predictions), -1), table.shares
    extreme = _extreme_rows(table, predictions)
    others = np.setdiff1d(np.arange(len(predictions)), extreme)
    rng = np.random.default_rng(0)
    if table.weights is None:
        drawn = rng.permutation(len(others))[:size]
        masses = np.full(len(drawn), 1 / len(drawn))
    else:
        drawn, masses = draw(len(others), shares[others], size, rng)
    weights = np.r_[shares[extreme], masses * shares[others].sum()]
    rows = np.r_[extreme, others[drawn]]
    none = np.zeros((len(table.names), predictions.shape[1]))
    shifts = closing_gap(table, predictions, rows, weights, none, none + 1)
    effects = np.broadcast_to(shifts, (len(rows), *shifts.shape))
    left_out = np.maximum(1 - shares[rows] / weights, 0).round(9)
    return Sample(rows, weights, HEAVY_TAILS * left_out, effects, shifts)


def _equal_copies(weights: Floats) -> Indices:
    """Positions, repeated so that each stands for the same share of `weights`."""
    if not np.ptp(weights):
        return np.arange(len(weights))
    return np.random.default_rng(0).permutation(systematic(weights, POOL))


def _imbalance(
    estimate: Floats, at_random: float, pool: Floats, masses: Floats, shares: Floats
) -> float:
    """A sample's variance beside a random one's, from mixes that it was not balanced on.

    `estimate` is its mean there. Each row of the `pool` stands for one of `masses`, and has one of
    `shares` itself.
    """
    centre, unit = np.average(pool, 0, masses), np.abs(np.r_[pool, [estimate]]).max((0, 1)) + 1e-300
    missed = np.sum(((estimate - centre) / unit) ** 2, axis=0)
    expected = at_random * np.average(((pool - centre) / unit) ** 2, 0, masses).sum(0) + 1e-300
    # Values gain less from the balance than outputs do, and the pool is itself a random draw.
    of_pool = masses @ (masses - shares) / at_random
    return min(1.5 * np.max(np.sqrt(missed) / np.sqrt(expected)) + 0.02 + of_pool, 1)


def _extreme_rows(table: Table, predictions: Floats) -> Indices:
    """Rows with a far-out prediction or number, which a draw would probably miss."""
    columns = (table.background.column(at) for at in np.flatnonzero(~table.constant_columns))
    numbers = (c.to_numpy(float, na_value=np.nan) for c in columns if c.dtype.kind in "iuf")
    found, score = [], partial(_standard_scores, table.shares)
    for series in (predictions.T, numbers):
        scores = reduce(np.fmax, map(score, series), np.zeros(len(table.background)))
        found.append(_beyond(scores, MOST_EXTREMES))
    return np.union1d(*found)


def _standard_scores(shares: Floats, values: Floats) -> Floats:
    """Distances from the mean in standard deviations; NaN for gaps and for a constant."""
    known = np.isfinite(values)
    with np.errstate(all="ignore"):
        shares, values = shares * known / (shares @ known), np.where(known, values, 0)
        distances = np.abs(values - shares @ values)
        return np.where(known, distances, np.nan) / np.hypot.reduce(np.sqrt(shares) * distances)


def _beyond(scores: Floats, most: int) -> Indices:
    """Where the highest scores are, among those past `FAR` standard deviations."""
    far = np.flatnonzero(scores > FAR)
    return far[np.argsort(-scores[far], kind="stable")[:most]]


def _features(blocks: list[Floats], reference: Indices, weights: Floats) -> Floats:
    """The probes and the effects side by side, with mean square 1 about the `reference` rows."""
    centred = [block - np.average(block[reference], 0, weights) for block in blocks]
    roots = np.sqrt(weights / weights.sum())[:, None]
    probes, effects = (part / (np.linalg.norm(roots * part[reference]) or 1) for part in centred)
    return np.c_[probes, effects / 2] / np.sqrt(1.25)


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


def closing_gap(
    table: Table,
    predictions: Floats,
    rows: Indices,
    weights: Floats,
    effects: Floats,
    sizes: Floats,
) -> Floats:
    """What the mean `effects` leave of the sample's offset, shared out among players by `sizes`."""
    own = np.average(predictions[rows], 0, weights)
    gap = table.link(own) - table.link(table.mean(predictions)) - effects.sum(0)
    varying = np.isin(np.arange(len(table.names)), table.varying_players)[:, None]
    shares = (sizes + 1e-300) * varying
    return gap * shares / np.maximum(shares.sum(0), 1e-300)
