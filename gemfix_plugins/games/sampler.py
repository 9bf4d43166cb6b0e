"""The one sampler of rows: priority sampling, spread evenly over a score.

A row's k-th visit comes at the time ``(k + phase) / rate``, and a sample is the earliest visits. So
a larger sample holds every smaller one, and rows of one rate all get a visit before any gets two.
A row's rate is its weight, or more if it is at a great distance from the others, in standard
deviations. It then counts for less, as in importance sampling.
"""

from typing import NamedTuple

import numpy as np

from gemfix_plugins.arrays import Floats, Indices

_ORDINARY = 2  # up to this distance, a row's rate is its weight
_GOLDEN = (5**0.5 - 1) / 2  # its multiples fill any stretch of an order most evenly


class Drawn(NamedTuple):
    """Distinct rows, each with its share of the whole and its chance of being left out."""

    rows: Indices
    weights: Floats
    unsampled: Floats


def visit_rows(
    weights: Floats,
    scores: Floats,
    count: int,
    rng: np.random.Generator,
    distances: Floats | float = 0,
) -> tuple[Indices, Floats]:
    """The row of each of `count` visits, and the share of the whole that the visit stands for."""
    rates, phases = _rates_and_phases(weights, scores, distances, rng)
    visits = np.ceil(rates * (count + len(rates)) - phases).astype(np.intp).clip(0)
    rows = np.arange(len(rates)).repeat(visits)
    turns = np.arange(len(rows)) - (visits.cumsum() - visits)[rows]
    rows = rows[_earliest((turns + phases[rows]) / rates[rows], count)]
    shares = weights[rows] / rates[rows]
    return rows, shares / shares.sum()


def draw_rows(
    weights: Floats,
    scores: Floats | None,
    count: int,
    rng: np.random.Generator,
    distances: Floats | float = 0,
) -> Drawn:
    """The first `count` rows to be visited, or all if there are no more."""
    if count >= len(weights):
        return Drawn(np.arange(len(weights)), weights / weights.sum(), np.zeros(len(weights)))
    rates, phases = _rates_and_phases(weights, scores, distances, rng)
    with np.errstate(over="ignore", divide="ignore"):
        order = _earliest(times := phases / rates, count + 1)
    rows = order[:count]
    chances = np.minimum(rates[rows] * times[order[count]], 1)
    shares = weights[rows] / chances
    return Drawn(rows, shares / shares.sum(), 1 - chances)


def relative_rates(distances: Floats | float) -> Floats:
    """The visits of rows so far out, as multiples of what their weights alone would give."""
    return np.maximum(np.floor(distances + _GOLDEN) / _ORDINARY, 1)


def _earliest(times: Floats, count: int) -> Indices:
    first = np.sort(times.argpartition(count - 1)[:count])
    return first[times[first].argsort(kind="stable")]


def _rates_and_phases(
    weights: Floats, scores: Floats | None, distances: Floats | float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    # Whole steps, so that a model's rounding does not change who is drawn.
    levels = np.zeros(len(weights))
    if scores is not None:
        levels = np.floor(standardised(scores, weights / weights.sum()) + _GOLDEN)
    rates = weights * relative_rates(distances)
    shuffled, phases = rng.permutation(len(weights)), np.empty(len(weights))
    # Small integers sort in linear time.
    order = shuffled[levels.clip(-128, 127).astype(np.int8)[shuffled].argsort(kind="stable")]
    phases[order] = (rng.random() + _GOLDEN * np.arange(len(weights))) % 1
    return rates / rates.sum(), phases


def standardised(numbers: Floats, shares: Floats) -> Floats:
    """Columns with a mean of zero and a variance of one. Gaps and constants become zeros."""
    known = np.isfinite(numbers)
    numbers = np.where(known, numbers, 0)
    numbers = numbers / (np.abs(numbers).max(0) + np.finfo(float).tiny)  # squares stay finite
    centred = known * (numbers - shares @ numbers / np.maximum(shares @ known, 1e-300))
    spreads = np.sqrt(shares @ centred**2)
    return centred / np.where(spreads > 1e-14, spreads, np.inf)
