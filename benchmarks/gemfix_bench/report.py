"""What a benchmark found, as text, as one self-contained page, and as JSON and CSV."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure

OK = "ok"


@dataclass(frozen=True, eq=False)
class Curves:
    """A line per value of the column `by`, through the mean of `y` at each `x`.

    Attributes
    ----------
    spread
        The column, such as the seed, between whose lowest and highest mean a band is drawn.
    panels
        The column with a panel for each of its values.
    along
        The column whose values are the points, if `x` is itself measured and so averaged too.
    log
        The logarithmic axes. Their means are geometric.
    """

    frame: pd.DataFrame
    x: str
    y: str
    by: str = "method"
    spread: str | None = None
    panels: str | None = None
    along: str | None = None
    log: str = "xy"


@dataclass(frozen=True, eq=False)
class Section:
    """A table or a chart with a note above it. `shaded` colours cells by sign and size."""

    content: pd.DataFrame | Curves | Figure
    note: str = ""
    shaded: bool = False


@dataclass(frozen=True, eq=False)
class Report:
    """`verdict` is a few plain sentences, and `method` says what was measured and how."""

    title: str
    verdict: Sequence[str]
    method: str
    sections: Mapping[str, Section | pd.DataFrame | Curves | Figure]
    runs: pd.DataFrame = field(default_factory=pd.DataFrame)
    setting: Mapping[str, str] = field(default_factory=dict)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        contents = {name: getattr(s, "content", s) for name, s in self.sections.items()}
        return {name: each for name, each in contents.items() if isinstance(each, pd.DataFrame)}
