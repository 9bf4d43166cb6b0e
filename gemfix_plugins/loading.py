"""Open saved files."""

from typing import Any

from gemfix_plugins.files import Location
from gemfix_plugins.results import Result, Results, archive
from gemfix_plugins.results.storage import result_fields


def load(path: Location) -> Any:
    """The `Result`, `Results` or fitted `GBEx` that ``save`` wrote. No model is needed.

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
    kind, state = archive.read(path)
    with archive.reporting_damage(path):
        if kind == "gbex":
            from gemfix_plugins.gbex.estimator import restore

            return restore(state)
        if kind == "results":
            return Results([Result(**result_fields(row)) for row in state["rows"]])
        if kind == "result":
            return Result(**result_fields(state))
        raise ValueError(f"it holds a {kind!r}")
