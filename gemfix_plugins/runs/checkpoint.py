"""A folder that keeps the store of one run, and knows which run that is."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from gemfix_plugins.files import Location, open_folder
from gemfix_plugins.store import Database, Record, fingerprint
from gemfix_plugins.store.database import FILE_NAME
from gemfix_plugins.store.migration import has_journals

_EFFORT = ("budget", "tolerance", "confirm")
_SETTINGS = "settings"


class CheckpointError(ValueError):
    """A checkpoint folder belongs to another run."""


class Checkpoint(Database):
    """Opens or creates `folder`.

    A model is known by its answers, since its pickle changes from one process to the next and a
    mended model is still the same one.
    """

    def __init__(self, folder: Location) -> None:
        if has_journals(path := open_folder(folder)):
            raise CheckpointError(
                f"The checkpoint {str(path)!r} is from release 0.3.0. Pass a new folder. "
                "gemfix_plugins.load reads this one's evaluations, and explain_game takes it as "
                "resume=."
            )
        super().__init__(path / FILE_NAME)

    def claim(self, backend: Any, settings: Mapping[str, Any], scope: str = "") -> None:
        """Refuse a run of another back end or with other `settings`, once anything is kept.

        A setting that only one of two releases has is no difference. Each `scope` has its own.
        """
        public = {name: value for name, value in vars(backend).items() if name.strip("_") == name}
        facts = public | {"algorithm": type(backend).__name__} | dict(settings)
        ours = {name: fingerprint(facts[name]) for name in facts.keys() - {*_EFFORT, "progress"}}
        claims = self.read(_SETTINGS + scope)
        theirs = claims[-1].note if claims else {}
        differing = sorted(name for name in ours.keys() & theirs if ours[name] != theirs[name])
        if differing and self.sections("outputs"):
            raise self._refusal(", ".join(differing))
        if differing or not theirs:
            self.write([(_SETTINGS + scope, Record(_SETTINGS, ours))])

    def stale(self, difference: str) -> CheckpointError:
        return self._refusal(f"the model's answers ({difference})")

    def _refusal(self, difference: str) -> CheckpointError:
        return CheckpointError(
            f"The checkpoint {str(self.path.parent)!r} is from another run, which differs in: "
            f"{difference}. Pass a new folder, or delete that one to start again."
        )


def claimed(
    folder: Location | None, backend: Any, settings: Mapping[str, Any], scope: str = ""
) -> Checkpoint | None:
    """The checkpoint in `folder`, if one is given, for runs of `backend` with these settings."""
    if folder is None:
        return None
    (checkpoint := Checkpoint(folder)).claim(backend, settings, scope)
    return checkpoint


def effort_of(backend: Any) -> list[Any]:
    """The settings that may change from one call to the next."""
    return [getattr(backend, name, None) for name in _EFFORT]


def row_names(rows: Any, count: int) -> list[str]:
    """A name for each of `count` rows, by its contents. Copies of a row are numbered."""
    copies, names = Counter[str](), []
    for position in range(count):
        contents = fingerprint(_own_part(rows, position, count))
        names.append(f"{contents}-{copies[contents]}")
        copies[contents] += 1
    return names


def _own_part(given: Any, position: int, count: int) -> Any:
    """One row's part of whatever has an entry for each row. The rest belongs to all of them."""
    if isinstance(given, tuple):
        return [_own_part(part, position, count) for part in given]
    shape = (len(given),) if isinstance(given, list) else getattr(given, "shape", ())
    if tuple(shape[:1]) != (count,):
        return given
    return getattr(given, "iloc", given)[position : position + 1]
