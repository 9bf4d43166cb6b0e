"""The problem of many rows against one table."""

import copy
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.caching import unlocked_cached_property
from gemfix_plugins.games import Example, Game, SharedWork
from gemfix_plugins.games.checks import Behaviour, predict_together
from gemfix_plugins.games.imputer import rows_that_fit
from gemfix_plugins.games.model_game import PROBED_DRAWS
from gemfix_plugins.games.population import Population
from gemfix_plugins.limits import MAX_VALUES, require_at_most
from gemfix_plugins.problem import Problem, behaviour_of
from gemfix_plugins.results import Context
from gemfix_plugins.store import Store
from gemfix_plugins.tabular.alignment import as_given
from gemfix_plugins.tabular.background import BackgroundRows
from gemfix_plugins.tabular.covariates import population_of
from gemfix_plugins.tabular.preparation import Cast, Prepared, prepare
from gemfix_plugins.tabular.rows import Rows, SparseRows, stack
from gemfix_plugins.tabular.setups import Setups
from gemfix_plugins.tabular.table import ROWS_PER_EVALUATION, Table
from gemfix_plugins.threads import lock_for

_ROWS_TOGETHER = 32
_FEWEST_FOR_COMPANY = 16  # background rows: with fewer, each row chooses its own coalitions


class TableProblem(Problem):
    """Rows against one table. Each example is made when it is asked for.

    Attributes
    ----------
    table, rows
        In one container, with the same dtypes.
    """

    has_alike_rows = True

    def __init__(self, shared: "SharedTable", store: Store | None = None) -> None:
        super().__init__((), store=store)
        self.shared, self.table, self.rows = shared, shared.table, shared.rows
        if len(self.table.background) >= _FEWEST_FOR_COMPANY and not isinstance(
            self.rows, SparseRows
        ):
            self.rows_together = _ROWS_TOGETHER

    def __len__(self) -> int:
        return len(self.rows)

    def example(self, position: int) -> Example:
        return self.shared.example(position)

    def predict_together(self, positions: list[int]) -> list[Behaviour] | None:
        if not (found := self.shared.prepare().behaviour).is_regular:
            return None
        return predict_together(found.model, self.rows.take(positions).data, len(positions))

    def count_varying(self) -> Indices:
        size = rows_that_fit(self.rows.n_columns)
        parts = (self.rows.take(slice(start, start + size)) for start in range(0, len(self), size))
        return np.concatenate([self.table.varying_in(part).sum(1) for part in parts])

    def representatives(self) -> list[Game]:
        return self[:1]


class SharedTable(SharedWork):
    """What some `rows` have in common: the checks of the model, the population, a surrogate.

    In `setups`, that work lasts from one call to the next.
    """

    join = staticmethod(stack)

    def __init__(self, table: Table, rows: Any, setups: Setups | None = None) -> None:
        background, self.rows = table.align(rows)
        self.table, self._setups = table.replace(background=background), setups
        given, some = (own.take(slice(PROBED_DRAWS)) for own in (table.background, background))
        self._casts = _cast(rows, self.rows), _cast(given.data, some)
        self._imputer = BackgroundRows(background, table.weights)
        self._prepared: Prepared | None = None
        self._has_first_row = True

    def example(self, position: int) -> Example:
        table, row = self.table, self.rows.take([position])
        return Example(
            table.model,
            self._imputer,
            row,
            row.data,
            table.names,
            players=table.players if table.groups else None,
            link=table.link,
            shared=self,
            position=position,
        )

    def varying(self, example: Example) -> Masks:
        if not self.table.constant_columns.any():
            return np.ones(len(self.table.names), bool)
        return self.table.varying_in(self.rows.take([example.position]))[0]

    def prepare(self) -> Prepared:
        """Check the model, the first time. What that finds on the first row vouches for all."""
        if self._prepared is None:
            self._prepared = prepare(self.table, self.rows, self._casts, self._probe, self._setups)
            self._setups = None  # workers need none of the others
        return self._prepared

    def lone_prediction(self) -> Floats | None:
        """If there is one row, and the checks have predicted it."""
        is_known = self._has_first_row and len(self.rows) == 1
        return self.prepare().behaviour.prediction if is_known else None

    def once(
        self, key: Hashable, work: Callable[[Table], Any], store: Store | None
    ) -> tuple[Any, int]:
        """What `work` makes of the table, for all calls and threads, and the model rows spent."""
        prepared, counts = self.prepare(), list[int]()
        with lock_for(done := prepared.setup.work):
            if key not in done:
                counting = replace(prepared.table.model, on_call=counts.append)
                done[key] = work(prepared.table.replace(model=counting, store=store)), sum(counts)
        return done[key][0], done[key][1] + prepared.n_rows

    def population(self, store: Store | None) -> tuple[Population | None, Context]:
        """The background, if an evaluation takes only some of it, and the games' context."""
        prepared = self.prepare()
        if not self.table.sampled:
            return None, replace(prepared.table.context, setup_rows=prepared.n_rows)
        n_values = len(self.table.background) * prepared.behaviour.prediction.size
        fix = "Explain fewer outputs, or pass fewer background rows."
        require_at_most(n_values, MAX_VALUES, "background rows times outputs", fix)
        work = partial(population_of, rows_per_evaluation=ROWS_PER_EVALUATION)
        population, spent = self.once("population", work, store)
        return population, replace(prepared.table.context, setup_rows=spent)

    def set_up(self, example: Example, store: Store | None) -> Example:
        population, context = self.population(store)
        ready = replace(self.vouched_for(example), population=population, context=context)
        return self._narrowed(ready)

    def vouched_for(self, example: Example) -> Example:
        """With what the checks have found, if that saves the example's own."""
        found, is_first = self.prepare().behaviour, self._has_first_row and not example.position
        # One background row shows too little of the model.
        is_trusted = found.is_regular and len(self.table.background) > 1
        known = replace(found, n_inputs=0) if is_first and is_trusted else None
        return replace(example, behaviour=known, is_trusted=is_trusted)

    def tabulate(self, example: Example, store: Store | None) -> TableProblem:
        self.prepare()
        alone = copy.copy(self)
        alone.rows = self.rows.take([example.position])
        alone._has_first_row = self._has_first_row and len(self.rows) == 1
        return TableProblem(alone, store)

    def _probe(self, first: Behaviour) -> Behaviour:
        count = len(self.table.background)
        draws = np.linspace(0, count - 1, min(count, PROBED_DRAWS), dtype=int)
        found = behaviour_of(self._narrowed(replace(self.example(0), draws=draws, behaviour=first)))
        return replace(found, model=replace(found.model, function=first.model.function))

    def _narrowed(self, example: Example) -> Example:
        """In a sparse table, the columns that hold only zeros cost nothing."""
        if not isinstance(row := example.data, SparseRows):
            return example
        columns = np.union1d(self._filled_columns, row.data.indices)
        spread, found = partial(SparseRows.spread, columns, row.n_columns), example.behaviour
        background, row = (SparseRows(x.data[:, columns]) for x in (self.table.background, row))
        return replace(
            example,
            model=example.model.after(spread),
            imputer=BackgroundRows(background, self.table.weights),
            data=row,
            untouched=row.data,
            players=self.table.players[columns],
            behaviour=found and replace(found, model=found.model.after(spread)),
        )

    @unlocked_cached_property
    def _filled_columns(self) -> Indices:
        return np.union1d(self.table.background.data.indices, [0])


def in_groups(keys: Sequence[Hashable], build: Callable[[list[int]], Problem]) -> Problem:
    """One problem of the examples that `build` makes for the positions of each distinct key."""
    members: dict[Hashable, list[int]] = {}
    for position, key in enumerate(keys):
        members.setdefault(key, []).append(position)
    examples: dict[int, Example | Game] = {}
    for positions in members.values():
        examples |= zip(
            positions, map(build(positions).example, range(len(positions))), strict=True
        )
    return Problem([examples[position] for position in range(len(keys))])


def _cast(given: Any, aligned: Rows) -> Cast | None:
    before = as_given(given, aligned)
    return None if before is None else Cast(before, aligned)
