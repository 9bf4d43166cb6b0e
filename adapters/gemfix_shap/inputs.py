"""Tell one example from many."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from shap import maskers

from gemfix_plugins.tabular.conditional import Conditional
from gemfix_plugins.tabular.rows import as_rows, with_names
from gemfix_plugins.tabular.weights import Background
from gemfix_shap.tables import is_table


def as_batch(masker: Any, inputs: Any) -> tuple[Any, bool]:
    """The inputs with an axis for examples, and whether it had to be added."""
    masker = masker.data if isinstance(masker, Conditional) else masker
    if isinstance(inputs, str):
        return [inputs], True
    if not (inputs.shape[0] if hasattr(inputs, "shape") else len(inputs)):
        raise ValueError("There is nothing to explain: the input is empty.")
    if is_table(masker):
        return _table_batch((masker if callable(masker) else Background.of(masker)).data, inputs)
    if isinstance(inputs, Mapping):  # a batch from a Hugging Face data set
        return as_batch(masker, inputs["text"])
    if not _is_one_array(masker, inputs):
        return inputs, False
    return as_rows(inputs).data if isinstance(inputs, pd.Series) else np.asarray(inputs)[None], True


def _table_batch(background: Any, inputs: Any) -> tuple[Any, bool]:
    inputs = with_names(inputs)
    n_axes, rows = np.ndim(inputs), as_rows(inputs).data
    single = n_axes == len(as_rows(background).row_shape)
    return rows[None] if single and n_axes > 1 else rows, single


def _is_one_array(masker: Any, inputs: Any) -> bool:
    if isinstance(masker, maskers.Image):
        return np.shape(inputs) == tuple(masker.input_shape)
    first = None if isinstance(inputs, pd.DataFrame) else next(iter(inputs))
    return isinstance(first, int | float | np.number)
