"""The explanations of many rows."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gemfix_plugins.arrays import Floats
from gemfix_plugins.files import Location
from gemfix_plugins.limits import require_room_for_graph
from gemfix_plugins.results import archive
from gemfix_plugins.results.result import Result
from gemfix_plugins.results.storage import result_state

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd


class Results(Sequence[Result]):
    """One result per row.

    A back end that explains all rows at once passes a sequence that builds each result on
    demand, and the arrays that it already has as `stacked`, keyed by the `Result` field.
    """

    def __init__(self, items: Sequence[Result], stacked: dict[str, Any] | None = None) -> None:
        self._items = items
        self._stacked = dict(stacked or {})

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) or np.ndim(index):
            return Results([self._items[row] for row in np.arange(len(self))[index].tolist()])
        return self._items[index]

    def stacked(self, field: str) -> Any:
        """A `Result` field with a first axis for rows, or ``None`` if the results lack it."""
        if field not in self._stacked:
            column = [getattr(result, field) for result in self]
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
        return Results([result.output(which) for result in self])

    @cached_property
    def interactions(self) -> pd.DataFrame:
        """The terms that the rows list, ranked by their mean absolute value over all rows."""
        from gemfix_plugins.results.aggregation import recurring_terms

        return recurring_terms(self)

    @property
    def graph(self) -> nx.Graph:
        """All rows as one graph of mean absolute strengths."""
        from gemfix_plugins.results.aggregation import general_graph

        if isinstance(self._items, list | tuple):  # before any row's search for terms
            require_room_for_graph(len(set().union(*(result.names for result in self))))
        return general_graph(self)

    def save(self, path: Location) -> None:
        """Write a file that `gemfix_plugins.load` restores without the model."""
        archive.write(path, "results", {"rows": (result_state(vars(row)) for row in self)})
