"""The game of one row against a background: the mean output with absent cells replaced."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.base import Game
from gemfix_plugins.games.noise import noise_level
from gemfix_plugins.games.rows import Rows
from gemfix_plugins.games.table import Table


class TableGames(Sequence["TabularGame"]):
    """The games of some rows against one table. `background` and `rows` share their dtypes."""

    def __init__(self, table: Table, rows: Any) -> None:
        self.table = table
        self.background, self.rows = table.align(rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        row = self.rows.take([range(len(self))[index]])
        self.table.prepare(row)
        return TabularGame(self.table, self.background.take(self.table.sample.rows), row)


class TabularGame(Game):
    def __init__(self, table: Table, partners: Rows, row: Rows) -> None:
        self.table, self.partners, self.row = table, partners, row
        self.sampled = table.sampled
        super().__init__(
            len(table.names), names=table.names, context=table.context, link=replace(table.link)
        )
        self.active = self._differs.any(0) | table.sampled
        if table.noisy:
            level = noise_level(lambda count: self.link(table.predict(row.take([0] * count))))
            self.noise = level / np.sqrt(len(partners))

    @cached_property
    def _differs(self) -> Masks:
        differs = np.zeros((len(self.partners), self.n_players), bool)
        partners, columns = np.nonzero(self.partners.differs(self.row))
        differs[partners, self.table.players[columns]] = True
        return differs

    def by_partner(self, coalitions: Masks) -> Floats:
        """``(coalitions, partners, outputs)``: the model's output on each mixed row."""
        shape = len(coalitions), len(self.partners)
        masks, partners = np.indices(shape).reshape(2, -1)
        outputs = self.table.predict_mixed(self.partners, self.row, coalitions, masks, partners)
        return outputs.reshape(*shape, -1)

    def evaluate(self, coalitions: Masks) -> Floats:
        means = self.by_partner(coalitions).mean(1)
        return means.reshape(len(coalitions), *self.table.predictions.shape[1:])

    def __call__(self, coalitions: Masks) -> Floats:
        offsets = self.table.sample.offsets
        return super().__call__(coalitions) + (0 if offsets is None else ~coalitions @ offsets)

    def tabulate(self) -> TableGames:
        return TableGames(self.table, self.row)
