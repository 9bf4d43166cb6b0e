"""Tensors as NumPy cells, for an imputer from another package or work on a set of baselines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from gemfix_captum.arguments import Players, Tensors, cast_like
from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.caching import unlocked_cached_property
from gemfix_plugins.games import Example, Model, SharedWork
from gemfix_plugins.results import Name
from gemfix_plugins.store import Store
from gemfix_plugins.tabular.problem import SharedTable, TableProblem
from gemfix_plugins.tabular.table import Table
from gemfix_plugins.tabular.weights import Background


@dataclass(frozen=True)
class Flattening:
    """Copies of `example` as the rows of one array, with a column for each cell of each input."""

    example: Tensors

    def players(self, players: Players) -> Indices:
        cells = zip(players.cells, self.example, strict=True)
        return torch.cat([ids.expand_as(x).flatten().cpu() for ids, x in cells]).numpy()

    def cells(self, tensors: Tensors) -> np.ndarray:
        pairs = zip(tensors, self.example, strict=True)
        blocks = [rows.expand(-1, *x.shape[1:]).reshape(-1, x.numel()).cpu() for rows, x in pairs]
        return np.hstack([(b.float() if b.dtype == torch.bfloat16 else b).numpy() for b in blocks])

    def tensors(self, cells: Any) -> Tensors:
        if isinstance(cells, tuple):
            return cells
        sizes = [x.numel() for x in self.example]
        blocks = torch.as_tensor(cells).reshape(len(cells), -1).split(sizes, dim=1)
        return tuple(
            cast_like(block, x).reshape(-1, *x.shape[1:]).to(x.device).contiguous()
            for block, x in zip(blocks, self.example, strict=True)
        )


class SharedBaselines(SharedWork):
    """A set of baselines as a table, which is built only if it is large or a surrogate needs it."""

    def __init__(self, build: Callable[[], SharedTable], *, is_sampled: bool) -> None:
        self._build, self._is_sampled = build, is_sampled

    @unlocked_cached_property
    def table(self) -> SharedTable:
        return self._build()

    def set_up(self, example: Example, store: Store | None) -> Example:
        if not self._is_sampled:
            return example
        population, context = self.table.population(store)
        spent = context.setup_rows + (example.context.setup_rows if example.context else 0)
        return replace(example, population=population, context=replace(context, setup_rows=spent))

    def tabulate(self, example: Example, store: Store | None) -> TableProblem:
        return self.table.tabulate(example, store)


def shared_table(
    model: Model,
    examples: list[Tensors],
    baselines: Tensors,
    weights: Floats | None,
    players: Players,
    names: Sequence[Name],
    variant: Any,
) -> SharedTable:
    """For examples that have the same target, extra arguments and feature mask."""
    flat = Flattening(examples[0])
    columns = flat.players(players)
    # A table orders its players by their first columns, so the cells are sorted by player.
    order = np.argsort(columns, kind="stable")
    model = model.after(flat.tensors).after(partial(np.take, indices=np.argsort(order), axis=1))
    background = Background(flat.cells(baselines)[:, order], weights)
    if len(columns) == len(names):
        table = Table(model, background, column_names=names)
    else:
        members = np.split(np.arange(len(columns)), np.cumsum(np.bincount(columns))[:-1])
        groups = dict(zip(names, map(list, members), strict=True))
        table = Table(model, background, groups=groups)
    return SharedTable(
        table.replace(variant=variant), np.vstack(list(map(flat.cells, examples)))[:, order]
    )
