"""A folder with a file for each finished piece of one run."""

from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.files import Location, delete_drafts
from gemfix_plugins.results import archive
from gemfix_plugins.runs.fingerprints import fingerprint

Answers = Callable[[], Floats]
"""Asks the model the same few questions every time."""

_KIND = "checkpoint"
_REPEATS = 8
_STANDARD_DEVIATIONS = 8


class CheckpointError(ValueError):
    """A checkpoint folder belongs to another run."""


class Checkpoint:
    """Opens or creates `folder` for a run of `backend` on the data and options in `identity`.

    A model is known by its answers, since its pickle changes from one process to the next and a
    mended model is still the same one. Every file keeps some answers.
    """

    def __init__(self, folder: Location, backend: Any, identity: Mapping[str, Any]) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        facts = {**_settings(backend), **identity, "release": version(archive.FORMAT)}
        self._identity = {name: fingerprint(value) for name, value in facts.items()}
        # Hidden files are not ours: macOS puts a "._" twin beside each file on some disks.
        self._found = dict(map(self._load, sorted(self.folder.glob(f"[!.]*.{_KIND}"))))
        delete_drafts(self.folder)

    def read(self, name: str, probe: Answers) -> Any:
        """The piece that an earlier run finished, or ``None``."""
        answers, piece = self._found.get(name, (None, None))
        if answers is not None and not _agree(answers, probe):
            raise self._refusal("the model's answers")
        return piece

    def write(self, name: str, piece: Any, probe: Answers) -> None:
        state = {"name": name, "identity": self._identity, "answers": probe(), "piece": piece}
        archive.write(self.folder / f"{name}.{_KIND}", _KIND, state, typed=True)

    def _load(self, path: Path) -> tuple[str, tuple[Floats, Any]]:
        try:
            _, state = archive.read(path, typed=True)
            with archive.reporting_damage(path):
                theirs, ours = state["identity"].items(), self._identity.items()
                if not (differing := sorted({name for name, _ in theirs ^ ours})):
                    return state["name"], (state["answers"], state["piece"])
        except archive.FileFormatError as error:
            raise archive.FileFormatError(
                f"The checkpoint file {str(path)!r} is damaged. Delete it, and its part of the "
                "run is done again."
            ) from error
        raise self._refusal(", ".join(differing))

    def _refusal(self, difference: str) -> CheckpointError:
        return CheckpointError(
            f"The checkpoint {str(self.folder)!r} is from another run, which differs in: "
            f"{difference}. Pass a new folder, or delete that one to start again."
        )


def _settings(backend: Any) -> dict[str, Any]:
    """Its attributes, less the private ones, the fitted ones and the progress bar."""
    public = {name: value for name, value in vars(backend).items() if name.strip("_") == name}
    return public | {"algorithm": type(backend).__name__, "progress": None}


def _agree(saved: Floats, probe: Answers) -> bool:
    """Whether the model answers as it did, up to another machine's rounding and its own noise."""
    fresh = probe()
    if fresh.shape != saved.shape:
        return False
    size, gap = np.abs(saved).max(), np.abs(fresh - saved).max()
    if gap <= min(1e-6 * size, 1e-3 * np.ptp(saved)) + 1e-12 * size:
        return True
    noise = np.std([probe() for _ in range(_REPEATS)], axis=0).max()
    return bool(gap <= _STANDARD_DEVIATIONS * noise)
