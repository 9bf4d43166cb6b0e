"""A folder with a file for each finished piece of work, and a journal for each row."""

from collections import Counter
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gemfix_plugins.arrays import Floats
from gemfix_plugins.files import Location, delete_drafts, open_folder
from gemfix_plugins.games.agreement import answers_as_before
from gemfix_plugins.games.journal import damaged
from gemfix_plugins.results import archive
from gemfix_plugins.tabular.fingerprints import fingerprint

_KIND = "checkpoint"
_EFFORT = ("budget", "tolerance", "confirm")


class CheckpointError(ValueError):
    """A checkpoint folder belongs to another run."""


class Checkpoint:
    """Opens or creates `folder` for runs of `backend` on the data and options in `identity`.

    A model is known by its answers, since its pickle changes from one process to the next and a
    mended model is still the same one. The files keep the answers that their work rests on.

    Parameters
    ----------
    rows
        What may differ from call to call: the examples, and any arguments that go with each.

    Attributes
    ----------
    effort
        A digest of the budget and its like, which may differ too.
    """

    def __init__(
        self, folder: Location, backend: Any, identity: Mapping[str, Any], rows: Any = None
    ) -> None:
        self.folder, self._rows = open_folder(folder), rows
        facts = {**_settings(backend), **identity, "release": version(archive.FORMAT)}
        self.effort = fingerprint([facts.pop(name, None) for name in _EFFORT])
        self._identity = {name: fingerprint(value) for name, value in facts.items()}
        # Hidden files are not ours: macOS puts a "._" twin beside each file on some disks.
        if first := next(self.folder.glob(f"[!.]*.{_KIND}"), None):
            self._load(first)
        delete_drafts(self.folder)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_rows": None}  # workers get their rows' names

    def row_names(self, count: int) -> list[str]:
        """A name for each of the call's rows, by its contents. Copies of a row are numbered."""
        shared, copies, names = fingerprint(self._identity), Counter[str](), []
        for position in range(count):
            contents = fingerprint([shared, _own_part(self._rows, position, count)])[:24]
            names.append(f"row-{contents}-{copies[contents]}")
            copies[contents] += 1
        return names

    def for_these_rows(self, name: str) -> str:
        """A name for work on all of the call's rows together."""
        return f"{name}-{fingerprint(self._rows)[:24]}"

    def read(self, name: str) -> Any:
        """The piece that an earlier run finished, or ``None``."""
        path = self.folder / f"{name}.{_KIND}"
        return self._load(path) if path.exists() else None

    def write(self, name: str, piece: Any) -> None:
        state = {"identity": self._identity, "piece": piece}
        archive.write(self.folder / f"{name}.{_KIND}", _KIND, state, typed=True)

    def remember(self, name: str, ask: Callable[[], Floats], fresh: Floats) -> Floats:
        """The first run's answers, which the `fresh` ones must match. `ask` repeats those."""
        if (saved := self.read(name)) is None:
            self.write(name, saved := fresh)
        if not answers_as_before(saved, fresh, ask):
            raise self.refusal("the model's answers")
        return saved

    def refusal(self, difference: str) -> CheckpointError:
        return CheckpointError(
            f"The checkpoint {str(self.folder)!r} is from another run, which differs in: "
            f"{difference}. Pass a new folder, or delete that one to start again."
        )

    def _load(self, path: Path) -> Any:
        try:
            _, state = archive.read(path, typed=True)
            with archive.reporting_damage(path):
                theirs, ours = state["identity"].items(), self._identity.items()
                if not (differing := sorted({name for name, _ in theirs ^ ours})):
                    return state["piece"]
        except archive.FileFormatError as error:
            raise damaged(path) from error
        raise self.refusal(", ".join(differing))


def _settings(backend: Any) -> dict[str, Any]:
    """Its attributes, less the private ones, the fitted ones and the progress bar."""
    public = {name: value for name, value in vars(backend).items() if name.strip("_") == name}
    return public | {"algorithm": type(backend).__name__, "progress": None}


def _own_part(given: Any, position: int, count: int) -> Any:
    """One row's part of whatever has an entry for each row. The rest belongs to all of them."""
    if isinstance(given, tuple):
        return [_own_part(part, position, count) for part in given]
    shape = (len(given),) if isinstance(given, list) else getattr(given, "shape", ())
    if tuple(shape[:1]) != (count,):
        return given
    return getattr(given, "iloc", given)[position : position + 1]
