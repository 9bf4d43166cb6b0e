"""A checkpoint for lime, which explains one instance per call."""

from pathlib import Path
from typing import Any

from gemfix_lime.instance import Instance
from gemfix_plugins.files import Location, open_folder
from gemfix_plugins.games import Game
from gemfix_plugins.games.journal import Journal
from gemfix_plugins.tabular.fingerprints import fingerprint

_MOST_GROWTH = 4  # of num_samples, past which twice the background gains more than reuse saves


def own_folder(checkpoint: Location, instance: Instance, labels: list[int]) -> Path:
    """A folder for each instance lets calls on several workers share the checkpoint."""
    contents = [instance.untouched, instance.names, instance.players, labels]
    return open_folder(Path(checkpoint, f"instance-{fingerprint(contents)[:24]}"))


def samples_for_background(folder: Path, num_samples: int) -> int:
    """The `num_samples` that a table's background is chosen for: an earlier call's, if it will do.

    Another background would make every earlier evaluation useless.
    """
    journal = Journal(folder / "backgrounds.journal")
    for entry in journal.entries:
        if entry.note <= num_samples <= _MOST_GROWTH * entry.note:
            return entry.note
    journal.append("num_samples", note=int(num_samples))
    return num_samples


def background_of(game: Game) -> Any:
    """A table's rows. What stands in for a word or a segment shows in the model's answers."""
    rows = getattr(getattr(game, "imputer", None), "rows", None)
    return getattr(rows, "data", None)
