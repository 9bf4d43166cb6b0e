"""The GEM-FIX back end."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gemfix_plugins.arrays import Floats
from gemfix_plugins.backend import Backend
from gemfix_plugins.games import Game, ModelGame
from gemfix_plugins.games.recorded import RecordedGame
from gemfix_plugins.gemfix import background_routes, routes, stopping, tuning
from gemfix_plugins.gemfix.confirmation import confirm
from gemfix_plugins.gemfix.estimates import Answer
from gemfix_plugins.gemfix.evaluations import Evaluations
from gemfix_plugins.gemfix.fits import fit_of
from gemfix_plugins.gemfix.paper import Penalty, PrintedMethod
from gemfix_plugins.limits import require_at_most
from gemfix_plugins.results import Name, Result

MAX_PLAYERS = 4096
MAX_DESIGN_CELLS = 2**27


@dataclass(kw_only=True)
class GemFix(Backend):
    """Shapley values with error bars, and Möbius interactions of any order, for any black box.

    Pass it as a host's ``algorithm=``, or call `explain_game`, `explain_samples` or `explain_loss`.

    Parameters
    ----------
    budget
        The most evaluations per game, from 2 up, the empty and the full coalition included. By
        default every coalition of up to 10 players, and 512 plus 4 per player beyond that, which is
        enough to list interactions. Up to 100 players that is about a third of
        ``KernelExplainer``'s default.

        With 50 to 128 background rows it is 144 plus one for every two players, about a third of
        ``shap.Explainer``'s default, and up to 10 players still get every coalition. With more
        rows it is 120 plus the same, for any number of players.
    seed
        The same seed and game give the same result, whatever the batch, the order or the workers.
    kernel
        ``"learned"`` fits the prior to the game. ``"paper"`` is the method as printed.
    confirm
        Spend further evaluations, reported as ``confirmations``, to measure each listed term of up
        to 10 players from all its subsets. Terms that measure zero are dropped.
    ridge, penalty, strength, threshold, time_limit
        For ``kernel="paper"`` only; see `gemfix_plugins.gemfix.paper`.
    tolerance
        Stop before the budget once the standard errors' length is at most this share of the values'
        length, for every output. ``converged`` says whether that happened. The default budget is
        then 8,192, or twice the usual one if that is more.

        The coalitions double from stage to stage. A single game takes at least ``5 / tolerance``
        evaluations, up to 2,048, since fewer could miss a rare rule. For that reason one that is
        fitted exactly, such as an additive game, takes about 2,000. Strata see many more
        coalitions, and may stop at once. A run gives up on a tolerance below the background's
        sampling error, the model's noise, or rounding.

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
    ridge: float = PrintedMethod.ridge
    penalty: Penalty | None = PrintedMethod.penalty
    strength: float = PrintedMethod.strength
    threshold: float = PrintedMethod.threshold
    time_limit: float | None = PrintedMethod.time_limit
    tolerance: float | None = None

    def solve(self, game: Game) -> Result:
        budget = self._budget_of(game)
        if self._is_split(game, budget):
            each = background_routes.answers([game], self._stages(game, budget), self.seed)
            return self._result(game, self._last((answer for (answer,) in each), game, budget))
        rng, may_stop = np.random.default_rng(self.seed), self.tolerance is not None
        cost, game = background_routes.with_more_background(game, budget, may_stop=may_stop)
        budget = min(budget // cost, 2 ** int(game.active.sum()))
        if isinstance(game, ModelGame):
            game.require_room(budget)
        if self.kernel == "paper" and game.active.any():
            return self._result(game, self._printed_method().answer(game, budget, rng), cost)
        answers = routes.choose_design(game, self._stages(game, budget), rng)
        return self._result(game, self._last(answers, game, budget), cost)

    def solve_together(self, games: Sequence[Game]) -> list[Result]:
        # With a tolerance each row stops by itself, and a subclass may solve in its own way.
        if self.tolerance is not None or type(self).solve is not GemFix.solve:
            return super().solve_together(games)
        results: dict[int, Result] = {}
        companies: dict[tuple[Hashable, int], list[Game]] = {}
        for game in games:
            if self._is_split(game, budget := self._budget_of(game)):
                company = background_routes.company(game, budget)
                companies.setdefault((company, budget), []).append(game)
            else:
                results[id(game)] = self.solve(game)
        for (_, budget), alike in companies.items():
            size = background_routes.most_together(alike[0], budget)
            for some in (alike[start : start + size] for start in range(0, len(alike), size)):
                answers = next(background_routes.answers(some, [budget], self.seed))
                results |= zip(map(id, some), map(self._result, some, answers), strict=True)
        return [results[id(game)] for game in games]

    def _budget_of(self, game: Game) -> int:
        self.admit(n_players := int(game.active.sum()))
        budget = self.budget_or(self._default_budget(n_players))
        if self.budget is None and self.tolerance is None and self.kernel == "learned":
            budget = background_routes.default_budget(game, budget)
        return min(budget, background_routes.cost_of_all(game))

    def _is_split(self, game: Game, budget: int) -> bool:
        stages = self._stages(game, budget)
        return self.kernel == "learned" and background_routes.is_split(game, stages)

    def _stages(self, game: Game, budget: int) -> list[int]:
        return [budget] if self.tolerance is None else stopping.stages(game, budget)

    def _last(self, answers: Iterator[Answer], game: Game, budget: int) -> Answer:
        if self.tolerance is None:
            return next(answers)
        return stopping.last_answer(answers, game, self.tolerance, budget)

    def admit(self, n_players: int) -> None:
        self._check(n_players, self.budget_for(n_players))

    def explain_samples(
        self, coalitions: ArrayLike, values: ArrayLike, *, names: Sequence[Name] | None = None
    ) -> Result:
        """Explain evaluations that already exist: 0/1 ``(n, d)`` and ``(n,)`` or ``(n, outputs)``.

        Any design of two or more different coalitions will do: unpaired, repeated, noisy, or
        without the empty or the full coalition, whose values are then estimated.

        Examples
        --------
        >>> GemFix().explain_samples([[0, 0], [1, 0], [0, 1], [1, 1]], [0, 1, 2, 5]).values
        array([2., 3.])
        """
        if self.confirm:
            raise ValueError("confirm=True needs a game to evaluate. Use explain_game.")
        game = RecordedGame(coalitions, values, names=names)
        if (game.coalitions == game.coalitions[0]).all():
            raise ValueError("Shapley values need at least two different coalitions, got one.")
        self._check(game.n_players, len(game.coalitions))
        if self.kernel == "paper":
            given = Evaluations(game.coalitions, game.outputs)
            return self._result(game, self._printed_method().solve("given samples", given))
        rng = np.random.default_rng(self.seed)
        given = Evaluations.from_design(game.coalitions, game.outputs, rng)
        answer = routes.solve("given samples", given)
        return self._result(game, answer._replace(evaluated=game.outputs))

    def refit(self, result: Result) -> Result:
        if result.recorded is None or result.std is None:
            return result
        known, covered = Evaluations.from_recorded(result.recorded), list(result.covered)
        own, values, std = routes.solve("", known), result.values[covered], result.std.copy()
        assert own.std is not None
        # The values are kept, so their distance from this fit's counts as error too.
        std[covered] = np.minimum(np.hypot(own.std[:, 0], own.values[:, 0] - values), std[covered])
        return replace(result, std=std, fits=(fit_of(known, values, None),))

    def budget_for(self, n_players: int) -> int:
        return min(self.budget_or(self._default_budget(n_players)), 2**n_players)

    def _default_budget(self, n_players: int) -> int:
        usual = tuning.BASE_BUDGET + tuning.BUDGET_PER_PLAYER * n_players
        if n_players <= tuning.ENUMERATED_PLAYERS:
            usual = 2**n_players
        if self.tolerance is None:
            return usual
        return min(max(tuning.TOLERANCE_BUDGET, 2 * usual), _most_evaluations(n_players))

    def _printed_method(self) -> PrintedMethod:
        return PrintedMethod(*(getattr(self, field.name) for field in fields(PrintedMethod)))

    def _check(self, n_players: int, evaluations: int) -> None:
        if self.kernel not in ("learned", "paper"):
            raise ValueError(f'kernel must be "learned" or "paper", got {self.kernel!r}.')
        if self.kernel == "paper":
            self._printed_method()  # which checks its settings
        given = [f.name for f in fields(PrintedMethod) if getattr(self, f.name) != f.default]
        if self.kernel == "learned" and given:
            raise ValueError(
                f'Only the printed method takes {" and ".join(given)}. Pass kernel="paper" to '
                "use it, or leave its settings out."
            )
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

    def _result(self, game: Game, answer: Answer, cost: int = 1) -> Result:
        fits, confirmations, known = answer.fits, 0, answer.known
        if self.confirm:
            fits, confirmations = confirm(game.beyond_budget(), answer)
        converged = None
        if self.tolerance is not None:
            converged = bool(stopping.within(answer, self.tolerance).all())
        is_paper = answer.std is None
        return game.result(
            values=_among_all(answer.values, game),
            std=None if answer.std is None else _among_all(answer.std, game),
            base_value=answer.base,
            evaluations=cost * answer.cost,
            error_draws=None
            if answer.error_draws is None
            else _among_all(answer.error_draws, game),
            background=answer.background,
            confirmations=cost * confirmations,
            exact=known is not None and known.complete and not known.uncertain and not is_paper,
            converged=converged,
            algorithm="gemfix (paper)" if is_paper else "gemfix",
            route=answer.route,
            evaluated=answer.evaluated,
            fits=tuple(fits),
            active=tuple(np.flatnonzero(game.active).tolist()),
            recorded=known and known.recorded,
        )


def _most_evaluations(n_players: int) -> int:
    return MAX_DESIGN_CELLS // max(n_players, 128)


def _among_all(numbers: Floats, game: Game) -> Floats:
    wide = np.zeros((game.n_players, *numbers.shape[1:]))
    wide[game.active] = numbers
    return wide
