"""Algorithm 1, from evaluations to Shapley values and a fitted game."""

from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Literal, get_args

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games import Game
from gemfix_plugins.games.coalitions import merge_repeats
from gemfix_plugins.gemfix.estimates import Answer
from gemfix_plugins.gemfix.evaluations import Evaluations, proposed_by
from gemfix_plugins.gemfix.paper.listing import significant_terms
from gemfix_plugins.gemfix.paper.penalties import sparse_interactions, sparse_shapley
from gemfix_plugins.gemfix.paper.sampling import draw_coalitions
from gemfix_plugins.gemfix.paper.theorems import alpha_scale, omega, shapley_weights
from gemfix_plugins.results import Term
from gemfix_plugins.results.closed_form import ClosedForm, ProductSum
from gemfix_plugins.threads import one_blas_thread

Penalty = Literal["interactions", "shapley"]

MAX_COALITIONS = 16_384


@dataclass(frozen=True, eq=False)
class PaperFit:
    """One output's dual weights; the interactions are listed on first use."""

    coalitions: Masks
    dual: Floats
    threshold: float
    time_limit: float | None

    @property
    def game(self) -> ClosedForm:
        # 2^(|S∩T| - |T|) halves once for each member of T that S lacks.
        n_players = self.coalitions.shape[1]
        factors = np.tile([[1.0, 1.0], [0.5, 1.0]], (n_players, 1, 1))
        return ClosedForm(n_players, (ProductSum(self.coalitions, factors, self.dual),))

    @cached_property
    def terms(self) -> list[Term]:
        alpha = self.dual * alpha_scale(self.coalitions)
        return significant_terms(self.coalitions, alpha, self.threshold, self.time_limit)


@dataclass(frozen=True)
class PrintedMethod:
    """Problem (10), or problem (14) with λ′ = `strength` if there is a `penalty`.

    ``GemFix(kernel="paper")`` runs this, and this package's docstring describes the settings.
    """

    ridge: float = 1e-3
    penalty: Penalty | None = None
    strength: float = 1e-2
    threshold: float = 1e-3
    time_limit: float | None = None

    def __post_init__(self) -> None:
        if self.penalty not in (None, *(known := get_args(Penalty))):
            raise ValueError(f"penalty must be None or one of {known}, got {self.penalty!r}.")
        amounts = vars(self) | {"penalty": 0, "time_limit": self.time_limit or 0}
        for name, amount in amounts.items():
            if not 0 <= amount < inf:
                raise ValueError(f"{name} must be a finite number, zero or more, got {amount!r}.")

    def answer(self, game: Game, budget: int, rng: np.random.Generator) -> Answer:
        """Evaluate the game's own proposals, or else KernelSHAP's design, and solve."""
        n_players = int(game.active.sum())
        if budget < 2**n_players and (proposed := proposed_by(game, budget, rng)) is not None:
            return self.solve("the game's own sampler", Evaluations.of(game, proposed))
        drawn = draw_coalitions(n_players, budget, rng, game.earlier(budget))
        return self.solve("KernelSHAP's design", Evaluations.of(game, drawn))

    def solve(self, design: str, known: Evaluations) -> Answer:
        values, base, fits = self.fit(known.coalitions, known.outputs)
        return Answer(values, None, base, f"{design} + printed method", fits, known.outputs, known)

    @one_blas_thread()
    def fit(self, coalitions: Masks, outputs: Floats) -> tuple[Floats, Floats, list[PaperFit]]:
        """Shapley values ``(d, k)``, base values ``(k,)`` and k fits, from outputs ``(n, k)``."""
        coalitions, means, places = merge_repeats(coalitions, outputs)
        if len(coalitions) > MAX_COALITIONS:
            raise ValueError(
                f'kernel="paper" solves a dense system and takes at most {MAX_COALITIONS:,} '
                f"distinct coalitions, got {len(coalitions):,}. Lower the budget, or use the "
                "default kernel."
            )
        filled = coalitions.any(1)
        anchors = coalitions[filled]
        system = omega(anchors, self.ridge / np.bincount(places)[filled])
        gamma = shapley_weights(anchors)
        base = _free_intercept(anchors, system, means) if filled.all() else means[~filled][0]
        targets = means[filled] - base
        if self.penalty is None or self.strength == 0 or not filled.any():
            duals = np.linalg.solve(system, targets).T
        elif self.penalty == "interactions":
            strengths = self.strength * alpha_scale(anchors)
            duals = np.array([sparse_interactions(system, v, strengths) for v in targets.T])
        else:
            duals = np.array([sparse_shapley(system, gamma, v, self.strength) for v in targets.T])
        fits = [PaperFit(anchors, dual, self.threshold, self.time_limit) for dual in duals]
        return gamma @ duals.T, base, fits


def _free_intercept(coalitions: Masks, system: Floats, outputs: Floats) -> Floats:
    """Without the empty coalition, its value is fitted with no ridge: α then sums to zero."""
    sizes = coalitions.sum(1)
    weights = np.linalg.solve(system.T, 0.5 ** (sizes - sizes.min()))
    return weights @ outputs / weights.sum()
