"""Digests of data and settings that stay the same in another process.

joblib's hash reads pickles, which for frames, tensors and objects also reflect their history.
"""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse

from gemfix_plugins.games import Imputer
from gemfix_plugins.tabular.cells import comparable
from gemfix_plugins.tabular.rows import with_names


def fingerprint(value: Any) -> str:
    return joblib.hash(_contents(value), hash_name="sha1")


def _contents(value: Any) -> Any:
    if hasattr(value, "detach"):  # a tensor
        tensor = value.detach().cpu()
        exact = tensor.double() if tensor.is_floating_point() else tensor
        return [str(tensor.dtype), _contents(exact.numpy())]
    if sparse.issparse(value):
        table = value.tocsr().sorted_indices()
        places = (table.indices.astype(np.int64), table.indptr.astype(np.int64))
        return _contents([table.shape, table.data, *places])
    if isinstance(value, pd.Series):
        hashes = pd.util.hash_pandas_object(comparable(value), index=False)
        return [str(value.dtype), _contents(hashes.to_numpy())]
    if isinstance(value, pd.DataFrame) or hasattr(value, "to_pandas"):
        return [[repr(name), _contents(column)] for name, column in with_names(value).items()]
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OU":  # a text's dtype depends on the longest beside it
            return [str(value.shape), _contents(value.ravel().tolist())]
        return joblib.hash(np.ascontiguousarray(value), hash_name="sha1")
    if isinstance(value, Mapping):
        return [[repr(key), _contents(entry)] for key, entry in value.items()]
    if isinstance(value, list | tuple | range | pd.Index):
        return [_contents(entry) for entry in value]
    if isinstance(value, np.generic):
        return value.item()
    if callable(value):  # a model's or a masker's shows in the answers that each file keeps
        return "a function"
    if is_dataclass(value) or isinstance(value, Imputer):
        return [type(value).__name__, _contents(vars(value))]
    return value
