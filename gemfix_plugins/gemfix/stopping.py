"""When a run with a tolerance solves, and when it stops."""

from collections.abc import Iterator

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games import Game
from gemfix_plugins.gemfix import tuning
from gemfix_plugins.gemfix.estimates import Answer
from gemfix_plugins.gemfix.sparse import exact_within


def fewest_trusted(game: Game) -> int:
    """The fewest evaluations whose error bars can be trusted."""
    return max(tuning.FEWEST_TRUSTED, tuning.TRUSTED_PER_PLAYER * int(game.active.sum()))


def stages(game: Game, budget: int) -> list[int]:
    """Budgets that double up to `budget`."""
    doubled = (fewest_trusted(game) * 2**k for k in range(budget.bit_length()))
    return [*(stage for stage in doubled if stage < tuning.LAST_STAGE_SHARE * budget), budget]


def from_paid(paid: int, stages: list[int]) -> list[int]:
    """No stage has fewer evaluations than are `paid` for."""
    return sorted({max(stage, paid) for stage in stages})


def last_answer(answers: Iterator[Answer], game: Game, tolerance: float, budget: int) -> Answer:
    """The first answer that meets the tolerance on good evidence, or shows that none will."""
    earlier = None
    for answer in answers:
        short = ~within(answer, tolerance)
        if short.any():
            if earlier and _at_floor(answer, earlier, game, tolerance, budget)[short].all():
                break
        elif _has_seen_enough(answer, tolerance):
            break
        earlier = answer
    return answer


def within(answer: Answer, tolerance: float) -> np.ndarray:
    """Whether each output meets the tolerance. Values of zero, up to rounding, do."""
    errors, sizes = _length(answer.std), _length(answer.values)
    return (errors <= tolerance * sizes) | (sizes <= _rounding(answer))


def _has_seen_enough(answer: Answer, tolerance: float) -> bool:
    """Whether a rule as high as the game's range, and never seen, is too rare to matter."""
    if answer.known is None:  # strata have coalitions of their own, and so see many times more
        return True
    needed = min(tuning.EVALUATIONS_TIMES_TOLERANCE / tolerance, tuning.ALWAYS_ENOUGH)
    return answer.cost >= needed and not answer.provisional


def _at_floor(
    answer: Answer, earlier: Answer, game: Game, tolerance: float, budget: int
) -> np.ndarray:
    """Whether each output's error is mostly of a kind that the budget cannot remove."""
    errors, before = _length(answer.std), _length(earlier.std)
    target = tolerance * _length(answer.values)
    at_floor = (errors <= _rounding(answer)) & (not answer.provisional)
    if answer.known is None or answer.known.uncertain:
        # A doubling leaves a background's sampling error, and the noise of the smallest coalitions.
        # What it does remove, it halves, which shows where the variance will end.
        end = np.sqrt(np.maximum(2**0.5 * errors - before, 0)) * np.sqrt(2**0.5 * errors + before)
        at_floor |= (errors > tuning.STALLED_SHARE * before) & (end > target)
    if game.noise is not None:
        # No design gives a value a smaller error than a difference of two means has.
        least = 2 * game.noise * np.sqrt(len(answer.values) / answer.cost)
        hopeless = least * np.sqrt(answer.cost / budget) > target
        at_floor |= hopeless & (errors < tuning.NOISE_MULTIPLE * least)
    return at_floor


def _rounding(answer: Answer) -> Floats:
    """The length of the errors that rounding alone may leave in each output's values."""
    outputs = answer.evaluated.reshape(-1, len(answer.base)).T
    return np.sqrt(len(answer.values)) * np.array([exact_within(values) for values in outputs])


def _length(numbers: Floats | None) -> Floats:
    assert numbers is not None  # only the printed method has no error bars, and no tolerance
    return np.hypot.reduce(numbers)
