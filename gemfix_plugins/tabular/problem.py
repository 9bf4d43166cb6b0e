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
from gemfix_plugins.games.checks import Behaviour
from gemfix_plugins.games.imputer import rows_that_fit
from gemfix_plugins.games.model_game import PROBED_DRAWS
from gemfix_plugins.games.sample import Sample
from gemfix_plugins.problem import Problem, behaviour_of
from gemfix_plugins.results import Context
from gemfix_plugins.store import Store
from gemfix_plugins.tabular.alignment import as_given
from gemfix_plugins.tabular.background import BackgroundRows
from gemfix_plugins.tabular.preparation import Cast, Prepared, prepare
from gemfix_plugins.tabular.rows import Rows, SparseRows, stack
from gemfix_plugins.tabular.sampling import choose_sample, random_sample, require_narrow
from gemfix_plugins.tabular.screening import rows_needed
from gemfix_plugins.tabular.setups import Setups
from gemfix_plugins.tabular.table import Table
from gemfix_plugins.threads import lock_for


class TableProblem(Problem):
    """Rows against one table. Each example is made when it is asked for.

    Attributes
    ----------
    table, rows
        In one container, with the same dtypes.
    """

    def __init__(self, shared: "SharedTable", store: Store | None = None) -> None:
        super().__init__((), store=store)
        self.shared, self.table, self.rows = shared, shared.table, shared.rows

    def __len__(self) -> int:
        return len(self.rows)

    def example(self, position: int) -> Example:
        return self.shared.example(position)

    def count_varying(self) -> Indices:
        size = rows_that_fit(self.rows.n_columns)
        parts = (self.rows.take(slice(start, start + size)) for start in range(0, len(self), size))
        return np.concatenate([self.table.varying_in(part).sum(1) for part in parts])

    def representatives(self) -> list[Game]:
        return self[:1]


class SharedTable(SharedWork):
    """What some `rows` have in common: the checks of the model, the sample, a surrogate.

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
        self._rows_needed: dict[int, int | None] = {}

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

    def sample_for(self, position: int, store: Store | None) -> tuple[Sample | None, Context]:
        """The background rows of one game, if not all, and the context that says so."""
        if not self.table.sampled:
            prepared = self.prepare()
            return None, replace(prepared.table.context, setup_rows=prepared.n_rows)
        require_narrow(self.table)
        once, table = partial(self.once, store=store), self.prepare().table.replace(store=store)
        predictions, _ = once("predictions", lambda table: table.predict(table.background))
        (sample, pool), spent = once("sample", partial(choose_sample, predictions=predictions))
        if position not in self._rows_needed:
            self._rows_needed[position] = rows_needed(table, pool, self.rows.take([position]))
        if (size := self._rows_needed[position]) == len(table.background):
            sample = None
        elif size:
            sample, _ = once(size, partial(random_sample, predictions=predictions, size=size))
        context = table.replace(sampled=sample is not None).context
        return sample, replace(context, setup_rows=spent + len(predictions) + len(pool.draws))

    def set_up(self, example: Example, store: Store | None) -> Example:
        sample, context = self.sample_for(example.position, store)
        return self._narrowed(replace(self.vouched_for(example), sample=sample, context=context))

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
        alone.rows, alone._rows_needed = self.rows.take([example.position]), {}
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
