"""Give the model its rows in the kind of table that the user holds.

Cells are mixed as NumPy arrays and pandas frames. Tensors, polars frames and Arrow tables are
read as those, and made again for each call of the model.
"""

import copy
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gemfix_plugins.games import Model, as_outputs
from gemfix_plugins.games.predictors import is_a
from gemfix_plugins.tabular.polars_frames import ToPolars

Convert = Callable[[Any], Any]


def converter(*tables: Any) -> Convert | None:
    """From NumPy or pandas to the container of the first of `tables` that has a kind of its own."""
    for table in tables:
        if is_a(table, "pandas", "DataFrame") or is_a(table, "pandas", "Series"):
            return None
        if is_a(table, "polars", "DataFrame"):
            return ToPolars.like(*(own for own in tables if isinstance(own, type(table))))
        if is_a(table, "pyarrow", "Table"):
            return partial(type(table).from_pandas, preserve_index=False)
        if is_a(table, "torch", "Tensor"):
            return partial(_like_tensor, table.detach().new_empty(0))
    return None


def in_container(model: Model, convert: Convert | None, pair: Any) -> Model:
    """The model behind `convert`, unless it only works without, which the result then says.

    `pair` is two inputs to try. Given one, a model that iterates over columns might seem to work.
    """
    if convert is None:
        return model
    converted = convert(copy.deepcopy(pair))
    if _answers(model, converted) or not _answers(model, copy.deepcopy(pair)):
        return model.after(convert)
    note = f"The model fails on a {_kind(converted)}, so it got a {_kind(pair)}."
    return replace(model, known=replace(model.known, notes=(*model.known.notes, note)))


def _answers(model: Model, pair: Any) -> bool:
    try:
        as_outputs(model.function(pair), 2)
    except Exception:
        return False
    return True


def _like_tensor(like: Any, cells: Any) -> Any:
    """Floats take the precision of `like`, if it has floats. No number is cast to an integer."""
    tensor = sys.modules["torch"].from_numpy(np.require(cells, requirements=["C", "W"]))
    return tensor.to(like if like.is_floating_point() else like.device)


def _kind(table: Any) -> str:
    return f"{type(table).__module__.partition('.')[0]} {type(table).__name__}"
