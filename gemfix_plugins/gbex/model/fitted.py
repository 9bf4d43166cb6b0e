"""A fitted surrogate of every output. It holds neither the model nor the table's rows."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.gbex.features.cells import show
from gemfix_plugins.gbex.features.columns import Column, Ordered
from gemfix_plugins.gbex.model.link import to_probabilities
from gemfix_plugins.gbex.model.surrogate import Surrogate
from gemfix_plugins.results import Context, Name
from gemfix_plugins.results.context import distinct_names
from gemfix_plugins.tabular.alignment import match_columns
from gemfix_plugins.tabular.rows import Rows


@dataclass(frozen=True, eq=False)
class Schema:
    """How to read a table. If it is `by_name`, so are the columns of any DataFrame."""

    names: tuple[Name, ...]
    by_name: bool
    columns: list[Column]

    def frame(self, rows: Rows) -> pd.DataFrame:
        frame = rows.to_frame()
        if self.by_name and rows.column_names is not None:
            named = frame.set_axis(pd.Index(distinct_names(frame.columns)), axis=1)
            return match_columns(named, pd.Index(self.names))
        if frame.shape[1] != len(self.names):
            raise ValueError(
                f"X has {frame.shape[1]} features, but GBEx is expecting {len(self.names)} "
                "features as input."
            )
        return frame

    def read(self, rows: Rows) -> Floats:
        """The cells' codes, of shape ``(columns, rows)``."""
        codes = np.empty((len(self.columns), len(rows)))
        for row, column, (_, cells) in zip(
            codes, self.columns, self.frame(rows).items(), strict=True
        ):
            row[:] = column.read(cells)
        return codes

    def locate(self, codes: Floats) -> Floats:
        positions = np.empty_like(codes)
        for at, column in enumerate(self.columns):
            positions[at] = column.locate(codes[at])
        return positions

    def unseen(self, codes: Floats) -> Masks:
        return np.array([column.unseen(codes[at]) for at, column in enumerate(self.columns)])

    def label(self, column: int, code: float) -> str:
        name = self.names[column]
        return f"{'x' * isinstance(name, int)}{name} {self.columns[column].label(code)}"

    def cell_label(self, column: int, code: float) -> str:
        """For one row. A range would suggest that its rows share an effect, as only steps do."""
        own = self.columns[column]
        if not isinstance(own, Ordered) or own.stepped or np.isnan(code):
            return self.label(column, code)
        name = self.names[column]
        return f"{'x' * isinstance(name, int)}{name} = {show(code, own.unit)}"


@dataclass(frozen=True, eq=False)
class Output:
    """One output's purified surrogate, with the mean absolute effect of each node and edge."""

    surrogate: Surrogate
    node_strengths: Floats
    edge_strengths: Floats


@dataclass(frozen=True, eq=False)
class Fitted:
    """A surrogate for each output.

    Attributes
    ----------
    rmse
        Each output's winsorised error on held-out rows, on the scale of the fit.
    masses
        For each column, the share of the table's rows at each bin.
    margin
        If the outputs are probabilities fitted as log-odds, how far exact 0 and 1 were moved.
    exclusive
        Whether those probabilities add up to one.
    cell_rows
        For each edge, as ``"first,second"`` columns: the table's rows in each pair of ranges.
    """

    schema: Schema
    outputs: list[Output]
    fidelity: Floats
    rmse: Floats
    has_output_axis: bool
    n_rows: int
    masses: list[Floats]
    context: Context
    margin: float | None
    exclusive: bool
    cell_rows: dict[str, Indices] = field(default_factory=dict)

    def shaped(self, numbers: Floats) -> Any:
        """`numbers`, less their last axis if the model returns one number per row."""
        return numbers if self.has_output_axis else numbers[..., 0]

    def scores(self, positions: Floats) -> Floats:
        """``(rows, outputs)``, on the scale of the fit."""
        return np.column_stack([output.surrogate.predict(positions) for output in self.outputs])

    def predict(self, positions: Floats) -> Floats:
        """``(rows, outputs)``, on the scale of the model."""
        scores = self.scores(positions)
        return scores if self.margin is None else to_probabilities(scores, exclusive=self.exclusive)

    def position_of(self, output: int | str) -> int:
        return self.context.choose_output(output, len(self.outputs))[0]

    def only(self, output: int) -> Self:
        position, context = self.context.choose_output(output, len(self.outputs))
        return replace(
            self,
            outputs=[self.outputs[position]],
            fidelity=self.fidelity[[position]],
            rmse=self.rmse[[position]],
            has_output_axis=False,
            exclusive=False,
            context=context,
        )

    def single(self) -> Self:
        """The one output to show: of two classes, the second."""
        if len(self.outputs) > 1 + self.exclusive:
            raise ValueError(
                f"This surrogate has {len(self.outputs)} outputs. Choose one first: g.output(1)."
            )
        return self.only(-1) if self.has_output_axis else self
