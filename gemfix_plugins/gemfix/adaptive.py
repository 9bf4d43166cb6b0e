"""Bayesian experimental design: draw a first round, then learn a prior and choose each next one."""

from dataclasses import replace
from itertools import cycle

import numpy as np

from gemfix_plugins.arrays import Masks
from gemfix_plugins.games import Game
from gemfix_plugins.games.coalitions import drop_repeats, unseen_pairs, with_complements
from gemfix_plugins.gemfix import log_odds, tuning
from gemfix_plugins.gemfix.evaluations import Evaluations, leading_outputs
from gemfix_plugins.gemfix.gp import Prior, capacity, learn, most_informative, pilot_estimates
from gemfix_plugins.threads import one_blas_thread


class AdaptiveDesign:
    """The evaluations so far, and the latest prior of each output that has guided them.

    A *point* is a complementary pair. Up to a `ceiling` of two evaluations per player, pairs would
    be too few to tell the players apart, so a point is then a single coalition. For a probability
    that saturates, whose log-odds are fitted whole, that holds a little longer.

    The design starts with the `earlier` coalitions, whose values the game should remember.
    """

    def __init__(
        self, game: Game, ceiling: int, rng: np.random.Generator, earlier: Masks | None = None
    ) -> None:
        self._game, self._rng, self._n_players = game, rng, int(game.active.sum())
        self._batches: list[Evaluations] = []
        self.warm_starts: dict[int, Prior] = {}
        most = min(tuning.SATURATED_PER_PLAYER * self._n_players, capacity(self._n_players))
        is_wide = self._n_players >= tuning.PROBE_EVALUATIONS  # else the probe is most of it
        self._may_saturate = is_wide and ceiling <= most and game.noise is None
        self._saturates = False
        self._coalitions = with_complements(np.ones((1, self._n_players), bool))
        if earlier is not None:
            self._coalitions = drop_repeats(np.vstack([self._coalitions, earlier]))
            if self._may_saturate:
                self._saturates = _saturates(Evaluations.of(game, self._coalitions))
        pairs = drop_repeats(with_complements(self._coalitions))
        wants_pairs = ceiling > 2 * self._n_players or self._n_players < tuning.FEWEST_DRAWN
        self._paired = wants_pairs and len(pairs) <= ceiling and not self._saturates
        if self._paired:
            self._coalitions = pairs

    def spend(self, budget: int, *, solved: bool = False) -> Evaluations:
        """Evaluate until `budget` evaluations have been made in all.

        A game that seems `solved`, or additive, has nothing to choose by. It gets middling sizes,
        which give a design full rank and are the likeliest to expose a rule that it has missed.
        """
        if not solved:
            known = self._first_round(budget)
            solved = self._n_players <= self._n_points(budget) and known.looks_additive
        wanted = self._n_points(budget)
        if not solved and len(self._points) < (dense := min(wanted, capacity(self._n_players))):
            self._choose(known, dense)
        return self._evaluate(self._draw(wanted - len(self._points), middling=solved))

    def _first_round(self, budget: int) -> Evaluations:
        """Drawn points. The first few show whether the game saturates."""
        dense = min(self._n_points(budget), capacity(self._n_players))
        count = max(
            int(tuning.DRAWN_SHARE * dense), tuning.FEWEST_DRAWN, dense - tuning.MOST_CHOSEN
        )
        drawn = self._draw(min(count, self._n_points(budget)) - len(self._points))
        if self._may_saturate and not (self._batches or self._saturates):
            few, drawn = np.split(drawn, [self._n_points(tuning.PROBE_EVALUATIONS)])
            if _saturates(known := self._evaluate(few)):
                self._saturates, self._paired = True, False
                self._batches = [replace(known, paired=False)]
                return self._first_round(budget)
        return self._evaluate(drawn)

    def _n_points(self, evaluations: int) -> int:
        return evaluations // (1 + self._paired)

    @property
    def _points(self) -> Masks:
        return self._coalitions[:: 1 + self._paired]

    def _draw(self, count: int, *, middling: bool = False) -> Masks:
        exponent = tuning.MIDDLING_SIZE_EXPONENT if middling else tuning.SIZE_EXPONENT
        exponent = tuning.SATURATED_SIZE_EXPONENT if self._saturates else exponent
        drawn = unseen_pairs(self._coalitions, count, self._rng, exponent)
        if self._paired:
            return drawn
        # A classifier's log-odds are least erratic near the example, so large sides are likelier.
        chances = (~drawn).mean(1, keepdims=True) if self._saturates else 0.5
        return drawn ^ (self._rng.random((len(drawn), 1)) < chances)

    def _evaluate(self, points: Masks) -> Evaluations:
        """All evaluations, now with these points. The two ends go with the first batch."""
        new = with_complements(points) if self._paired else points
        self._coalitions = np.vstack([self._coalitions, new])
        due = self._coalitions[sum(len(batch.coalitions) for batch in self._batches) :]
        if len(due):
            self._batches.append(Evaluations.of(self._game, due, paired=self._paired))
        return self._batches[0].joined(*self._batches[1:])

    def _choose(self, known: Evaluations, n_points: int) -> None:
        """Evaluate up to `n_points` in rounds, each under a prior learned from those before it."""
        count = n_points - len(self._points)
        affordable = max(tuning.ROUNDS_TIMES_POINTS // n_points, tuning.FEWEST_ROUNDS[self._paired])
        most = tuning.SATURATED_ROUNDS if self._saturates else min(affordable, tuning.MOST_ROUNDS)
        rounds = min(most, -(-count // tuning.FEWEST_PER_ROUND))
        shares = np.array_split(range(count), rounds)
        offered = max(tuning.FEWEST_OFFERED, tuning.OFFERED_PER_PICK * len(shares[0]))
        # Single coalitions that outnumber the players can fix every main effect, given full rank.
        pool = self._draw(count + offered, middling=not self._paired and n_points > self._n_players)
        for share, output in zip(shares, cycle(_widest_outputs(known)), strict=False):
            observed, pool = known.output(output).observed(), self._rng.permutation(pool)
            observed = (self._saturates and observed.log_odds) or observed
            with one_blas_thread():
                earlier = self.warm_starts.get(output)
                steps = tuning.NEWTON_STEPS_PER_ROUND if earlier else tuning.FIRST_NEWTON_STEPS
                slopes = pilot_estimates(observed, earlier)
                prior = learn(
                    observed,
                    slopes,
                    rows=tuning.ROUND_LEARNING_ROWS,
                    warm_start=earlier,
                    steps=steps,
                )
                picked = most_informative(prior, self._points, pool[:offered], len(share))
            self.warm_starts[output], known = prior, self._evaluate(pool[picked])
            pool = np.delete(pool, picked, axis=0)


def _saturates(known: Evaluations) -> bool:
    return log_odds.if_saturated(known.output(_widest_outputs(known)[0])) is not None


def _widest_outputs(known: Evaluations) -> list[int]:
    leaders = np.unique(leading_outputs(known.outputs)[0])
    widths = np.ptp(known.outputs[:, leaders], axis=0)
    return leaders[np.argsort(-widths, kind="stable")[: tuning.GUIDING_OUTPUTS]].tolist()
