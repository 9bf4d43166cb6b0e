"""An explainer in service answers one row at a time, and does its one-off work once."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose
from scipy import sparse

import gemfix_plugins as gf

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(600, 9))).add_prefix("x")
X = X.assign(age=RNG.integers(18, 80, len(X)), kind=pd.Categorical(RNG.choice([*"abc"], len(X))))
ROW = X[7:8]
ROWS = {
    "as the table's": ROW,
    "a fraction": ROW.assign(age=25.5),
    "whole again": ROW.assign(age=25),
    "whole as a float": ROW.assign(age=25.0),
    "NaN": ROW.assign(age=np.nan),
    "None": ROW.assign(age=None),
    "an integer for a float": ROW.assign(x0=1),
}
MASKERS = {
    "sampled": X,
    "whole": X[:60],
    "Independent": shap.maskers.Independent(X, 60),
    "conditional": gf.Conditional(X, sample_size=64),
}
BACK_ENDS = pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
pytestmark = pytest.mark.filterwarnings("ignore:GBEx")


class Model:
    calls = []  # noqa: RUF012  (shared with its loaded copies)

    def __init__(self, slope=0.5):
        self.slope = slope

    def __call__(self, frame):
        self.calls.append(len(frame))
        age = frame["age"].astype(float).fillna(50) / 50
        return self.slope * age + np.tanh(frame["x0"] + frame["x1"]) + (frame["kind"] == "a")


def calls_for(explainer, row):
    Model.calls.clear()
    return explainer(row, max_evals=32), list(Model.calls)


@BACK_ENDS
@pytest.mark.parametrize("masker", MASKERS)
def test_a_warm_row_takes_four_calls_whatever_its_dtypes(algorithm, masker):
    explainer = shap.Explainer(Model(), MASKERS[masker], algorithm=algorithm)
    explainer(X[:1], max_evals=32)
    for name, row in ROWS.items():
        found, calls = calls_for(explainer, row)
        # GBEx samples a large residual in rounds, and reports those apart.
        assert len(calls) <= 4 or found.result[0].confirmations, name
        assert sum(calls) < 64 * 100, name
        fresh = shap.Explainer(Model(), MASKERS[masker], algorithm=algorithm)(row, max_evals=32)
        assert_allclose(found.values, fresh.values, atol=1e-9, err_msg=name)


def test_the_setup_rows_are_the_same_warm_or_cold():
    explainer = shap.Explainer(Model(), X, algorithm="gemfix")
    (cold, calls), (warm, _) = calls_for(explainer, ROW), calls_for(explainer, ROW)
    assert warm.result[0].context == cold.result[0].context
    assert 0 <= sum(calls) - cold.result[0].context.setup_rows <= 32 * 100


@BACK_ENDS
def test_save_keeps_the_work_for_the_same_model_alone(algorithm):
    explainer = shap.Explainer(Model(), X, algorithm=algorithm)
    expected, _ = calls_for(explainer, ROW)
    explainer.save(file := io.BytesIO())

    def loaded():
        return shap.Explainer.load(io.BytesIO(file.getvalue()))

    found, calls = calls_for(loaded(), ROW)
    assert len(calls) <= 4
    assert_allclose(found.values, expected.values, atol=1e-12)

    (changed := loaded()).model.slope = 3
    fresh = shap.Explainer(Model(3), X, algorithm=algorithm)
    assert_allclose(calls_for(changed, ROW)[0].values, calls_for(fresh, ROW)[0].values, atol=1e-9)


@BACK_ENDS
@pytest.mark.parametrize("row", [ROW.assign(age=25.5), ROW.assign(x0=1)], ids=["table", "row"])
def test_a_warm_explainer_still_refuses_a_cast_that_changes_the_answer(algorithm, row):
    def printed(frame):
        return frame["age"].astype(str).str.len() + (frame["x0"].astype(str) == "1") + frame["x1"]

    explainer = shap.Explainer(printed, X, algorithm=algorithm)
    explainer(ROW, max_evals=32)
    with pytest.raises(ValueError, match="another dtype"):
        explainer(row, max_evals=32)


@BACK_ENDS
def test_a_warm_explainer_still_refuses_a_model_that_reads_the_index(algorithm):
    explainer = shap.Explainer(lambda f: f["x0"] + (f.index == 9999), X[:60], algorithm=algorithm)
    explainer(X[:1], max_evals=32)
    with pytest.raises(ValueError, match="keep_index=True"):
        explainer(ROW.set_axis([9999]), max_evals=32)


@pytest.mark.filterwarnings("ignore:.*one input per call")
def test_a_warm_explainer_notices_a_model_that_now_depends_on_its_batch():
    cells, centred = X.iloc[:30, :3].to_numpy(), []
    explainer = shap.Explainer(
        lambda x: (x - len(centred) * x.mean(0)).sum(1), cells, algorithm="gemfix"
    )
    explainer(cells[:1])
    centred.append(True)
    assert_allclose(explainer(cells[:1]).values, 0, atol=1e-12)


def test_a_sampled_sparse_background_may_have_empty_columns():
    cells = sparse.random_array((300, 20), density=0.2, random_state=0).toarray()
    cells[:, [2, 7]], slopes = 0, np.arange(20.0)
    explainer = shap.Explainer(lambda x: x @ slopes, sparse.csr_array(cells), algorithm="gemfix")
    for row in cells[:2, None]:
        found = explainer(sparse.csr_array(row), max_evals=64)
        assert_allclose(found.values, (row - cells.mean(0)) * slopes, atol=1e-9)


@pytest.mark.parametrize(
    ("ending", "load"), [("pickle", pickle.load), ("explainer", shap.Explainer.load)]
)
def test_explainers_of_release_0_3_0_open(ending, load):
    with (Path(__file__).parent / "files" / f"release_0_3_0.{ending}").open("rb") as file:
        found = load(file)(np.array([1.0, 2.0]))
    background = np.random.default_rng(0).normal(size=(130, 2))
    assert_allclose(found.values, [1, 2] - background.mean(0))
    assert found.feature_names == ["a", "b"]


def test_another_release_does_the_work_again(monkeypatch):
    explainer = shap.Explainer(Model(), X, algorithm="gemfix")
    expected, cold = calls_for(explainer, ROW)
    with monkeypatch.context() as earlier:
        earlier.setattr("gemfix_plugins.tabular.setups.version", lambda name: "0.0")
        pickled = pickle.dumps(explainer)
    found, calls = calls_for(pickle.loads(pickled), ROW)
    assert calls == cold
    assert_allclose(found.values, expected.values, atol=1e-12)


@BACK_ENDS
def test_an_outlier_among_the_rows_explained_hides_no_change(algorithm):
    cells, weights = X.iloc[:, :4].to_numpy(), np.array([1.0, 2, 3, 4])
    explainer, fresh = (
        shap.Explainer(lambda x: x @ weights, cells, algorithm=algorithm) for _ in range(2)
    )
    explainer(np.array([0, 0, 0, 9_999_999.0]))
    weights[:3] = 3, -2, 1
    assert_allclose(explainer(cells[0]).values, fresh(cells[0]).values)


@pytest.mark.parametrize(
    "change", [{"link": np.arctan}, {"masker": gf.Background(X, np.arange(len(X)))}]
)
def test_saved_work_does_not_serve_another_link_or_other_weights(change):
    explainer = shap.Explainer(Model(), X, algorithm="gemfix")
    explainer(ROW, max_evals=32)
    explainer.save(file := io.BytesIO())
    file.seek(0)
    kind = pickle.load(file)
    settings = kind.load(file, instantiate=False) | change
    found, fresh = (kind(**settings | more)(ROW, max_evals=32) for more in ({}, {"setups": None}))
    assert_allclose(found.values, fresh.values)
