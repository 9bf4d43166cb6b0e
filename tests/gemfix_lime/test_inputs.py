import pickle

import numpy as np
import polars as pl
import pytest
import torch
import xgboost
from lime.lime_tabular import LimeTabularExplainer

import gemfix_lime

TABLE = np.random.default_rng(0).normal(size=(200, 3))
SLOPES = np.arange(9.0).reshape(3, 3) - 3


def wrapper(algorithm="gemfix"):
    lime = LimeTabularExplainer(
        TABLE, "regression", feature_names=[*"abc"], discretize_continuous=False
    )
    return gemfix_lime.Explainer(lime, algorithm)


def assert_linear(exp, slopes):
    np.testing.assert_allclose(
        exp.results[1].values, slopes * (TABLE[0] - TABLE.mean(0)), atol=0.01
    )


@pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
def test_one_of_several_targets(algorithm):
    explainer = wrapper(algorithm)
    for target in (2, 0):
        exp = explainer.explain_instance(TABLE[0], lambda x: x @ SLOPES, labels=(target,))
        assert_linear(exp, SLOPES[:, target])
        assert exp.predicted_value == pytest.approx(TABLE[0] @ SLOPES[:, target])
    with pytest.raises(ValueError, match=r"labels=\(0,\)"):
        explainer.explain_instance(TABLE[0], lambda x: x @ SLOPES, labels=(0, 2))


def test_a_polars_row_reaches_the_model_as_polars():
    row = pl.DataFrame(TABLE[:1], schema=[*"abc"], orient="row")
    exp = wrapper().explain_instance(row, lambda x: x.select(pl.col("a") - 2 * pl.col("c")))
    assert_linear(exp, np.array([1, 0, -2]))


def test_a_module_and_a_booster():
    torch.manual_seed(0)
    layer = torch.nn.Linear(3, 1)
    assert_linear(wrapper().explain_instance(TABLE[0], layer), layer.weight.detach().numpy()[0])
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(TABLE, TABLE[:, 0]))
    found, expected = (
        wrapper().explain_instance(TABLE[0], model).as_list()
        for model in (booster, lambda x: booster.predict(xgboost.DMatrix(x)))
    )
    assert found == expected


def test_limes_attributes_show_through():
    explainer = pickle.loads(pickle.dumps(wrapper()))
    assert (explainer.mode, explainer.feature_names) == ("regression", [*"abc"])
    explainer.feature_names = [*"xyz"]
    assert explainer.explain_instance(TABLE[0], lambda x: x[:, 1]).as_list()[0][0] == "y"
    assert not hasattr(explainer, "no_such_thing")
