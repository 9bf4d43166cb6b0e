"""The one check that a model is unchanged: ask again for some of its answers, and compare."""

from collections.abc import Callable

import numpy as np

from gemfix_plugins.agreement import STANDARD_DEVIATIONS, allowance
from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.store.keys import Keys, count_absent, read_keys

TOLERANCE = 1e-5
"""As a share of an output's range, beyond the model's rounding and noise."""

CHECKED_DRAWS = 1024
"""So many miss a change on 1% of the background once in 30,000 times."""

CHECKED_COALITIONS = 24
"""So many miss a change on a random quarter of the coalitions once in 1,000 times."""

_EVALUATIONS_PER_CHECK = 4  # a check that cost more would undo the saving
_COALITIONS_IF_ALL_TIE = 64
_CANDIDATES, _MOST_SEPARATING, _MOST_SEPARATED = 256, 128, 4096  # bound the search's time
_OUTLYING = 100  # times an ordinary answer's size
_REPEATED_INPUTS, _REPEATED_FOR_A_FLUKE = 4, 32
_FEWEST_REPEATS, _MOST_REPEATS = 3, 8  # noise in steps, such as an accuracy's, may spare a few


class ChangedModelError(ValueError):
    """The model no longer gives the answers that were kept. Its message shows one."""


def require_unchanged(
    kept: Floats, fresh: Floats, ask: Callable[[Indices], Floats], noise: Floats | None = None
) -> bool:
    """Compare ``(inputs, outputs)`` answers. True if they agree without the model's own scatter.

    Where they do not, `ask` repeats the inputs that differ most, alone and together. That measures
    noise that no probe has looked for, and rounding that depends on the batch.

    Raises
    ------
    ChangedModelError
    """
    if kept.shape != fresh.shape:
        raise ChangedModelError(
            f"it gave {kept.shape[1]} output(s), and now gives {fresh.shape[1]}"
        )
    changes, rounding = np.abs(kept - fresh), _tolerances(kept, fresh)
    allowed = rounding + STANDARD_DEVIATIONS * (0 if noise is None else noise)
    if (changes <= allowed).all():
        return True
    excess = changes / (allowed + np.finfo(float).tiny + np.finfo(float).eps * changes.max(0))
    # Where noise is rare, a kept answer may be the fluke. Only other inputs can then show it.
    may_be_fluke = (changes > allowed).any(1).sum() <= _REPEATED_INPUTS
    worst = np.argsort(-excess.max(1), kind="stable")
    worst = worst[: _REPEATED_FOR_A_FLUKE if may_be_fluke else _REPEATED_INPUTS]
    repeats = [fresh[worst], np.vstack([ask(alone) for alone in worst[:, None]])]
    while True:
        scatter = np.std(np.subtract(repeats, repeats[0]), axis=0).max(0)
        if (changes <= np.maximum(allowed, rounding + STANDARD_DEVIATIONS * scatter)).all():
            return False
        is_open = may_be_fluke or (scatter > allowed).any()
        if len(repeats) > (_MOST_REPEATS if is_open else _FEWEST_REPEATS):
            at = excess.argmax()
            raise ChangedModelError(
                f"it gave {kept.flat[at]:.8g} for an input that now gets {fresh.flat[at]:.8g}"
            )
        repeats.append(ask(worst))


def _tolerances(kept: Floats, fresh: Floats) -> Floats:
    """For each answer. A far-out one, as for a sentinel cell, does not widen those of the others.

    No answer counts as smaller than 1, so that probabilities near 0 make no outlier of the rest.
    """
    sizes = np.abs(kept)
    ordinary = np.maximum(sizes, np.maximum(np.quantile(sizes, 0.25, axis=0), 1))
    narrowing = np.minimum(_OUTLYING * ordinary / np.maximum(sizes.max(0), 1), 1)
    return narrowing * allowance(np.vstack([kept, fresh]), TOLERANCE, None)


def inputs_to_check(keys: Keys, values: Floats, n_players: int, most_draws: int) -> Indices:
    """Each draw's emptiest input, and inner coalitions that tell every player from every other."""
    n_absent = count_absent(keys)
    order = np.argsort(-n_absent, kind="stable")
    emptiest = order[np.unique(read_keys(keys, 0).draws[order], return_index=True)[1]]
    emptiest = emptiest[_evenly(len(emptiest), most_draws)]
    inner = order[(n_absent[order] > 0) & (n_absent[order] < n_players)]
    halves = inner[np.argsort(np.abs(2 * n_absent[inner] - n_players), kind="stable")]
    halves = halves[:_CANDIDATES]
    separating = halves[_separating(read_keys(keys[halves], n_players).coalitions)]
    others = inner[~np.isin(inner, separating)]
    further = _across_values(values[others], len(keys), len(separating))
    return np.unique(np.r_[emptiest, separating, others[further]])


def _separating(coalitions: Masks) -> Indices:
    """A few coalitions in which each player is present without each other, as far as any are.

    A swap of two players shows only in such a coalition. This is the greedy set cover.
    """
    present = coalitions[:, _evenly(coalitions.shape[1], _MOST_SEPARATED)].astype(np.float32)
    absent, chosen = 1 - present, list[int]()
    unseen = (present.T @ absent > 0).astype(np.float32)
    while unseen.any() and len(chosen) < _MOST_SEPARATING:
        chosen.append(best := int((present @ unseen * absent).sum(1).argmax()))
        unseen *= 1 - np.outer(present[best], absent[best])
    return np.array(chosen, np.intp)


def _across_values(values: Floats, n_kept: int, n_chosen: int) -> Indices:
    """Further inputs, at even steps along `values`, with an equal share for each distinct value.

    Games with few values, such as votes, often agree by chance, and so get more.
    """
    _, levels, sizes = np.unique(values, return_inverse=True, return_counts=True)
    tie_chance = sizes @ (sizes - 1) / max(len(values), 1) ** 2
    wanted = max(CHECKED_COALITIONS, int(_COALITIONS_IF_ALL_TIE * tie_chance))
    count = np.clip(min(wanted, n_kept // _EVALUATIONS_PER_CHECK) - n_chosen, 0, len(values))
    targets = np.linspace(0, len(sizes), count + 2)[1:-1]
    return np.cumsum(1 / sizes[levels]).searchsorted(targets, side="right")


def _evenly(count: int, most: int) -> Indices:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)
