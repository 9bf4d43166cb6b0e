import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gemfix_plugins as gf
import truth


def game(z):
    return 6.0 * z[:, 0] * z[:, 2] + z[:, 1] - 2.0 * z[:, 1:4].all(1)


def test_indices_by_name_or_position():
    result = gf.GemFix().explain_game(game, 4, names=["not", "a", "bad", "a"])
    assert result.interactions == {("not", "bad"): 6, ("a [1]", "bad", "a [3]"): -2}
    assert result.interactions["bad", "not"] == result.mobius(["bad", 0]) == 6
    table = game(truth.coalitions(4))
    assert result.shapley_interaction([1, 2]) == pytest.approx(truth.interaction(table, [1, 2]))
    assert result.banzhaf_interaction([1]) == pytest.approx(
        truth.interaction(table, [1], "banzhaf")
    )
    assert result.interactions.to_frame()["order"].tolist() == [2, 3]
    with pytest.raises(KeyError, match="good"):
        result.mobius(["good"])


def test_pairwise_follows_shap():
    result = gf.GemFix().explain_game(game, 4)
    assert result.pairwise[0, 2] == result.pairwise[2, 0] == pytest.approx(3)
    np.testing.assert_allclose(result.pairwise.sum(1), truth.shapley(game, 4))


def test_several_outputs_must_be_chosen():
    result = gf.GemFix().explain_game(lambda z: np.c_[z[:, 0], game(z)], 4)
    with pytest.raises(ValueError, match=r"output\(1\)"):
        _ = result.interactions
    assert result.output(1).interactions[0, 2] == 6
    assert not result.output(0).interactions
    assert result.pairwise.shape == (4, 4, 2)


def test_values_never_change():
    result = gf.GemFix(budget=128).explain_game(game, 12)
    for copy in (result, pickle.loads(pickle.dumps(result))):
        assert dict(copy.interactions) == pytest.approx({(0, 2): 6, (1, 2, 3): -2})
    with pytest.raises(ValueError, match="read-only"):
        result.values[0] = 0


def test_values_stay_read_only_after_pickling():
    result = pickle.loads(pickle.dumps(gf.GemFix().explain_game(lambda z: z.sum(1), 2)))
    with pytest.raises(ValueError, match="read-only"):
        result.values[0] = 0


def test_numpy_positions_and_masks_select():
    rows = [gf.GemFix().explain_game(lambda z, k=k: k * z.sum(1), 2) for k in range(3)]
    results = gf.Results(rows)
    assert list(results[np.array([2, 0])]) == [rows[2], rows[0]]
    assert list(results[results.values[:, 0] > 0]) == rows[1:]
    assert rows[2].mobius(np.int64(1)) == pytest.approx(2)


def test_recorded_coalitions_may_be_sparse_but_not_missing():
    result = gf.GemFix().explain_samples(sparse.csr_array([[0], [1]]), [1, 4])
    assert result.values == pytest.approx([3])
    with pytest.raises(ValueError, match="only booleans"):
        gf.GemFix().explain_samples(pd.DataFrame({"a": [True, None]}, dtype="boolean"), [1, 4])
