"""The explanations of many rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from gemfix_plugins.arrays import Floats
from gemfix_plugins.files import Location
from gemfix_plugins.limits import require_room_for_graph
from gemfix_plugins.results import archive
from gemfix_plugins.results.explained import Coverage, pooled
from gemfix_plugins.results.indices import IndexName
from gemfix_plugins.results.result import PER_OUTPUT_FIELDS, Result
from gemfix_plugins.results.rows import Row, plain_cells
from gemfix_plugins.results.storage import result_state

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

_COVERAGE_ROWS = 12
_MEASURED_ROWS = 6


@dataclass(frozen=True)
class _OneOutput(Sequence[Result]):
    """Results that are built on demand stay so when an output is chosen."""

    items: Sequence[Result]
    position: int

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, row: Any) -> Any:
        return self.items[row].output(self.position)


class Results(Sequence[Result]):
    """One result per row.

    A back end that explains all rows at once passes a sequence that builds each result on
    demand, and the arrays that it already has as `stacked`, keyed by the `Result` field.

    Examples
    --------
    >>> from gemfix_plugins import GemFix
    >>> first = GemFix().explain_game(lambda z: 2.0 * z.all(1), 2)
    >>> second = GemFix().explain_game(lambda z: -4.0 * z.all(1), 2)
    >>> Results([first, second]).interactions[["term", "mean_abs", "mean"]]
         term  mean_abs  mean
    0  (0, 1)       3.0  -1.0
    """

    def __init__(self, items: Sequence[Result], stacked: dict[str, Any] | None = None) -> None:
        self._items = items
        self._stacked = dict(stacked or {})
        self._table: pd.DataFrame | None = None
        self._with_row: dict[int, Result] = {}

    def with_rows(self, table: pd.DataFrame) -> Results:
        """With the explained rows: their index, and either a column per player or no column."""
        described = Results(self._items, self._stacked)
        described._table = table
        return described

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) or np.ndim(index):
            return Results([self[row] for row in np.arange(len(self))[index].tolist()])
        if (table := self._table) is None:
            return self._items[index]
        if (position := range(len(self))[index]) in self._with_row:
            return self._with_row[position]
        cells = plain_cells(table.iloc[position].to_numpy()) if table.shape[1] else None
        row = Row(table.index[position], tuple(table.index.names), cells)
        result = replace(self._items[position], row=row)
        if not self._is_lazy:  # a result keeps what it has worked out
            self._with_row[position] = result
        return result

    @property
    def _is_lazy(self) -> bool:
        return not isinstance(self._items, list | tuple)

    def stacked(self, field: str) -> Any:
        """A `Result` field with a first axis for rows, or ``None`` if the results lack it."""
        if field not in self._stacked:
            column = [getattr(result, field) for result in self._items]
            missing = any(entry is None for entry in column)
            self._stacked[field] = None if missing else np.array(column)
        return self._stacked[field]

    @property
    def values(self) -> Floats:
        return self.stacked("values")

    @property
    def converged(self) -> NDArray[np.bool_] | None:
        """Whether each row reached the `tolerance` that was asked for, or ``None`` without one."""
        return self.stacked("converged")

    def output(self, which: int | str) -> Results:
        """The results for one output, by position or name."""
        if not self._is_lazy or not len(self):
            return Results([result.output(which) for result in self])
        first = self._items[0]
        position = first.context.choose_output(which, first.n_outputs)[0]
        stacked = {
            name: array[..., position]
            if name in PER_OUTPUT_FIELDS and array is not None and first.values.ndim > 1
            else array
            for name, array in self._stacked.items()
        }
        chosen = Results(_OneOutput(self._items, position), stacked)
        return chosen if self._table is None else chosen.with_rows(self._table)

    def total(self) -> Results:
        """`Result.total` of every row."""
        return Results([result.total() for result in self])

    @cached_property
    def interactions(self) -> pd.DataFrame:
        """The terms that the rows list, ranked by their mean absolute value over all rows.

        The columns are ``term``, ``order``, ``mean_abs``, ``mean``, and the number of ``rows`` that
        list it with their ``share``. A row that does not list a term counts as zero, so this suits
        sparse games only.
        """
        from gemfix_plugins.results.aggregation import recurring_terms

        return recurring_terms(self)

    @property
    def graph(self) -> nx.Graph:
        """All rows as one graph of mean absolute strengths."""
        from gemfix_plugins.results.aggregation import general_graph

        if not self._is_lazy:  # before any row's search for terms
            require_room_for_graph(len(set().union(*(result.names for result in self))))
        graph = general_graph(self)
        if len(self) and self[0].has_own_game:
            graph.graph.update(self.coverage.facts)
        return graph

    @cached_property
    def coverage(self) -> Coverage:
        """How well the listed terms describe the rows' games, judged on a dozen of the rows."""
        return pooled([row.interactions.coverage for row in self.spread(_COVERAGE_ROWS)])

    def spread(self, count: int) -> Results:
        """At most `count` evenly spaced rows."""
        return self if len(self) <= count else self[np.linspace(0, len(self) - 1, count, dtype=int)]

    def interaction_index(
        self,
        index: IndexName = "k-SII",
        max_order: int = 2,
        *,
        min_order: int = 1,
        top: int | None = None,
    ) -> pd.DataFrame:
        """`Result.interaction_index` over all rows, ranked by mean absolute value.

        The columns are ``term``, ``order``, ``mean_abs``, its ``std``, a 95% interval from
        ``lower`` to ``upper``, and ``mean``. Both count the sampling of rows and the error that the
        rows share, and the interval also counts each row's own error.

        What noise adds to an absolute value is taken off, which understates sets that are weaker
        than their noise.
        """
        from gemfix_plugins.results.ranking import ranked_index

        return ranked_index(self, index, max_order, min_order, top)

    def to_frame(self, field: Literal["values", "std", "data"] = "values") -> pd.DataFrame:
        """A line per row, under its own index, and a column per feature. What is unknown is NaN."""
        from gemfix_plugins.results import frames

        if field not in ("values", "std", "data"):
            raise ValueError(f'field must be "values", "std" or "data", got {field!r}.')
        table = self._table
        index = frames.index_of([row.row for row in self]) if table is None else table.index
        # A back end that builds results on demand has the same players in every row.
        names = [row.names for row in (self[:1] if self._is_lazy else self._items)]
        if field == "data" and table is not None and table.shape[1]:
            return table.set_axis(list(names[0]), axis=1).rename_axis(columns="feature")
        if field == "data":
            cells = [getattr(row.row, "cells", None) for row in self]
            return frames.stacked_frame(cells, names, index).infer_objects()
        numbers = self.stacked(field) if self._is_lazy else [getattr(r, field) for r in self._items]
        first = self[0] if len(self) else None
        if first is None or first.values.ndim == 1:
            return frames.stacked_frame(numbers, names, index)
        each = [
            frames.stacked_frame(numbers, names, index, output) for output in range(first.n_outputs)
        ]
        outputs = {row.context.outputs for row in (self[:1] if self._is_lazy else self._items)}
        shared = first.context.outputs if len(outputs) == 1 else None
        return frames.by_output(each, shared) if len(each) > 1 else each[0]

    def reasons(self, top: int = 3, *, sign: int | None = None) -> pd.DataFrame:
        """Each row's `top` features, with their values and 95% intervals, under its own index.

        ``sign=1`` keeps those that raise the output, and ``sign=-1`` those that lower it.

        Otherwise they rank by size. Features with a value of zero are left out. The columns are
        ``rank``, ``feature``, ``data``, ``value``, ``std``, ``lower`` and ``upper``.
        """
        from gemfix_plugins.results.frames import top_reasons

        if len(self):
            self[0].single()
        data = self.to_frame("data") if self.has_data else None
        return top_reasons(self.to_frame(), self.to_frame("std"), data, top, sign)

    @property
    def has_data(self) -> bool:
        """Whether the rows' cells are known."""
        return len(self) > 0 and self[0].row is not None and self[0].row.cells is not None

    def save(self, path: Location) -> None:
        """Write a file that `gemfix_plugins.load` restores without the model."""
        some = self.spread(_MEASURED_ROWS) if len(self) > _MEASURED_ROWS else ()
        archive.require_room([result_state(vars(row)) for row in some], len(self))
        archive.write(path, "results", {"rows": (result_state(vars(row)) for row in self)})
