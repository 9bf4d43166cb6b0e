"""The GEM-FIX back end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.backend import Backend
from gemfix_plugins.games import Game
from gemfix_plugins.games.coalitions import all_coalitions, drop_repeats
from gemfix_plugins.games.recorded import RecordedGame
from gemfix_plugins.gemfix.confirmation import confirm
from gemfix_plugins.gemfix.design import evaluate_in_rounds
from gemfix_plugins.gemfix.evaluations import Evaluations
from gemfix_plugins.gemfix.fits import fit_of
from gemfix_plugins.gemfix.paper import Penalty, draw_coalitions, fit_paper
from gemfix_plugins.gemfix.process import Prior
from gemfix_plugins.gemfix.shapley import estimate_outputs
from gemfix_plugins.results import Fit, Name, Result
from gemfix_plugins.threads import one_blas_thread

MAX_PLAYERS = 4096
MAX_DESIGN_CELLS = 2**26


@dataclass(kw_only=True)
class GemFix(Backend):
    """Shapley values with error bars, and Möbius interactions of any order, for any black box.

    Parameters
    ----------
    budget
        The most evaluations per game. By default every coalition of up to 10 players, and
        512 plus 4 per player beyond that.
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

    def solve(self, game: Game) -> Result:
        n_players = int(game.active.sum())
        budget = min(self.budget_or(1024 if n_players <= 10 else 512 + 4 * n_players), 2**n_players)
        self._check(n_players, budget)
        rng = np.random.default_rng(self.seed)
        guides: dict[int, Prior] = {}
        if budget == 2**n_players:
            parts = [Evaluations.of(game, all_coalitions(n_players))]
        elif (proposed := game.propose(budget - 2, rng)) is not None:
            parts = [Evaluations.of(game, _with_ends(proposed[:, game.active]))]
        elif self.kernel == "paper":
            parts = [Evaluations.of(game, draw_coalitions(n_players, budget, rng))]
        else:
            parts, guides = evaluate_in_rounds(game, budget, rng)
        return self._result(game, parts, guides, len(parts[0].coalitions))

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
        return self._result(game, [given], {}, len(game.coalitions))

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
        if n_players * evaluations > MAX_DESIGN_CELLS:
            raise ValueError(
                f"With {n_players:,} players GEM-FIX takes at most "
                f"{MAX_DESIGN_CELLS // n_players:,} evaluations, got {evaluations:,}."
            )

    def _result(
        self, game: Game, parts: list[Evaluations], guides: dict[int, Prior], evaluations: int
    ) -> Result:
        first, n_outputs = parts[0], parts[0].outputs.shape[1]
        is_paper = self.kernel == "paper" and first.n_players > 0
        fits: Sequence[Fit]
        std = None
        with one_blas_thread():
            if is_paper:
                values, base, fits = fit_paper(
                    first.coalitions,
                    first.outputs,
                    ridge=self.ridge,
                    penalty=self.penalty,
                    strength=self.strength,
                    threshold=self.threshold,
                    time_limit=self.time_limit,
                )
            else:
                values, std, base = estimate_outputs(parts, guides)
                fits = [fit_of([part.output(k) for part in parts]) for k in range(n_outputs)]
        confirmations = 0
        if self.confirm:
            # The values of a part are not the whole game's, so they cannot be reused.
            fits, confirmations = confirm(
                game, fits, first.take(slice(None if len(parts) == 1 else 0))
            )
        return game.result(
            values=_among_all(values, game),
            std=None if std is None else _among_all(std, game),
            base_value=base,
            evaluations=evaluations,
            confirmations=confirmations,
            exact=first.complete and not first.uncertain and not is_paper,
            algorithm="gemfix (paper)" if is_paper else "gemfix",
            fits=tuple(fits),
            active=tuple(np.flatnonzero(game.active).tolist()),
        )


def _with_ends(proposed: Masks) -> Masks:
    """The full and the empty coalition, then the others, each once."""
    ends = np.repeat([[True], [False]], proposed.shape[1], axis=1)
    return drop_repeats(np.vstack([ends, proposed]))


def _among_all(numbers: Floats, game: Game) -> Floats:
    wide = np.zeros((game.n_players, numbers.shape[1]))
    wide[game.active] = numbers
    return wide
