"""Let a sample stand for a large background."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from gemfix_plugins.arrays import Floats, Indices

if TYPE_CHECKING:
    from gemfix_plugins.games.table import Table


@dataclass(frozen=True, eq=False)
class Sample:
    SIZE: ClassVar[int] = 100

    rows: Indices
    offsets: Floats | None = None


def summarise(table: Table) -> Sample:
    count = len(table.background)
    predictions = table.predictions.reshape(count, -1)
    if not table.sampled:
        return Sample(np.arange(count))
    rows = np.random.default_rng(0).choice(count, Sample.SIZE, replace=False)
    gap = table.link(predictions.mean(0)) - table.link(predictions[rows].mean(0))
    return Sample(rows, np.tile(gap / len(table.names), (len(table.names), 1)))
