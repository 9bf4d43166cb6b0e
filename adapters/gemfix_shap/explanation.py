"""A ``shap.Explanation`` that keeps its interactions through slicing."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import shap
from slicer import Alias, Obj, Slicer

from gemfix_plugins.arrays import Floats
from gemfix_plugins.limits import MAX_PAIRWISE_CELLS, require_at_most
from gemfix_plugins.results import Interactions, Name, Result, Results
from gemfix_shap.layout import pack
from gemfix_shap.totals import total_of

if TYPE_CHECKING:
    import networkx as nx

_STALE_ON_CHANGE = ("error_std", "lower_bounds", "upper_bounds", "main_effects", "display_data")
_FEW_ROWS = 100


class InteractionExplanation(shap.Explanation):  # shap's plots look for this ending in the name
    """A ``shap.Explanation`` that also has error bars, interactions and a graph.

    Everything follows slicing, cohorts, ``sample``, copying and pickling. A list of features,
    ``e[:, ["a", "b"]]``, keeps the terms among them. One feature, ``e[:, "a"]``, keeps the terms
    that it is part of, and its row of `interaction_values`. `interactions` and `graph` need one
    output, such as ``e[..., 1]``. After a reduction, arithmetic or an assignment to ``values``,
    ``error_std`` is ``None`` and the other additions raise an error.

    Attributes
    ----------
    error_std
        The standard error of each value, or ``None`` for GBEx.
    instance_names
        The labels of a frame's index, unless it only counts the rows.
    data, display_data
        shap's plots need numbers. So for strings, categories, dates and groups, ``data`` holds each
        value's rank among the explained rows, and ``display_data`` the text to print. A one-hot
        group shows its hot column. For texts with line breaks, ``display_data`` has none.

    Examples
    --------
    >>> from gemfix_shap import Explainer
    >>> explainer = Explainer(lambda x: x.prod(1), np.zeros((1, 2)), feature_names=["a", "b"])
    >>> e = explainer(np.array([[2.0, 3.0], [1.0, 4.0]]))
    >>> e[1].values, e[1].error_std, e[1].interactions
    (array([2., 2.]), array([0., 0.]), {('a', 'b'): 4})
    """

    # Three arrays are sliced along with the values, and say which of these results' rows, players
    # and outputs are left.
    _results: Results | None = None
    _all_cells: np.ndarray | None = None

    @classmethod
    def build(
        cls, results: Results, fields: Mapping[str, tuple[Any, list[int]]], *, whole: bool
    ) -> Self:
        """An explanation from arrays with the axes that each follows.

        shap guesses axes from lengths, which fails when two are equal, and reads every cell.
        `whole` says that the arrays cover every player, not one of several arguments.
        """
        explanation = cls(np.zeros(1))
        for name, (array, axes) in fields.items():
            tracked = Obj(None, [] if array is None else axes)
            tracked.o, tracked.max_dim = array, len(axes)
            setattr(explanation._s, name, tracked)
        explanation._results = results
        explanation._all_cells = fields["player_index"][0] if whole else None
        explanation._find_output_axis()
        return copy.copy(explanation)

    @property
    def values(self) -> Any:
        return self._s.values

    @values.setter
    def values(self, changed: Any) -> None:
        # Every reduction and all arithmetic pass through here.
        self._s.values = changed
        self._results = None
        self._forget()
        # shap's own copy would take whole-number instance names for positions.
        for name in (*_STALE_ON_CHANGE, "instance_names"):
            setattr(self._s, name, Obj(None))

    @shap.Explanation.base_values.setter
    def base_values(self, changed: Any) -> None:
        # shap would keep the old axes, so that one class's column, or one number, fails to slice.
        axes = self._axes("base_values")
        if np.isscalar(changed) and axes:
            changed = np.full(np.shape(self.base_values), changed)
        if changed is not None and np.ndim(changed) < len(axes):
            axes, self._s.output_names = axes[: np.ndim(changed)], Obj(None)
        self._s.base_values = Obj(changed, axes)

    @shap.Explanation.output_names.getter
    def output_names(self) -> Any:
        if not isinstance(names := self._s.output_names, str):
            return names
        # Of one name, shap's text plot wants a string and its image plot an array. Its own copy,
        # which takes over once the values change, fails on a flat array with one name.
        return None if self._results is None else np.str_(names)

    def __copy__(self) -> Self:
        if self._results is None:
            copied = super().__copy__()
            copied.__class__ = type(self)
            return copied
        copied = type(self).__new__(type(self))
        copied.__dict__.update(self.__dict__, op_history=list(self.op_history))
        copied._forget()
        tracked = self._s._iter_tracked(include_aliases=True)
        fields = {name: copy.copy(field) for name, field in tracked}
        # Names that do not vary by row can serve as indices.
        for name in ("feature_names", "output_names"):
            if len(axes := fields[name].dim) == 1 and axes != self._axes("row_index"):
                fields[name] = Alias([str(label) for label in fields[name].o], axes)
        copied._s = Slicer(**fields)
        return copied

    def __getstate__(self) -> dict[str, Any]:
        """A few rows travel without the rest of their batch."""
        if self._results is None or not self.op_history or np.size(self._s.row_index) > _FEW_ROWS:
            return self.__dict__
        rows = np.ravel(self._s.row_index).tolist()
        wholes = {"_results": self._results, "_all_cells": self._all_cells}
        return self.__dict__ | {
            name: None if whole is None else {row: whole[row] for row in rows}
            for name, whole in wholes.items()
        }

    def __getitem__(self, item: Any) -> Self:
        if isinstance(item, tuple) and (dots := [k for k, t in enumerate(item) if t is ...]):
            # After an ellipsis, shap fails on a name or a NumPy integer.
            skipped = (slice(None),) * (len(self.shape) - len(item) + 1)
            item = item[: dots[0]] + skipped + item[dots[0] + 1 :]
        sliced = super().__getitem__(item)
        if sliced._results is not None:
            sliced._find_output_axis()
        return sliced

    @cached_property
    def result(self) -> Result | Results:
        """The back end's result for the rows and the output that are left, with every feature."""
        whole = self._source()
        if not self.op_history and whole[0].values.shape[1:] != (1,):
            return whole
        results = [_narrow(result, outputs) for result, outputs in self._rows_with("output_index")]
        return Results(results) if self._axes("row_index") else results[0]

    @property
    def interactions(self) -> Interactions | pd.DataFrame:
        """One row's Möbius terms by name, or a ranked table of the terms of several rows."""
        result, features = self._for_one_output(), self._features()
        if features is None:
            return result.interactions
        if isinstance(result, Results):
            table = result.interactions
            keep = np.array([self._keeps(term, features) for term in table["term"]], bool)
            return table[keep].reset_index(drop=True)
        return result.interactions.where(lambda term: self._keeps(term, features))

    @property
    def graph(self) -> nx.Graph:
        """One row's graph, or one graph of mean absolute strengths for several rows."""
        graph, features = self._for_one_output().graph, self._features()
        if features is None:
            return graph
        hubs = [node for node, kind in graph.nodes(data="kind") if kind == "hub"]
        graph.remove_nodes_from(hub for hub in hubs if not self._keeps(hub, features))
        pairs = [(a, b) for a, b, kind in graph.edges(data="kind") if kind == "pair"]
        graph.remove_edges_from(pair for pair in pairs if not self._keeps(pair, features))
        graph.remove_nodes_from([n for n in graph if n not in features and not graph.degree(n)])
        return graph

    @cached_property
    def interaction_values(self) -> Floats:
        """Shapley interaction values in ``TreeExplainer``'s layout, ``(rows, d, d, outputs)``."""
        return self._pair_tables("pairwise")

    @cached_property
    def interaction_std(self) -> Floats | None:
        """The standard error of each of the `interaction_values`, if the back end gives them."""
        return self._pair_tables("pairwise_std")

    def total(self) -> Self:
        """The explanation of the sum of the outputs, such as a whole answer's log-probability.

        It has its own error bars and interactions, and costs no model call. Each row may have
        another number of outputs. To sum only some, choose them with ``outputs=`` in the call.

        Examples
        --------
        >>> from gemfix_shap import Explainer
        >>> both = Explainer(lambda x: np.c_[x.prod(1), x[:, 0]], np.zeros((1, 2)))
        >>> e = both(np.array([2.0, 3.0])).total()
        >>> e.values, e.interactions
        (array([5., 3.]), {(0, 1): 6})
        """
        self._source()
        return total_of(self) if self.output_dims else copy.copy(self)

    def interaction_index(self, *args: Any, **options: Any) -> Any:
        """That of the `result`: a mapping for one row, and a ranked table for several."""
        return self._for_one_output().interaction_index(*args, **options)

    def to_shapiq(self, *args: Any, **options: Any) -> Any:
        """One row's `Result.to_shapiq`, or a list with one for each row."""
        if isinstance(result := self._for_one_output(), Results):
            return [row.to_shapiq(*args, **options) for row in result]
        return result.to_shapiq(*args, **options)

    def to_frame(self, *args: Any, **options: Any) -> pd.DataFrame:
        """A line per feature for one row. For several, a line per row under its own index."""
        frame, features = self.result.to_frame(*args, **options), self._features()
        if features is None:
            return frame
        if isinstance(self.result, Results):
            return frame.loc[:, frame.columns.get_level_values("feature").isin(features)]
        return frame[frame.index.isin(features)]

    def reasons(self, top: int = 3, *, sign: int | None = None) -> pd.DataFrame:
        """Each row's strongest features with their intervals; see `Results.reasons`."""
        result = self._for_one_output()
        return (result if isinstance(result, Results) else Results([result])).reasons(
            top, sign=sign
        )

    @property
    def converged(self) -> Any:
        """Whether each row's error bars reached the ``tolerance``, or ``None`` without one."""
        flags = [result.converged for result, _ in self._rows_with("row_index")]
        if None in flags:
            return None
        return np.array(flags, bool) if self._axes("row_index") else flags[0]

    @property
    def segments(self) -> Any:
        """Each cell's player, counted from 0. For an image this is the map of its regions."""
        self._source()
        return self._s.player_index

    def _pair_tables(self, field: str) -> Any:
        tables, rows = [], list(self._rows_with("output_index"))
        size = sum(result.n_players**2 * np.size(outputs) for result, outputs in rows)
        fix = "Take fewer rows or outputs, as in e[:100], or read e.interactions."
        require_at_most(size, MAX_PAIRWISE_CELLS, "interaction values", fix)
        for (result, outputs), cells in zip(rows, self._by_row("player_index"), strict=True):
            each = [getattr(result.output(int(k)), field) for k in np.ravel(outputs)]
            if each[0] is None:
                return None
            table = np.stack(each, axis=-1) if self.output_dims else each[0]
            cells = np.asarray(cells, np.intp)
            players = np.unique(cells)
            players = cells.ravel() if players.size == cells.size else players
            tables.append(table[np.ix_(players, players)] if cells.ndim else table[cells])
        return pack(tables) if self._axes("row_index") else tables[0]

    def _source(self) -> Results:
        if self._results is None:
            raise ValueError(
                "The values were reduced or changed, so the interactions no longer belong to them. "
                "Read them from the original explanation: for several rows, its .graph and "
                ".interactions are already a summary."
            )
        return self._results

    def _for_one_output(self) -> Result | Results:
        self._source()
        if (count := max(map(np.size, self._by_row("output_index")), default=1)) > 1:
            raise ValueError(
                f"This explanation has {count} outputs. Choose one first, by position or name: "
                "e[..., 1] for all rows, or e[0, ..., 1] for one. For their sum, such as a "
                "language model's whole answer, use e.total()."
            )
        return self.result

    def _features(self) -> set[Name] | None:
        """The features that are left, or ``None`` if all are, which spares reading each result."""
        every = self._all_cells
        left = zip(self._by_row("row_index"), self._by_row("player_index"), strict=True)
        if every is not None and all(np.size(cells) == every[row].size for row, cells in left):
            return None
        rows = self._rows_with("player_index")
        return {result.names[player] for result, cells in rows for player in np.unique(cells)}

    def _keeps(self, term: tuple[Name, ...], features: set[Name]) -> bool:
        single = self._axes("player_index") == self._axes("row_index")
        return not features.isdisjoint(term) if single else features.issuperset(term)

    def _rows_with(self, name: str) -> Iterator[tuple[Result, Any]]:
        results = self._source()
        rows = zip(self._by_row("row_index"), self._by_row(name), strict=True)
        return ((results[int(row)], entry) for row, entry in rows)

    def _by_row(self, name: str) -> Any:
        return getattr(self._s, name) if self._axes("row_index") else [getattr(self._s, name)]

    def _axes(self, name: str) -> list[int]:
        return (self._s._objects.get(name) or self._s._aliases[name]).dim

    def _find_output_axis(self) -> None:
        self.output_dims = tuple(self._axes("output_index")[len(self._axes("row_index")) :])

    def _forget(self) -> None:
        for cached in ("result", "interaction_values", "interaction_std"):
            self.__dict__.pop(cached, None)


def _narrow(result: Result, outputs: Any) -> Result:
    kept = np.ravel(outputs).tolist()
    if len(kept) == 1:
        return result.output(kept[0])
    if kept != list(range(result.n_outputs)):
        raise ValueError("A result holds one output or all of them. Choose one: e[..., 1].")
    return result
