"""The examples of many rows under conditional removal."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gemfix_plugins.arrays import CoarseFloats, Floats, Indices, Masks
from gemfix_plugins.games import Example, SharedWork
from gemfix_plugins.games.imputer import rows_that_fit
from gemfix_plugins.games.population import Population
from gemfix_plugins.results import Context
from gemfix_plugins.store import Store
from gemfix_plugins.tabular.background import BackgroundRows
from gemfix_plugins.tabular.conditional.laws import Law
from gemfix_plugins.tabular.covariates import population_of
from gemfix_plugins.tabular.problem import SharedTable
from gemfix_plugins.tabular.rows import Picks, Rows, stack
from gemfix_plugins.tabular.table import Table

_FEWEST_STRATA, _STRATA_TIMES_CELLS = 16, 2**19


class ShiftedRows(BackgroundRows):
    """Background rows whose absent cells follow the present ones of some encoded `points`."""

    def __init__(self, rows: Rows, law: Law, points: Floats, constant: Masks) -> None:
        super().__init__(rows, law.weights)
        self.law, self._points, self._constant = law, points, constant
        self.cells_per_row = 2 * max(rows.n_columns, len(law.columns))

    def mix(self, rows: Rows, keep: Masks, picks: Picks) -> Any:
        """As `Rows.mix`, for the `rows` that the points are of."""
        absent = self.law.absent_cells(self.rows, self._points, keep, picks)
        return absent.mix(rows, keep, picks._replace(background=np.arange(len(absent))))

    def impute(self, example: Rows, coalitions: Masks, draws: Indices) -> Any:
        return self.mix(example, coalitions, Picks(None, draws, np.zeros_like(draws)))

    def differs(self, example: Rows, draws: Indices) -> Masks:
        """Even a cell that equals the example's changes what the other present cells imply."""
        return np.tile(self.rows.take([0]).differs(example) | ~self._constant, (len(draws), 1))

    def rows_per_call(self, example: Rows) -> int:
        return rows_that_fit(self.cells_per_row)


class SharedLaw(SharedWork):
    """The rows, model and settings of `marginal`, with absent cells from the law that is `fit`.

    It has no `tabulate`, since a surrogate of the whole model answers the marginal question.
    """

    join = staticmethod(stack)

    def __init__(
        self, marginal: SharedTable, fit: Callable[[Table], Law], n_draws: int, kind: str
    ) -> None:
        self._marginal, self._key = marginal, (kind, n_draws)
        self._work = partial(_law_and_population, fit, n_draws)
        self._points: Floats | None = None

    def example(self, position: int) -> Example:
        return replace(self._marginal.example(position), shared=self)

    def varying(self, example: Example) -> Masks:
        return self._marginal.varying(example)

    def set_up(self, example: Example, store: Store | None) -> Example:
        table = self._marginal.table
        (law, population), spent = self._marginal.once(self._key, self._work, store)
        if self._points is None:
            self._points = law.encode(self._marginal.rows)
        point = self._points[[example.position]]
        described = describe(len(table.background))
        # Each stratum's coalition needs a linear solve, so a wide table gets fewer strata.
        affordable = _STRATA_TIMES_CELLS // max(law.gaussian.covariance.size, 1)
        return replace(
            self._marginal.vouched_for(example),
            imputer=ShiftedRows(table.background, law, point, table.constant_columns),
            population=population,
            context=Context(background=described, notes=law.notes, setup_rows=spent),
            most_strata=max(affordable, _FEWEST_STRATA),
        )


def describe(count: int) -> str:
    return f"the conditional mean over {count:,} rows"


def _law_and_population(
    fit: Callable[[Table], Law], n_draws: int, table: Table
) -> tuple[Law, Population | None]:
    """Mixed rows would leave the law, so the model is asked only about the table's own."""
    law = fit(table)
    if len(table.background) <= n_draws:
        return law, None
    return law, population_of(table, n_draws, partial(_linear_effects, law, table))


def _linear_effects(law: Law, table: Table, scores: Floats) -> CoarseFloats:
    """Each row's conditional Shapley values, in the best linear model of the latent terms."""
    moments = sum(law.latent(rows).T * law.weights[rows] @ scores[rows] for rows in law.chunks())
    slopes = law.gaussian.precision @ moments
    to_values = law.gaussian.shapley_map(slopes, table.players[law.columns], len(table.names))
    effects = [np.tensordot(law.latent(rows), to_values, 1) for rows in law.chunks()]
    return np.concatenate(effects, dtype=np.float32).swapaxes(0, 1)
