"""What every method is given: one game, behind one counter of model rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import joblib
import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype, is_integer_dtype

from gemfix_plugins import problem as core
from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games import Example, Model, ModelGame
from gemfix_plugins.tabular.cells import comparable
from gemfix_plugins.tabular.problem import SharedTable, TableProblem
from gemfix_plugins.tabular.rows import Rows, as_rows
from gemfix_plugins.tabular.table import Table

_PROBES = 12
_MOST_COLUMNS = 1000


@dataclass
class Counted:
    """A model that counts the rows it is given. Every method's calls go through one."""

    model: Callable[[Any], Any]
    rows: int = 0

    def __call__(self, inputs: Any) -> Any:
        self.rows += inputs.shape[0]
        return self.model(inputs)


class Numeric(NamedTuple):
    """A problem as methods for tables want it: a counted model of float arrays."""

    predict: Callable[[Floats], Floats]
    row: Floats
    background: Floats


@dataclass(frozen=True, eq=False)
class Problem:
    """A game with one output. `labels` become columns of its runs, whose seeds start at `seed`."""

    labels: Mapping[str, Any]
    game: ModelGame
    counter: Counted
    seed: int = 0

    @classmethod
    def of_function(
        cls, labels: Mapping[str, Any], value: Callable[[Masks], Any], n_players: int, seed: int = 0
    ) -> Self:
        counter = Counted(value)
        return cls(labels, function_game(counter, n_players), counter, seed)

    @classmethod
    def of_rows(
        cls,
        labels: Mapping[str, Any],
        model: Any,
        rows: Any,
        background: Any,
        *,
        names: Sequence[str] | None = None,
        output: int = -1,
        seed: int = 0,
    ) -> list[Self]:
        """A problem for each of `rows` that differs from the background, which is used whole."""
        whole = Model.of(model, outputs=output)
        counter = Counted(whole.function)
        table = Table(
            replace(whole, function=counter), background, column_names=names, sample=False
        )
        return [
            cls({**labels, "row": number}, game, counter, seed + 100 * number)
            for number, game in enumerate(table_games(table, rows))
            if game.active.any()
        ]

    def reset(self) -> None:
        """Start counting anew, and forget what an earlier run left with the table."""
        if self.table is not None:
            self.table.shared.prepare().setup.work.clear()
        self.counter.rows = 0

    @cached_property
    def table(self) -> TableProblem | None:
        return self.game.tabulate()

    @property
    def rows_per_evaluation(self) -> int:
        return len(self.game.draws)

    @cached_property
    def key(self) -> str:
        """Tells games apart by their rows and by some values, whatever model is behind them."""
        game, shares = self.game, np.linspace(0, 1, _PROBES)[:, None]
        probes = np.random.default_rng(0).random((_PROBES, game.n_players)) < shares
        values = game(np.vstack([probes, ~probes]))
        span = np.ptp(values) or 1
        shape = np.rint((values - values.min()) / span * 1e7)  # the last digits vary with batching
        rows = [self.table.rows.data, self.table.table.background.data] if self.table else []
        return joblib.hash((shape, np.array([values.min(), span], np.float32), game.active, rows))

    @cached_property
    def numeric(self) -> Numeric:
        """Categories and texts become codes. A game without a table is ones against zeros."""
        game, games = self.game, self.table
        if games is None:
            ones = np.ones(game.n_players)
            return Numeric(lambda cells: game(cells > 0.5)[:, 0], ones, 0 * ones[None])
        if game.n_players > _MOST_COLUMNS:
            raise ValueError(f"it needs dense rows, so it gets at most {_MOST_COLUMNS:,} columns")
        cells, decode = _encode(games.rows, games.table.background.take(game.draws))
        table = games.shared.prepare().table
        return Numeric(lambda numbers: table.predict(decode(numbers)), cells[0], cells[1:])


def function_game(value: Callable[[Masks], Any], n_players: int) -> ModelGame:
    """Building a game checks its model, so that is no method's cost."""
    return core.Problem([Example.of_function(Model(value), range(n_players))])[0]


def table_games(table: Table, rows: Any) -> list[ModelGame]:
    return TableProblem(SharedTable(table, rows))[:]


def _encode(row: Rows, background: Rows) -> tuple[Floats, Callable[[Floats], Rows]]:
    """Both as numbers, and the way from any numbers back to rows that the model takes."""
    if isinstance(row.data, np.ndarray) and row.data.ndim == 2 and row.data.dtype == float:
        return np.vstack([row.data, background.data]), as_rows
    frame = pd.concat([row.to_frame(), background.to_frame()], ignore_index=True)
    cells, decoders = zip(*(_encode_column(column) for _, column in frame.items()), strict=True)

    def decode(numbers: Floats) -> Rows:
        columns = {at: decoder(numbers[:, at]) for at, decoder in enumerate(decoders)}
        return as_rows(row.from_frame(pd.DataFrame(columns).set_axis(frame.columns, axis=1)))

    return np.column_stack(cells), decode


def _encode_column(column: pd.Series) -> tuple[Floats, Callable[[Floats], pd.Series]]:
    """Floats stay. Any other column takes only the cells that it has, the nearest each time."""
    if is_float_dtype(column) and column.notna().all():
        return column.to_numpy(float), lambda numbers: pd.Series(numbers, dtype=column.dtype)
    if is_integer_dtype(column) and column.notna().all() and column.abs().max() < 2**53:
        cells = column.to_numpy(float)
    else:
        sort = is_float_dtype(column)
        cells = pd.factorize(comparable(column), sort=sort, use_na_sentinel=False)[0].astype(float)
    levels, firsts = np.unique(cells, return_index=True)
    between = (levels[1:] + levels[:-1]) / 2
    kept = column.iloc[firsts]
    return cells, lambda numbers: kept.iloc[between.searchsorted(numbers)].reset_index(drop=True)
