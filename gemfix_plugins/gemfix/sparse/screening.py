"""What the evaluations show before any search: their precision, their repeats and their ties."""

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.coalitions import pair_keys, row_keys
from gemfix_plugins.gemfix.sparse import tuning

_SINGLE, _DOUBLE = float(np.finfo(np.float32).eps), float(np.finfo(np.float64).eps)


def rounding_error(values: Floats) -> float:
    """The root-mean-square error that rounding alone may have left in these values.

    Single precision is assumed, unless an offset makes it too coarse to have given such values.
    """
    largest, width = np.abs(values).max(), np.ptp(values)
    is_single = (np.frexp(values)[0] * 2**24 % 1 == 0).all()
    ceiling = width * (1e-3 if is_single else 1e-5)
    single = _SINGLE * largest
    return float(single if single <= ceiling else max(2 * _DOUBLE * largest, _SINGLE * width))


def exact_within(values: Floats) -> float:
    """The largest residual that an exact fit of these values may leave."""
    return tuning.RESIDUAL_ROUNDINGS * rounding_error(values)


def entropy(values: Floats) -> float:
    """The nats of information in one value, where values equal to rounding count as one."""
    levels = np.cumsum(np.diff(np.sort(values), prepend=-np.inf) > 2 * rounding_error(values))
    shares = np.bincount(levels)[1:] / len(values)
    return float(-shares @ np.log(shares))


def without_repeats(coalitions: Masks, values: Floats) -> tuple[Masks, Floats] | None:
    """Each coalition once, or None if repeats disagree: then each is evidence of its own."""
    _, first, group = np.unique(row_keys(coalitions), return_index=True, return_inverse=True)
    if np.abs(values - values[first][group]).max() > exact_within(values):
        return None
    return coalitions[first], values[first]


def tied_share(coalitions: Masks, values: Floats) -> float:
    """A quick test, on distinct coalitions, of whether a few terms could give these values.

    Main effects cancel in ``v(S) + v(Sᶜ)``, which then depends only on the terms that the split
    leaves whole. With few terms many sums tie; in a dense or noisy game only chance ties them.
    A design with few complementary pairs cannot be judged so, and is always worth a search.
    """
    keys = pair_keys(coalitions)
    order = np.argsort(keys)
    first = np.flatnonzero(keys[order[:-1]] == keys[order[1:]])
    if len(first) < len(values) / 4:
        return max(recurring_share(values, rounding_error(values)), tuning.TIED_SHARE)
    # A split of one player from the rest ties with the empty one whenever the model ignores it.
    sizes = coalitions[order[first]].sum(1)
    first = first[(sizes > 1) & (sizes < coalitions.shape[1] - 1)]
    return recurring_share(values[order[first]] + values[order[first + 1]], rounding_error(values))


def recurring_share(numbers: Floats, rounding: float) -> float:
    """The share of the numbers that repeat another to rounding, beyond what chance explains."""
    gaps = np.diff(np.sort(numbers))
    # Chance gaps are as likely just above the tolerance as just below it.
    ties, ties_and_chance = np.sum(gaps <= 2 * rounding), np.sum(gaps <= 4 * rounding)
    return float(2 * ties - ties_and_chance - tuning.CHANCE_TIES) / max(len(gaps), 1)


def saturates(values: Floats) -> bool:
    """Whether values crowd towards an extreme over many orders of size, as probabilities do.

    Their sums then tie to rounding, though no few terms give them.
    """
    margins = np.minimum(values - values.min(), values.max() - values)
    counts, _ = np.histogram(margins, (np.ptp(values) or 1) * np.logspace(-6, -2, 5))
    return bool(counts.min() > tuning.SATURATED_SHARE * len(values))
