"""A folder with a file for each finished piece of one run."""

from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.files import Location, delete_drafts
from gemfix_plugins.games.agreement import agree
from gemfix_plugins.results import archive
from gemfix_plugins.runs.fingerprints import fingerprint

Question = Callable[[], Floats]
"""Asks the model about the same inputs every time, and gives a row of outputs for each."""
Probe = Callable[[], Sequence[Question]]
"""The questions whose answers one piece of work rests on."""

_KIND = "checkpoint"
_REPEATS = 8
_UNCHANGED = 1e-5  # as a share of an output's range


class CheckpointError(ValueError):
    """A checkpoint folder belongs to another run."""


class Checkpoint:
    """Opens or creates `folder` for a run of `backend` on the data and options in `identity`.

    A model is known by its answers, since its pickle changes from one process to the next and a
    mended model is still the same one. The files keep the answers that their work rests on.
    """

    def __init__(self, folder: Location, backend: Any, identity: Mapping[str, Any]) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        facts = {**_settings(backend), **identity, "release": version(archive.FORMAT)}
        self._identity = {name: fingerprint(value) for name, value in facts.items()}
        # Hidden files are not ours: macOS puts a "._" twin beside each file on some disks.
        self._found = dict(map(self._load, sorted(self.folder.glob(f"[!.]*.{_KIND}"))))
        delete_drafts(self.folder)

    def read(self, name: str, probe: Probe | None = None) -> Any:
        """The piece that an earlier run finished, or ``None``."""
        answers, piece = self._found.get(name, ([], None))
        if piece is not None and probe:
            questions = probe()
            if len(questions) != len(answers):
                raise self._refusal("the model's answers")
            for saved, ask in zip(answers, questions, strict=True):
                self._require_same(saved, ask(), ask)
        return piece

    def write(self, name: str, piece: Any, probe: Probe | None = None) -> None:
        answers = [ask() for ask in probe()] if probe else []
        state = {"name": name, "identity": self._identity, "answers": answers, "piece": piece}
        archive.write(self.folder / f"{name}.{_KIND}", _KIND, state, typed=True)

    def remember(self, name: str, ask: Question, fresh: Floats | None = None) -> Floats:
        """The first run's answers, which the model must still give. `fresh` saves asking."""
        fresh = ask() if fresh is None else fresh
        if (saved := self.read(name)) is None:
            self.write(name, saved := fresh)
        self._require_same(saved, fresh, ask)
        return saved

    def _require_same(self, saved: Floats, fresh: Floats, ask: Question) -> None:
        if not answers_as_before(saved, fresh, ask):
            raise self._refusal("the model's answers")

    def _load(self, path: Path) -> tuple[str, tuple[list[Floats], Any]]:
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


def answers_as_before(saved: Floats, fresh: Floats, ask: Question) -> bool:
    """Whether the model answers as it did, up to another machine's rounding and its own noise."""
    if agree(saved, fresh, share=_UNCHANGED):
        return True
    noise = np.std([ask() for _ in range(_REPEATS)], axis=0).max(0)
    return agree(saved, fresh, noise=noise, share=_UNCHANGED)
