"""Open saved files."""

from pathlib import Path
from typing import Any

from gemfix_plugins.files import Location
from gemfix_plugins.registry import refit
from gemfix_plugins.results import Result, Results, archive
from gemfix_plugins.results.storage import result_fields
from gemfix_plugins.store.reading import read_checkpoint


def load(path: Location) -> Any:
    """The `Result`, `Results` or fitted `GBEx` that ``save`` wrote. No model is needed.

    For a checkpoint folder, of any release from 0.3.0 on, it gives a list with the
    `~gemfix_plugins.store.reading.StoredEvaluations` of each game. The folder stays as it is.

    Raises
    ------
    FileFormatError
        A ``ValueError``: the file is damaged, of another kind, or from a newer release.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from gemfix_plugins import GemFix
    >>> with TemporaryDirectory() as folder:
    ...     GemFix().explain_game(lambda z: z.all(1), 2).save(f"{folder}/both.gemfix")
    ...     load(f"{folder}/both.gemfix").interactions
    {(0, 1): 1}
    """
    if (folder := Path(path).expanduser()).is_dir():
        return read_checkpoint(folder)
    kind, state = archive.read(path)
    with archive.reporting_damage(path):
        if kind == "gbex":
            from gemfix_plugins.gbex.estimator import restore

            return restore(state)
        if kind == "results":
            return Results([Result(**result_fields(row), refit=refit) for row in state["rows"]])
        if kind == "result":
            return Result(**result_fields(state), refit=refit)
        raise ValueError(f"it holds a {kind!r}")
