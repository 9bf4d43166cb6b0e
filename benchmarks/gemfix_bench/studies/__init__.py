"""The measurements behind the docs. ``gemfix bench NAME`` calls the `run` of the module NAME.

Each has ``run(data: Path | None, *, quick: bool) -> dict[str, DataFrame]``: titled tables, from
the data sets in the folder `data`. Without that folder it uses only what it can generate.
"""
