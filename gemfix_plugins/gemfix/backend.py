"""The GEM-FIX back end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.backend import Backend
from gemfix_plugins.games import Game
from gemfix_plugins.games.coalitions import all_coalitions, drop_repeats
from gemfix_plugins.games.recorded import RecordedGame
from gemfix_plugins.gemfix.confirmation import confirm
from gemfix_plugins.gemfix.design import Design
from gemfix_plugins.gemfix.evaluations import Evaluations
from gemfix_plugins.gemfix.fits import fit_of
from gemfix_plugins.gemfix.gp import Prior
from gemfix_plugins.gemfix.paper import Penalty, draw_coalitions, fit_paper
from gemfix_plugins.gemfix.shapley import estimate_outputs
from gemfix_plugins.gemfix.stratified import Panel, estimate_panel, fits_of, split_for
from gemfix_plugins.limits import require_at_most
from gemfix_plugins.results import Fit, Name, Result
from gemfix_plugins.threads import one_blas_thread

MAX_PLAYERS = 4096
MAX_DESIGN_CELLS = 2**27
FEWEST_TRUSTED = 128


class Answer(NamedTuple):
    """The numbers of a result, for the active players. `known` is of the whole game."""

    values: Floats
    std: Floats | None
    base: Floats
    fits: Sequence[Fit]
    evaluations: int
    known: Evaluations | None


@dataclass(kw_only=True)
class GemFix(Backend):
    """Shapley values with error bars, and Möbius interactions of any order, for any black box.

    Parameters
    ----------
    budget
        The most evaluations per game. By default every coalition of up to 10 players, and
        512 plus 4 per player beyond that.
    tolerance
        Stop before the budget once the standard errors' length is at most this share of the values'
        length, for every output. ``converged`` says whether that happened. The default budget is
        then at least 8,192.
    seed
        The same seed and game give the same result.
    kernel
        ``"learned"`` fits the prior to the game. ``"paper"`` is the method as printed.
    confirm
        Spend further evaluations, reported as ``confirmations``, to measure each listed term.
    ridge, penalty, strength, threshold, time_limit
        For ``kernel="paper"`` only; see ``docs/paper.md``.

    Examples
    --------
    >>> result = GemFix().explain_game(lambda z: 6.0 * z[:, 0] * z[:, 2] + z[:, 1], 3)
    >>> result.values.round(6), result.interactions
    (array([3., 1., 3.]), {(0, 2): 6})
    """

    budget: int | None = None
    seed: int = 0
    kernel: Literal["learned", "paper"] = "learned"
    confirm: bool = False
    ridge: float = 1e-3
    penalty: Penalty | None = None
    strength: float = 1e-2
    threshold: float = 1e-3
    time_limit: float | None = None
    tolerance: float | None = None

    def solve(self, game: Game) -> Result:
        n_players = int(game.active.sum())
        budget = min(self.budget_or(self._default_budget(n_players)), 2**n_players)
        self._check(n_players, budget)
        cost, game = _best_affordable(game, budget) if self.kernel == "learned" else (1, game)
        for answer in self._answers(game, budget // cost):
            if self._has_converged(answer):
                break
        return self._result(game, answer, cost)

    def explain_samples(
        self, coalitions: ArrayLike, values: ArrayLike, *, names: Sequence[Name] | None = None
    ) -> Result:
        """Explain evaluations that already exist: 0/1 ``(n, d)`` and ``(n,)`` or ``(n, outputs)``.

        Any design will do: unpaired, repeated, noisy, or without the empty or full coalition.
        """
        if self.confirm:
            raise ValueError("confirm=True needs a game to evaluate. Use explain_game.")
        game = RecordedGame(coalitions, values, names=names)
        if (game.coalitions == game.coalitions[0]).all():
            raise ValueError("Shapley values need at least two different coalitions, got one.")
        self._check(game.n_players, len(game.coalitions))
        if self.kernel == "paper":
            given = Evaluations(game.coalitions, game.outputs)
        else:
            rng = np.random.default_rng(self.seed)
            given = Evaluations.from_design(game.coalitions, game.outputs, rng)
        return self._result(game, self._answer(given)._replace(evaluations=len(game.coalitions)))

    def _default_budget(self, n_players: int) -> int:
        usual = 1024 if n_players <= 10 else 512 + 4 * n_players
        if self.tolerance is None:
            return usual
        return min(max(8192, 2 * usual), _most_evaluations(n_players))

    def _check(self, n_players: int, evaluations: int) -> None:
        if self.kernel not in ("learned", "paper"):
            raise ValueError(f'kernel must be "learned" or "paper", got {self.kernel!r}.')
        if self.kernel == "learned" and self.penalty is not None:
            raise ValueError('penalty is part of the printed method. Pass kernel="paper" with it.')
        if self.kernel == "learned" and n_players > MAX_PLAYERS:
            raise ValueError(
                f"GEM-FIX takes at most {MAX_PLAYERS:,} features that differ from the background, "
                f"got {n_players:,}. Group the features, or use a background that is more like "
                "the input, such as one row of zeros for sparse data."
            )
        require_at_most(
            evaluations,
            _most_evaluations(n_players),
            f"evaluations with {n_players:,} players",
            "Lower the budget.",
        )
        if self.tolerance is not None and not (self.tolerance > 0 and self.kernel == "learned"):
            raise ValueError(
                'tolerance must be above zero, and needs the error bars of kernel="learned"; '
                f"got {self.tolerance!r} with kernel={self.kernel!r}."
            )

    def _answers(self, game: Game, budget: int) -> Iterator[Answer]:
        """One for each stage. Only a tolerance makes more than one."""
        rng, n_players = np.random.default_rng(self.seed), int(game.active.sum())
        complete = budget == 2**n_players
        stages = [budget] if self.tolerance is None else _stages(n_players, budget)
        if complete and len(stages) == 1:
            yield self._answer(Evaluations.of(game, all_coalitions(n_players)))
        elif (proposed := game.propose(budget - 2, rng)) is not None:
            batches = np.split(_with_ends(proposed[:, game.active]), stages[:-1])
            evaluated = (Evaluations.of(game, batch) for batch in batches if len(batch))
            yield from map(self._answer, accumulate(evaluated, Evaluations.joined))
        elif self.kernel == "paper":
            yield self._answer(Evaluations.of(game, draw_coalitions(n_players, budget, rng)))
        elif not complete and (parts := split_for(game, budget)):
            panel = Panel.empty(parts, rng)
            for stage in stages:
                panel = panel.spend(parts, stage, rng)
                with one_blas_thread():
                    estimate = estimate_panel(panel, parts)
                yield Answer(*estimate, fits_of(panel), len(panel.outputs), None)
        else:
            design = Design(game, budget, rng)
            for stage in stages:
                yield self._answer(design.spend(stage), design.guides)

    def _answer(self, known: Evaluations, guides: dict[int, Prior] | None = None) -> Answer:
        with one_blas_thread():
            if self.kernel == "paper" and known.n_players > 0:
                values, base, fits = fit_paper(
                    known.coalitions,
                    known.outputs,
                    ridge=self.ridge,
                    penalty=self.penalty,
                    strength=self.strength,
                    threshold=self.threshold,
                    time_limit=self.time_limit,
                )
                return Answer(values, None, base, fits, len(known.coalitions), known)
            estimate = estimate_outputs(known, guides or {})
        each = [fit_of(known.output(k)) for k in range(len(estimate.base))]
        return Answer(*estimate, each, len(known.coalitions), known)

    def _has_converged(self, answer: Answer) -> bool | None:
        if self.tolerance is None or answer.std is None:
            return None
        errors, sizes = np.hypot.reduce(answer.std), np.hypot.reduce(answer.values)
        return bool(np.all(errors <= self.tolerance * sizes))

    def _result(self, game: Game, answer: Answer, cost: int = 1) -> Result:
        fits, confirmations, known = answer.fits, 0, answer.known
        if self.confirm:
            fits, confirmations = confirm(game, fits, known)
        is_paper = answer.std is None
        return game.result(
            values=_among_all(answer.values, game),
            std=None if answer.std is None else _among_all(answer.std, game),
            base_value=answer.base,
            evaluations=cost * answer.evaluations,
            confirmations=cost * confirmations,
            exact=known is not None and known.complete and not known.uncertain and not is_paper,
            converged=self._has_converged(answer),
            algorithm="gemfix (paper)" if is_paper else "gemfix",
            fits=tuple(fits),
            active=tuple(np.flatnonzero(game.active).tolist()),
        )


def _best_affordable(game: Game, budget: int) -> tuple[int, Game]:
    """A sampled background's error outweighs the coalitions', once each player has a few.

    The budget then goes further on more background rows. Returns a coalition's cost, and the game.
    """
    if 2 * FEWEST_TRUSTED <= budget < 2 ** int(game.active.sum()) and (
        wider := game.from_wider_sample()
    ):
        cost, closer = wider
        if budget // cost >= _enough_for(int(closer.active.sum())):
            return wider
    return 1, game


def _enough_for(n_players: int) -> int:
    """The fewest evaluations whose error bars can be trusted."""
    return max(FEWEST_TRUSTED, 3 * n_players)


def _most_evaluations(n_players: int) -> int:
    return MAX_DESIGN_CELLS // max(n_players, 32)


def _stages(n_players: int, budget: int) -> list[int]:
    """Budgets that double up to `budget`."""
    doubled = (_enough_for(n_players) * 2**k for k in range(budget.bit_length()))
    return [*(stage for stage in doubled if stage < 0.75 * budget), budget]


def _with_ends(proposed: Masks) -> Masks:
    """The full and the empty coalition, then the others, each once."""
    ends = np.repeat([[True], [False]], proposed.shape[1], axis=1)
    return drop_repeats(np.vstack([ends, proposed]))


def _among_all(numbers: Floats, game: Game) -> Floats:
    wide = np.zeros((game.n_players, numbers.shape[1]))
    wide[game.active] = numbers
    return wide
