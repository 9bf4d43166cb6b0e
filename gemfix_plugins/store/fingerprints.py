"""Digests of data and settings that stay the same in another process, and in another release.

They name the store's sections, so a change here is a change of its format.
"""

import json
from collections.abc import Mapping
from dataclasses import is_dataclass
from hashlib import sha256
from typing import Any

import joblib
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

_LARGEST_WHOLE = 2**53  # that a float holds exactly


def fingerprint(value: Any) -> str:
    return sha256(json.dumps(_contents(value)).encode()).hexdigest()[:32]


def _contents(value: Any) -> Any:
    """As JSON takes it. A pickle would also reflect an object's history."""
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "detach"):  # a tensor
        tensor = value.detach().cpu()
        exact = tensor.double() if tensor.is_floating_point() else tensor
        return [str(tensor.dtype), _contents(exact.numpy())]
    if sparse.issparse(value):
        table = value.tocsr().sorted_indices()
        places = (table.indices.astype(np.int64), table.indptr.astype(np.int64))
        return _contents([table.shape, table.data, *places])
    if isinstance(value, pd.Series):
        if value.dtype == object and infer_dtype(value) != "string":
            return _contents(value.to_numpy())
        if value.dtype.kind in "iuf":
            gaps = {"dtype": float, "na_value": np.nan} if value.hasnans else {}
            return _contents(value.to_numpy(**gaps))
        hashes = pd.util.hash_pandas_object(value, index=False)
        return [str(value.dtype), _contents(hashes.to_numpy())]
    if isinstance(value, pd.DataFrame):
        return [[repr(name), _contents(column)] for name, column in value.items()]
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OU":  # a text's dtype depends on the longest beside it
            return [str(value.shape), _contents(value.ravel().tolist())]
        # Whole numbers stay the same ones when a fraction or a gap joins their column.
        if value.dtype.kind in "iu" and np.abs(value, dtype=float).max(initial=0) < _LARGEST_WHOLE:
            value = value.astype(float)
        return [value.dtype.str, value.shape, sha256(value.tobytes()).hexdigest()]
    if isinstance(value, Mapping):
        return [[repr(key), _contents(entry)] for key, entry in value.items()]
    if isinstance(value, list | tuple | range | pd.Index):
        return [_contents(entry) for entry in value]
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return value.item()
    if hasattr(value, "to_pandas"):  # of polars or Arrow, whose own conversion needs both
        return _contents([list(getattr(value, "column_names", ())), np.asarray(value)])
    if callable(value):  # a model's or a masker's shows in the answers that are kept
        return "a function"
    if is_dataclass(value) or hasattr(value, "impute"):
        return [type(value).__name__, _contents(vars(value))]
    return joblib.hash(value, hash_name="sha1")
