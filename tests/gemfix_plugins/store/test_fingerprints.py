import copy
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse

from gemfix_plugins.store import fingerprint

FRAME = pd.DataFrame(
    {
        "number": [1.0, np.nan],
        "text": ["a", None],
        "category": pd.Categorical(["x", "y"]),
        "nullable": pd.array([1, None]),
        "date": pd.to_datetime(["2020-01-01", None], utc=True),
        "lists": [[1], [1, 2]],
    }
)
EYE = np.eye(2)
DISTINCT = [
    *(FRAME, FRAME[::-1], FRAME.rename(columns=str.upper), FRAME.assign(lists=[[1], [1, 3]])),
    *(EYE, EYE.ravel(), EYE.astype(np.float32), EYE.astype(object), EYE + 1e-15),
    *(sparse.csr_array(EYE), sparse.csr_array(EYE[::-1]), sparse.csr_array(2 * EYE)),
    *(["ab", "c"], ["a", "bc"], {"a": [0]}, {"b": [0]}, 1, "1", None, len),
]


def test_different_data_differ():
    assert not [pair for pair in combinations(DISTINCT, 2) if len({*map(fingerprint, pair)}) < 2]


def test_the_same_data_agree_however_they_were_made():
    for value in DISTINCT:
        copies = (value, copy.deepcopy(value), pickle.loads(pickle.dumps(value)))
        assert len({*map(fingerprint, copies)}) == 1
    by_column = pd.concat([FRAME[[name]] for name in FRAME], axis=1).set_axis([5, 6])
    assert fingerprint(by_column) == fingerprint(FRAME)
    assert fingerprint(np.asfortranarray(np.tri(3))) == fingerprint(np.tri(3))
    assert fingerprint(sparse.coo_matrix(EYE)) == fingerprint(sparse.csr_array(EYE))
    assert fingerprint(np.int64(3)) == fingerprint(3)
