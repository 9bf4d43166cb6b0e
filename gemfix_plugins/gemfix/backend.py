"""The GEM-FIX back end."""

from dataclasses import dataclass

import numpy as np

from gemfix_plugins.backend import Backend
from gemfix_plugins.games import Game
from gemfix_plugins.games.coalitions import all_coalitions, draw_pairs
from gemfix_plugins.results import KnownFit, Result, Term
from gemfix_plugins.results.closed_form import ClosedForm, MobiusSum


@dataclass(kw_only=True)
class GemFix(Backend):
    budget: int | None = None
    seed: int = 0
    confirm: bool = False

    def solve(self, game: Game) -> Result:
        active = np.flatnonzero(game.active)
        d, budget = len(active), self.budget_or(max(512, 4 * len(active)))
        if exact := 2**d <= budget:
            design = basis = all_coalitions(d)
        else:
            half = draw_pairs(d, budget // 2 - 1, np.random.default_rng(self.seed))
            half = np.vstack([np.zeros((1, d), bool), half])
            design, basis = np.vstack([half, ~half]), np.eye(d + 1, d, -1, dtype=bool)
        wide = np.ones((len(design), game.n_players), bool)
        wide[:, active] = design
        outputs = game(wide)
        terms = basis[1:]
        inside = (design.astype(float) @ terms.T) == terms.sum(1)
        weights = np.linalg.lstsq(inside, outputs - outputs[0])[0]
        values, fits = np.zeros((game.n_players, outputs.shape[1])), []
        for k, column in enumerate(weights.T):
            part = MobiusSum(terms, column)
            values[active, k] = part.shapley()
            listed = [
                Term(tuple(np.flatnonzero(term).tolist()), float(weight), 0.0)
                for term, weight in zip(terms, column, strict=True)
                if term.sum() > 1 and abs(weight) > 1e-9
            ]
            fits.append(KnownFit(ClosedForm(d, (part,)), listed))
        return game.result(
            values=values,
            base_value=outputs[0],
            std=np.zeros_like(values),
            evaluations=len(design),
            exact=exact,
            algorithm="gemfix",
            fits=tuple(fits),
            active=tuple(active.tolist()),
        )
