"""A set of baselines as a table with one column per cell, for work that needs the whole set."""

from collections.abc import Sequence

import numpy as np
import torch

from gemfix_captum.arguments import Tensors
from gemfix_captum.masking import Example
from gemfix_plugins.arrays import Floats
from gemfix_plugins.results import Name
from gemfix_plugins.tabular.games import TableGames
from gemfix_plugins.tabular.table import Table


class BaselineTable:
    """Shared by the examples that have the same target, extra arguments and feature mask."""

    def __init__(
        self, example: Example, names: Sequence[Name], outputs: Sequence[str] | None, per_call: int
    ) -> None:
        self._example, self._per_call = example, per_call
        cells = zip(example.players.cells, example.inputs, strict=True)
        players = torch.cat([ids.expand_as(x).flatten().cpu() for ids, x in cells]).numpy()
        # A table orders its players by their first columns, so the cells are sorted by player.
        self._order = np.argsort(players, kind="stable")
        self._undo_order = np.argsort(self._order)
        members = np.split(np.arange(len(players)), np.cumsum(np.bincount(players))[:-1])
        background = self._flatten(tuple(rows[:, 0] for rows in example.baselines))
        if len(players) == len(names):
            self._table = Table(self._predict, background, column_names=names, output_names=outputs)
        else:
            groups = {name: columns.tolist() for name, columns in zip(names, members, strict=True)}
            self._table = Table(self._predict, background, groups=groups, output_names=outputs)

    def games(self, inputs: Tensors) -> TableGames:
        return TableGames(self._table, self._flatten(inputs))

    def _flatten(self, tensors: Tensors) -> np.ndarray:
        inputs = self._example.inputs
        single = all(x.is_floating_point() and x.dtype != torch.float64 for x in inputs)
        blocks = [
            rows.expand(-1, *x.shape[1:]).reshape(len(rows), -1).cpu()
            for rows, x in zip(tensors, inputs, strict=True)
        ]
        dtype = torch.float32 if single else torch.float64
        return torch.cat([block.to(dtype) for block in blocks], dim=1).numpy()[:, self._order]

    def _predict(self, rows: np.ndarray) -> Floats:
        inputs, outputs = self._example.inputs, []
        for batch in torch.from_numpy(rows[:, self._undo_order]).split(self._per_call):
            blocks = zip(batch.split([x.numel() for x in inputs], dim=1), inputs, strict=True)
            shaped = (block.reshape(len(batch), *x.shape[1:]).to(x) for block, x in blocks)
            outputs.append(self._example.forward(tuple(x.contiguous() for x in shaped), len(batch)))
        return np.concatenate(outputs)
