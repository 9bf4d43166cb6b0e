"""The game of one row against a background: the mean output with absent cells replaced."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games.base import Game
from gemfix_plugins.games.noise import REPEATS_TO_MEASURE, noise_level
from gemfix_plugins.games.rows import Rows
from gemfix_plugins.games.table import Table

FEWEST_PARTNERS_PER_PART = 8
_ERROR_DRAWS = 12
_CELLS_PER_BATCH = 2**23


class TableGames(Sequence["TabularGame"]):
    """The games of some rows against one table. `background` and `rows` share their dtypes."""

    def __init__(self, table: Table, rows: Any) -> None:
        self.table = table
        self.background, self.rows = table.align(rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        row = self.rows.take([range(len(self))[index]])
        # One probe is not enough: dropout leaves a row of zeros alone.
        self.table.prepare(row, self.background, repeats=REPEATS_TO_MEASURE)
        if self.table.sampled:
            return SampledGame(self.table, self.background.take(self.table.sample.rows), row)
        return TabularGame(self.table, self.background, row)


class TabularGame(Game):
    """`row` supplies the present cells, and each of `partners` in turn the absent ones."""

    def __init__(self, table: Table, partners: Rows, row: Rows) -> None:
        self.table, self.partners, self.row = table, partners, row
        self._weights = np.ones(len(partners))
        self._differs = np.zeros((len(partners), len(table.names)), bool)
        differing, columns = np.nonzero(partners.differs(row))
        self._differs[differing, table.players[columns]] = True
        cells = max(partners.n_columns, 8 * len(partners) * table.n_outputs)
        super().__init__(
            len(table.names),
            names=table.names,
            context=table.context,
            batch_size=max(_CELLS_PER_BATCH // cells, 1),
            link=replace(table.link),
            active=np.any(self._differs, axis=0),
        )
        self.has_output_axis = table.has_output_axis
        if table.noisy:
            level = np.maximum(self._noise_at(row), self._noise_at(partners))
            self.noise = level / np.sqrt(len(partners))

    def evaluate(self, coalitions: Masks) -> Floats:
        means = self.by_partner(coalitions).mean(1)
        return means if self.has_output_axis else means[:, 0]

    def by_partner(self, coalitions: Masks) -> Floats:
        """``(coalitions, partners, outputs)``. A mixed row that repeats reaches the model once."""
        shape = len(coalitions), len(self.partners)
        first = places = np.arange(shape[0] * shape[1])
        differing = self._differs.sum(1)
        if not self.table.noisy and differing.min() < 2 * np.log2(shape[0]):
            # Number each partner's distinct mixes by the bits of the cells that differ.
            few = differing < 32
            bits = np.where(
                self._differs & few[:, None], 2.0 ** self._differs.cumsum(1).clip(0, 32) / 2, 0
            )
            mixes = np.where(few, coalitions @ bits.T, np.arange(shape[0])[:, None])
            _, first, places = np.unique((mixes + 2**32 * np.arange(shape[1])).ravel(), True, True)
        masks, partners = np.divmod(first, shape[1])
        outputs = self.table.predict_mixed(self.partners, self.row, coalitions, masks, partners)
        return outputs[places].reshape(*shape, -1)

    def split(self, count: int) -> list[tuple[float, Game]]:
        count = min(count, len(self.partners) // FEWEST_PARTNERS_PER_PART)
        if count < 2 or self.link.function is not None:  # a link of a mean is no mean of links
            return [(1.0, self)]
        groups = [np.arange(start, len(self.partners), count) for start in range(count)]
        return [
            (self._weights[group].sum() / self._weights.sum(), self._among(group))
            for group in groups
        ]

    def tabulate(self) -> TableGames | None:
        return TableGames(self.table, self.row)

    def _noise_at(self, rows: Rows) -> Floats:
        return noise_level(lambda count: self.link(self.table.repeat(rows, count)))

    def _among(self, partners: Indices) -> Self:
        part = copy.copy(self)
        part.partners, part._differs = self.partners.take(partners), self._differs[partners]
        part._weights = self._weights[partners]
        if self.noise is not None:
            part.noise = self.noise * np.sqrt(len(self.partners) / len(partners))
        return part


class SampledGame(TabularGame):
    """The partners are `table.sample`, corrected to stand for the whole background."""

    def __init__(self, table: Table, partners: Rows, row: Rows) -> None:
        super().__init__(table, partners, row)
        self._weights, self._effects = table.sample.weights, table.sample.effects
        self.active |= self._effects.any((0, 2))

    def __call__(self, coalitions: Masks) -> Floats:
        return self.with_errors(coalitions)[0]

    def with_errors(self, coalitions: Masks) -> tuple[Floats, Floats]:
        batches = np.split(coalitions, range(self.batch_size, len(coalitions), self.batch_size))
        values, errors = zip(*map(self._corrected, batches), strict=True)
        return np.concatenate(values), np.concatenate(errors)

    def _corrected(self, coalitions: Masks) -> tuple[Floats, Floats]:
        outputs = self.by_partner(coalitions)
        effects = np.tensordot(~coalitions, self._effects, (1, 1))
        average = partial(np.average, axis=1, keepdims=True)
        means, offsets = (average(part, weights=self._weights) for part in (outputs, effects))
        # A partner that stands only for itself adds no error.
        unsampled = np.maximum(1 - 1 / (self._weights * len(self.table.background)), 0)
        deviations = (outputs - means) * self.link.slope(means) - effects
        deviations -= average(deviations, weights=self._weights * unsampled)
        shares = self._weights / self._weights.sum() * np.sqrt(unsampled * _ERROR_DRAWS)
        draws = np.eye(_ERROR_DRAWS)[:, np.arange(len(shares)) % _ERROR_DRAWS] * shares
        # Parts count as independent, so each takes more than its share of this common doubt.
        doubt = ~coalitions @ self.table.sample.shifts / np.sqrt(self._weights.sum())
        return (self.link(means) - offsets)[:, 0], draws @ deviations + doubt[:, None]

    def _among(self, partners: Indices) -> Self:
        part = super()._among(partners)
        part._effects = self._effects[partners]
        return part
