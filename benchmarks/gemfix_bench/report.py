"""What a benchmark found, as text, as one self-contained page, and as JSON and CSV."""

import html
import os
import textwrap
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from gemfix_bench import charts, formats
from gemfix_bench.charts import Curves
from gemfix_plugins.files import replacing

__all__ = ["OK", "Curves", "Report", "Section"]

OK = "ok"
GAPS = "What failed or did not run"


@dataclass(frozen=True, eq=False)
class Section:
    """A table or a chart with a note above it. `shaded` colours cells by sign and size."""

    content: pd.DataFrame | Curves | Figure
    note: str = ""
    shaded: bool = False


Sections = dict[str, Section | pd.DataFrame | Curves | Figure]


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Print it, `save` it, or show it in a notebook.

    Attributes
    ----------
    verdict, method
        A few plain sentences; and what was measured, and how.
    runs
        A row per run, those that failed included.
    setting
        Versions, seeds and hardware.
    """

    title: str
    verdict: Sequence[str]
    method: str
    sections: Mapping[str, Section | pd.DataFrame | Curves | Figure]
    runs: pd.DataFrame = field(default_factory=lambda: pd.DataFrame({"part": [], "status": []}))
    setting: Mapping[str, str] = field(default_factory=dict)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        contents = {title: section.content for title, section in self._sections.items()}
        return {title: each for title, each in contents.items() if isinstance(each, pd.DataFrame)}

    def save(self, path: str | os.PathLike[str]) -> list[Path]:
        """Write the page with its JSON and CSV beside it, or the one that the suffix names.

        The files get one time stamp, and one beside the page is replaced only while it has the
        page's. Returns the paths.
        """
        path = Path(path)
        formats.require_suffix(path)
        exports = {".json": self.to_json(), ".csv": self.to_csv()}
        files = {path: exports.get(path.suffix.lower()) or self.to_html()}
        if path.suffix.lower() not in exports:
            for suffix, text in exports.items():
                if _stamp(beside := path.with_suffix(suffix)) in (None, _stamp(path)):
                    files[beside] = text
                else:
                    warnings.warn(
                        f"Kept {beside}, which was not saved with this page.", stacklevel=2
                    )
        path.parent.mkdir(parents=True, exist_ok=True)
        now = time.time_ns()
        for file, text in files.items():
            with replacing(file) as saved:
                saved.write(text.encode(errors="replace"))
            os.utime(file, ns=(now, now))
        return list(files)

    def to_html(self) -> str:
        loader = jinja2.PackageLoader("gemfix_bench")
        page = jinja2.Environment(loader=loader, autoescape=True).get_template("report.html")
        return page.render(
            report=self,
            sections=self._sections,
            gaps=self._gaps,
            strokes={},
            charts=charts,
            formats=formats,
            is_a=lambda content, kind: type(content).__name__ == kind,
        )

    def to_json(self) -> str:
        """Everything: the verdict, the setting, each table, and each run with its values."""
        words = {"title": self.title, "verdict": list(self.verdict), "method": self.method}
        return formats.as_json(words | {"setting": dict(self.setting)}, self.tables, self.runs)

    def to_csv(self) -> str:
        """A row per run. Text that a spreadsheet would take for a formula gains an apostrophe."""
        return formats.as_csv(self.runs)

    def __repr__(self) -> str:
        words = [textwrap.fill(text, 100) for text in [*self.verdict, self._gaps] if text]
        tables = [f"{title}\n{formats.as_text(table)}" for title, table in self.tables.items()]
        return "\n\n".join([self.title, *tables, textwrap.fill(self.method, 100), *words])

    def _repr_html_(self) -> str:
        """In a frame, so that the page's style and the notebook's stay apart."""
        page = html.escape(self.to_html())
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:80vh;border:0"></iframe>'

    @property
    def _sections(self) -> dict[str, Section]:
        listed = {} if self._unfinished.empty else {GAPS: self._unfinished}
        return {
            title: each if isinstance(each, Section) else Section(each)
            for title, each in {**self.sections, **listed}.items()
        }

    @property
    def _unfinished(self) -> pd.DataFrame:
        runs = self.runs[self.runs["status"] != OK]
        labels = runs.reindex(columns=["method", "family", "part"]).astype(object)
        what = labels.bfill(axis=1)["method"].rename("what")
        return runs.groupby([what, "status"], sort=False).size().to_frame("count")

    @property
    def _gaps(self) -> str:
        """The methods whose absence could change the verdict."""
        names, reasons = (self._unfinished.index.get_level_values(level) for level in range(2))
        return " ".join(
            f"{kind.capitalize()}: {'; '.join(map(str, found))}."
            for kind in ("failed", "overspent", "not installed", "no data")
            if len(found := names[reasons.astype(str).str.startswith(kind)].unique())
        )


def _stamp(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None
