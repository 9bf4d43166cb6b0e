"""Work that an explainer keeps is used only for the model and the settings that it came from."""

import pickle
import threading

import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LinearRegression

import gemfix_plugins  # noqa: F401
from gemfix_plugins.games.checks import NoisyModelWarning
from watched import Metered

X = np.random.default_rng(0).normal(size=(5000, 3))
ROW = np.array([[1.8, 1, 0]])
BACK_ENDS = pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
pytestmark = pytest.mark.filterwarnings("ignore:GBEx")


class Changing:
    def __init__(self, change):
        self.change, self.changed, self.rows = change, False, 0

    def __call__(self, x):
        self.rows += len(x)
        second = np.sin(x[:, 0]) + x[:, 1] + self.changed * self.change(x)
        return np.c_[1e7 * x[:, 2], second]


CHANGES = {
    "everywhere": lambda x: 0.01 * x[:, 0],
    "on 1% of the background": lambda x: 10.0 * (x[:, 0] < np.quantile(X[:, 0], 0.01)),
    "on the explained row alone": lambda x: 10.0 * (x[:, 0] == ROW[0, 0]),
}


@BACK_ENDS
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_model_is_noticed_beside_a_far_larger_output(algorithm, change):
    model = Changing(CHANGES[change])
    explainer = shap.Explainer(model, X, algorithm=algorithm)
    explainer(ROW), explainer(X[:1])
    model.changed, model.rows = True, 0
    again = explainer(ROW)
    assert model.rows > len(X)
    fresh = shap.Explainer(model, X, algorithm=algorithm)(ROW)
    assert_allclose(again.values, fresh.values)
    assert_allclose(again.base_values, fresh.base_values)


def test_the_checks_cost_little_beside_a_row():
    background, rows = np.random.default_rng(0).normal(size=(5000, 14)), []

    def model(x):
        rows.append(len(x))
        return np.tanh(x.sum(1))

    explainer = shap.Explainer(model, background, algorithm="gemfix")
    explainer(background[:1])
    rows.clear()
    evaluations = explainer(background[1:2], max_evals=568).result[0].evaluations
    assert sum(rows) < 1.05 * 100 * evaluations


@BACK_ENDS
def test_work_on_a_random_model_is_kept_until_it_stops_being_random(algorithm):
    rng = np.random.default_rng(0)
    model = Changing(lambda x: rng.normal(size=len(x)))
    model.changed, explainer = True, shap.Explainer(model, X, algorithm=algorithm)
    with pytest.warns(NoisyModelWarning):
        explainer(ROW)
        model.rows = 0
        explainer(ROW, max_evals=8)
    assert model.rows < len(X)
    model.changed = False
    assert_allclose(
        explainer(ROW).values, shap.Explainer(model, X, algorithm=algorithm)(ROW).values
    )


@BACK_ENDS
@pytest.mark.parametrize(
    "setting",
    [
        {"model": lambda x: 0.5 + np.tanh(x[:, 1]) / 3},
        {"masker": X[:300] + 1},
        {"link": shap.links.logit},
        {"feature_names": list("abc")},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_an_assignment_takes_effect(algorithm, setting):
    first = {"model": lambda x: 0.5 + np.tanh(x[:, 0]) / 3, "masker": X[:300]}
    explainer = shap.Explainer(**first, algorithm=algorithm)
    explainer(ROW)
    setattr(explainer, *next(iter(setting.items())))
    e, fresh = explainer(ROW), shap.Explainer(**first | setting, algorithm=algorithm)(ROW)
    assert_allclose(e.values, fresh.values)
    assert e.feature_names == fresh.feature_names


def test_a_background_assigned_through_the_masker_takes_effect():
    explainer = shap.Explainer(lambda x: x.sum(1), X[:5], algorithm="gemfix")
    explainer.masker.data = np.zeros((5, 3))
    assert_allclose(explainer(ROW).values, ROW)


def test_a_failed_call_leaves_nothing_behind():
    explainer = shap.Explainer(lambda x: x[:, 0], X[:5], algorithm="gemfix")
    with pytest.raises(pd.errors.InvalidIndexError):
        explainer(pd.DataFrame(ROW, columns=list("abc")))
    assert_allclose(explainer(ROW).values, [[1.8 - X[:5, 0].mean(), 0, 0]], atol=1e-12)


def test_a_call_keeps_its_batch_size_while_another_runs():
    sizes, other = [], []

    def model(x):
        if threading.current_thread() is threading.main_thread():
            sizes.append(len(x))
            if len(x) > 1 and not other:
                other.append(threading.Thread(target=explainer, args=[ROW]))
                other[0].start(), other[0].join()
        return x.prod(1)

    explainer = shap.Explainer(model, X[:10], algorithm="gemfix")
    explainer(ROW, batch_size=2)
    assert max(sizes) == 20


@BACK_ENDS
@pytest.mark.parametrize("table", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_a_pickle_keeps_the_work_but_none_of_the_rows_explained(algorithm, table):
    row = np.array([[1.2345678, 0.3, 0.7]])
    explainer = shap.Explainer(
        LinearRegression().fit(X, X.sum(1)), table(X[:300]), algorithm=algorithm
    )
    expected = explainer(table(row), max_evals=8)
    pickled = pickle.dumps(explainer)
    assert row[0, 0].tobytes() not in pickled
    again = pickle.loads(pickled)
    counted = again.model.predict = Metered(again.model.predict)
    assert_allclose(again(table(row), max_evals=8).values, expected.values)
    assert counted.spent() < 2000
