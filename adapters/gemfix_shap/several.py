"""A model of several inputs, each with a background, as one table with their cells side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gemfix_plugins.games import Model
from gemfix_plugins.games.predictors import is_a
from gemfix_plugins.tabular.alignment import align
from gemfix_plugins.tabular.containers import Convert
from gemfix_plugins.tabular.rows import Rows, as_rows
from gemfix_plugins.tabular.table import Table
from gemfix_shap.layout import Layout, argument_layout


def are_tables(given: Any) -> bool:
    """Whether this lists several tables. It may also be one table whose rows have several axes."""
    is_listed = isinstance(given, list | tuple) and len(given) > 0
    return is_listed and all(len(getattr(table, "shape", ())) > 1 for table in given)


def backgrounds_for(background: Any, given: tuple[Any, ...]) -> Sequence[Any] | None:
    """One for each input, if the call has several: as its arguments, or in one list."""
    if not are_tables(background):
        return None
    arguments = given
    if len(given) == 1:
        arguments = given[0]
        if not are_tables(arguments) or len({x.shape for x in (*background, *arguments)}) == 1:
            return None  # such as images, both in the background and to explain
    if len(arguments) != len(background):
        raise ValueError(f"Got {len(arguments)} inputs, but {len(background)} backgrounds.")
    return background


@dataclass(frozen=True)
class Packing:
    """Each input's container, and whether the explainer got them in one list."""

    converters: tuple[Convert | None, ...]
    is_list: bool

    def __call__(self, parts: Sequence[Any]) -> list[Any]:
        both = zip(self.converters, parts, strict=True)
        return [convert(part) if convert else part for convert, part in both]


class Joint:
    """The `background` and the `rows` of all inputs, each as one frame with numbered columns."""

    def __init__(self, backgrounds: Sequence[Any], arguments: Sequence[Any]) -> None:
        aligned = map(align, map(as_rows, backgrounds), map(as_rows, arguments))
        backgrounds, self.parts = zip(*aligned, strict=True)
        self.background = _side_by_side(backgrounds, "background rows")
        self.rows = _side_by_side(self.parts, "examples")
        self.ends = np.cumsum([part.n_columns for part in self.parts])

    @property
    def column_names(self) -> list[Any]:
        spans = zip(self.parts, self.ends.tolist(), strict=True)
        names = (part.column_names or range(end - part.n_columns, end) for part, end in spans)
        return [name for own in names for name in own]

    def behind(self, model: Model, packing: Packing, source: Any) -> Model:
        """`model` as a function of the joint frame. A torch module never takes a list."""
        is_list = packing.is_list and not is_a(source, "torch.nn", "Module")
        split = partial(_split, [part.take([0]) for part in self.parts])
        function = model.function if is_list else partial(_unpacked, model.function)
        return replace(model, function=function).after(packing).after(split)

    def layouts(self, table: Table) -> list[Layout]:
        players = np.split(table.players, self.ends[:-1])
        return list(map(partial(argument_layout, names=table.names), self.parts, players))


def _side_by_side(tables: Sequence[Rows], what: str) -> pd.DataFrame:
    if len(set(lengths := list(map(len, tables)))) > 1:
        raise ValueError(f"Each input needs the same number of {what}, got {lengths}.")
    frames = [table.to_frame().reset_index(drop=True) for table in tables]
    return pd.concat(frames, axis=1, ignore_index=True)


def _split(likes: Sequence[Rows], joint: pd.DataFrame) -> list[Any]:
    parts, start = [], 0
    for like in likes:
        part = joint.iloc[:, start : start + like.n_columns]
        named = part if like.column_names is None else part.set_axis(like.data.columns, axis=1)
        parts.append(like.from_frame(named).copy())
        start += like.n_columns
    return parts


def _unpacked(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    return function(*arguments)
