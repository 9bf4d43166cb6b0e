import pickle

import numpy as np
import pytest
import shap
from numpy.testing import assert_allclose, assert_equal

import gemfix_plugins as gf
from gemfix_plugins import backend
from watched import smooth, table

ROWS = table(70, 2)


@pytest.mark.parametrize("count", [1, 60, 1500])
def test_a_long_run_gives_the_same_results_from_its_file(monkeypatch, tmp_path, count):
    def explain():
        def model(x):
            return np.c_[smooth(x), x[:, 0] * x[:, 1]]

        return shap.Explainer(model, table(count, 1), algorithm=gf.GemFix(budget=40))(
            ROWS, silent=True
        )

    kept = explain()
    monkeypatch.setattr(backend, "MOST_ROWS_IN_MEMORY", 10)
    spooled = explain()
    assert_equal(spooled.values, kept.values)
    assert spooled.result.to_frame("std").equals(kept.result.to_frame("std"))
    spooled.result[60:].save(tmp_path / "some")
    copies = spooled.result, pickle.loads(pickle.dumps(spooled.result)), gf.load(tmp_path / "some")
    for results in copies:
        assert_allclose(results[-1].pairwise, kept.result[69].pairwise, atol=1e-5)
        assert dict(results.output(1)[-1].interactions) == dict(
            kept.result[69].output(1).interactions
        )
