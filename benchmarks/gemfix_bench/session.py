"""One run of a suite: its options, its progress, and the results that it keeps."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, TypeVar

import pandas as pd

from gemfix_bench.report import OK, Report
from gemfix_bench.units import BASICS, Record, Unit, machine, missing, versions
from gemfix_plugins.files import replacing
from gemfix_plugins.progress import progress_bar

Size = Literal["quick", "default", "full"]
T = TypeVar("T")


class Refused(Exception):
    """A unit has no result, for the reason given. Unlike a failure, this is stored."""


@dataclass
class Session:
    """What a suite is given.

    Attributes
    ----------
    data
        The folder of data sets, or ``None`` to download them.
    store
        The folder for finished units, or ``None`` to keep none.
    fresh
        Whether to run units again that the store has.
    extra
        The slow methods that were asked for by name.
    """

    data: Path | None = None
    size: Size = "default"
    store: Path | None = None
    fresh: bool = False
    extra: Sequence[str] = ()
    progress: bool = False
    _frames: list[pd.DataFrame] = field(default_factory=list, init=False)
    _needs: set[str] = field(default_factory=set, init=False)
    _reused: int = field(default=0, init=False)

    def pick(self, *, quick: T, default: T, full: T) -> T:
        """The setting for this run's size."""
        return {"quick": quick, "default": default, "full": full}[self.size]

    def run(self, title: str, units: Iterable[Unit]) -> pd.DataFrame:
        """A row per record, with its unit's labels and a ``status``.

        A unit that fails or lacks a package has one row, whose status says why. The report lists
        those, and its CSV and JSON hold every row, with any columns added to the frame later.
        """
        pending = list(units)
        rows = [
            {"part": title, **unit.labels, "status": OK, **record}
            for unit in progress_bar(pending, len(pending), title, show=self.progress)
            for record in self._records(unit)
        ]
        self._frames.append(pd.DataFrame(rows))
        return self._frames[-1]

    def skip(self, title: str, labels: Record, why: str) -> None:
        """Have the report list something that was not run."""
        self._frames.append(pd.DataFrame([{"part": title, **labels, "status": why}]))

    def finish(self, report: Report) -> Report:
        """`report` with every run, and what it takes to repeat them."""
        runs = pd.concat([pd.DataFrame({"part": [], "status": []}), *self._frames])
        seeds = sorted(set(runs["seed"].dropna().astype(int))) if "seed" in runs else []
        setting = {
            "date": f"{datetime.now(UTC):%Y-%m-%d}",
            "size": self.size,
            "seeds": f"{len(seeds)}, from {seeds[0]} to {seeds[-1]}" if seeds[1:] else "fixed",
            "units taken from an earlier run": str(self._reused),
            **machine(),
            "threads": "1",
            "gemfix-plugins": version("gemfix-plugins"),
            **versions([*BASICS, *self._needs]),
        }
        return replace(report, runs=runs.reset_index(drop=True), setting=setting)

    def _records(self, unit: Unit) -> list[Record]:
        self._needs.update(unit.needs)
        if absent := missing(unit.needs):
            return [{"status": f"not installed: needs {', '.join(absent)}"}]
        file = self.store and self.store / f"{unit.key}.json"
        if file and not self.fresh:
            with suppress(FileNotFoundError, ValueError):  # a damaged file counts as none
                records = json.loads(file.read_bytes())
                self._reused += 1
                return records
        try:
            found = unit.work()
        except Refused as reason:
            found = {"status": str(reason)}
        except Exception as error:
            return [{"status": f"failed: {type(error).__name__}: {error}"}]
        text = json.dumps(found if isinstance(found, list) else [found], default=_plain)
        if file:
            file.parent.mkdir(parents=True, exist_ok=True)
            with replacing(file) as stored:
                stored.write(text.encode())
        return json.loads(text)


def _plain(numbers: Any) -> Any:
    return numbers.tolist()
