"""How much of a game's non-additive variance its listed terms reproduce."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.results.closed_form import ClosedForm, MobiusSum
from gemfix_plugins.results.indices import rule_for

ENOUGH = 0.9  # of the variance, for terms to describe a game
_SHOWN_TERMS = 12  # about as many as a picture holds
_N_COALITIONS = 384
_ROUNDING = 1e-6  # of the game's standard deviation; a float32 model leaves less


class Coverage(NamedTuple):
    """What the listed terms are worth as a description.

    Attributes
    ----------
    explained
        The share of the non-additive variance that they reproduce; 1 if there is none.
    cancelling
        Whether the strongest dozen alone are worse than no terms, since the others undo them.
    additive
        Whether the game has no non-additive variance beyond rounding.
    """

    explained: float
    cancelling: bool = False
    additive: bool = False

    @property
    def describes(self) -> bool:
        return self.explained >= ENOUGH and not self.cancelling

    @property
    def facts(self) -> dict[str, float | bool]:
        """As a graph's attributes."""
        return {"explained": self.explained, "describes": self.describes, "additive": self.additive}


def shortfall(explained: float) -> str:
    """Why some terms do not describe their game, as a sentence."""
    if explained >= ENOUGH:
        return "The listed Möbius terms mostly cancel each other."
    shown = min(explained, ENOUGH - 0.01)  # rounding must not make it look enough
    return f"The listed Möbius terms explain {shown:.0%} of the non-additive variance."


def coverage(game: ClosedForm, listed: MobiusSum, residual: float) -> Coverage:
    """Over coalitions of every size alike, as Shapley values weigh them.

    `listed` has the strongest term first. `residual` is the standard deviation of what the fitted
    `game` itself misses, which no term explains.
    """
    if game.n_players < 2:
        return Coverage(1.0, additive=True)
    rng, count = np.random.default_rng(0), game.n_players
    chances = (np.arange(_N_COALITIONS) + 0.5) / _N_COALITIONS
    coalitions = rng.random((_N_COALITIONS, count)) < chances[:, None]
    values = game.at(coalitions)
    unit = np.ptp(values) or 1.0
    curved = _non_additive(game, coalitions, values) / unit

    def missed(some: slice) -> float:
        terms = ClosedForm(count, (MobiusSum(listed.terms[some], listed.weights[some]),))
        left = curved - _non_additive(terms, coalitions, terms.at(coalitions)) / unit
        return float(np.mean(left**2)) + (residual / unit) ** 2

    whole = missed(slice(0))
    if whole <= _ROUNDING**2 * np.var(values / unit):
        return Coverage(1.0, additive=not len(listed.weights))
    cancelling = len(listed.weights) > _SHOWN_TERMS and missed(slice(_SHOWN_TERMS)) > whole
    return Coverage(max(1 - missed(slice(None)) / whole, 0.0), cancelling)


def pooled(coverages: Sequence[Coverage]) -> Coverage:
    """Of several rows."""
    explained, cancelling, additive = np.transpose(coverages or [Coverage(1.0)])
    return Coverage(float(explained.mean()), bool(cancelling.mean() > 0.5), bool(additive.all()))


def _non_additive(game: ClosedForm, coalitions: Masks, values: Floats) -> Floats:
    """`values` less the game's least-squares line.

    Up to a shift that all players share, its slopes are the derivatives weighted by u (1 - u),
    which is the rule of FSII's pairs. That needs no regression on thousands of players.
    """
    slopes = game.extend(np.zeros((1, 0), int), rule_for("FSII", 2, 2, game.n_players))[0]
    left, sizes = values - coalitions @ slopes, coalitions.sum(1)
    return left - np.polyval(np.polyfit(sizes, left, 1), sizes)
