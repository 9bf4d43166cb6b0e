"""The designs that earlier runs of a game paid for, from which a larger budget goes on."""

from typing import Any

import numpy as np

from gemfix_plugins.arrays import Masks
from gemfix_plugins.store.database import Record
from gemfix_plugins.store.keys import keys_of, read_keys
from gemfix_plugins.store.section import Section


class History:
    """As a run with this `effort` first found it. So a repeated run makes the same choices.

    Attributes
    ----------
    checked_rows
        The model rows that it then took to check what the earlier runs had kept.
    """

    def __init__(self, section: Section, effort: str) -> None:
        self._section, records = section, section.records
        runs = {
            r.note["effort"]: at for at, r in reversed(list(enumerate(records))) if r.kind == "run"
        }
        self._earlier = records[: runs.get(effort)]
        if effort in runs:
            self.checked_rows: int = records[runs[effort]].note["checked_rows"]
        else:
            self.checked_rows = section.store.checked.get(section.name, 0) if runs else 0
            section.write(run_record(effort, self.checked_rows))

    def coalitions(self, active: Masks) -> Masks | None:
        """Those of the `active` players, in the order in which they were asked for."""
        note = _listed(active)
        keys = [r.keys for r in self._earlier if r.kind == "design" and r.note == note]
        return read_keys(np.vstack(keys), len(note)).coalitions if keys else None

    def plans(self, layout: Any) -> list[Any]:
        """Designs that are no list of coalitions, for strata with this `layout`."""
        return [r.note[1] for r in self._earlier if r.kind == "plan" and r.note[0] == layout]

    def add_coalitions(self, coalitions: Masks, active: Masks) -> None:
        self._section.write(design_record(coalitions, active))

    def add_plan(self, layout: Any, plan: Any) -> None:
        self._section.write(Record("plan", [layout, plan]))


def run_record(effort: str, checked_rows: int = 0) -> Record:
    return Record("run", {"effort": effort, "checked_rows": checked_rows})


def design_record(coalitions: Masks, active: Masks) -> Record:
    return Record("design", _listed(active), keys_of(np.packbits(~coalitions[:, active], axis=1)))


def _listed(active: Masks) -> list[int]:
    return np.flatnonzero(active).tolist()
