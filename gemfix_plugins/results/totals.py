"""The sum of several outputs' fits, for a back end that cannot fit the sum itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gemfix_plugins.results.closed_form import ClosedForm
from gemfix_plugins.results.interactions import Fit, Term

_CANCELLED = 1e-9  # of the outputs' own coefficients: what is left is rounding
_SIGNIFICANCE = 3


@dataclass(frozen=True, eq=False)
class SummedFit:
    """It lists the outputs' terms, less those that cancel."""

    fits: Sequence[Fit]

    @cached_property
    def game(self) -> ClosedForm:
        parts = (part for fit in self.fits for part in fit.game.parts)
        return ClosedForm(self.fits[0].game.n_players, tuple(parts))

    @cached_property
    def terms(self) -> list[Term]:
        listed = [{term.players: term for term in fit.terms} for fit in self.fits]
        kept = []
        for players in sorted(set().union(*listed)):
            each = [
                own.get(players) or Term(players, fit.game.index(players, "mobius"))
                for own, fit in zip(listed, self.fits, strict=True)
            ]
            values, errors = np.array([[term.value, term.std] for term in each]).T
            least = _SIGNIFICANCE * np.nansum(errors) + _CANCELLED * np.abs(values).sum()
            if abs(values.sum()) > least:
                kept.append(Term(players, float(values.sum()), float(errors.sum())))
        return kept
