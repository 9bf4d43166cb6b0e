import numpy as np
import pandas as pd
import pytest

import truth
from gemfix_bench.measure import measure
from gemfix_bench.methods import Estimate, Method, baseline_methods
from gemfix_bench.problems import Problem
from gemfix_bench.scores import at_best, removal, score
from gemfix_bench.session import Session
from gemfix_bench.units import missing

RNG = np.random.default_rng(0)
WEIGHTS, ROWS = RNG.normal(size=(8, 3)) / 2, RNG.normal(size=(5, 8))
SHAPLEY = {
    name: method
    for name, method in baseline_methods().items()
    if method.values and method.shapley and not method.on_request
}


def model(rows):
    return np.tanh(rows @ WEIGHTS).sum(1) + 3


def problem():
    return Problem.of_rows({}, model, ROWS[:1], ROWS[1:])[0]


def through_the_game(problem, count):
    for _ in range(count):
        problem.game(np.eye(1, 8, dtype=bool))


def through_the_model(problem, count):
    predict, row, background = problem.numeric
    predict(np.tile(row, (count * len(background), 1)))


@pytest.mark.parametrize("spend", [through_the_game, through_the_model])
def test_the_counter_catches_one_evaluation_too_many(spend):
    def spending(extra):
        return Method(lambda p, budget, seed: spend(p, budget + extra) or Estimate(np.zeros(8)))

    methods = {"honest": spending(0), "greedy": spending(1)}
    runs = measure(Session(), "", [problem()], methods, [50], 1).set_index("method")
    assert runs.loc["honest", ["status", "spent"]].tolist() == ["ok", 1]
    assert runs.loc["greedy", "status"] == "overspent: took 1.02 times the allowed model rows"
    assert np.isnan(runs.loc["greedy", "values"])


@pytest.mark.parametrize("values", [np.full(8, np.nan), np.zeros(3)])
def test_unusable_values_count_as_a_failure(values):
    runs = measure(Session(), "", [problem()], {"odd": Method(lambda *_: Estimate(values))}, [8], 1)
    assert runs["status"][0].startswith("failed")


@pytest.mark.parametrize("name", SHAPLEY)
def test_each_shapley_baseline_converges_within_its_budget(name):
    if missing(SHAPLEY[name].needs):
        pytest.skip(f"{name} is not installed")
    given, exact = problem(), truth.shapley(truth.tabular_game(model, ROWS[0], ROWS[1:]), 8)
    budgets = [256] if SHAPLEY[name].slow else [40, 10_000]
    runs = measure(Session(), "", [given], {name: SHAPLEY[name]}, budgets, 1, slow_at=256)
    *early, last = at_best(score(runs, {given.key: exact}), ["budget"])["error"]
    assert (runs["status"] == "ok").all(), runs["status"].tolist()
    # ProxySPEX drops the smallest 5% of its proxy's energy, at any budget.
    assert last < (0.15 if name == "ProxySPEX" else 0.03)
    assert all(last < error / 3 for error in early)


def test_a_run_repeats_and_leaves_global_random_state_alone():
    before, methods = np.random.get_state()[1].copy(), {"": SHAPLEY["KernelSHAP"]}  # noqa: NPY002
    one, two = (measure(Session(), "", [problem()], methods, [40], 2)["values"] for _ in range(2))
    assert one.iloc[0] == two.iloc[0] != one.iloc[len(one) // 2]
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002


def test_each_family_and_budget_has_its_own_best_setting():
    errors = {
        ("a", 1): {"x": [0.1, 0.4], "y": [0.3, 0.3]},
        ("a", 2): {"x": [0.1, 0.1], "y": [0.05, 0.1]},
        ("b", 1): {"x": [0.01, np.nan], "y": [0.3, 0.3]},
        ("b", 2): {"x": [np.nan, np.nan], "y": [np.nan, np.nan]},
    }
    runs = pd.DataFrame(
        {"family": family, "budget": budget, "method": "peer", "setting": setting, "error": error}
        for (family, budget), settings in errors.items()
        for setting, each in settings.items()
        for error in each
    )
    best = at_best(runs, ["family", "budget"])
    assert "".join(best["setting"]) == "xxyyyyxx"
    assert runs.index[runs["scored"]].equals(best.index)


def test_kernel_shap_selects_features_only_where_that_helps():
    weights = np.r_[np.arange(1.0, 6), np.full(55, 0.05)]
    given = Problem.of_function({}, lambda z: z @ weights, 60)
    runs = measure(Session(), "", [given], {"KernelSHAP": SHAPLEY["KernelSHAP"]}, [50, 400], 1)
    few, many = at_best(score(runs, {given.key: weights}), ["budget"]).itertuples()
    assert few.setting != "l1_reg=False"
    assert few.error < runs["error"][0] / 2
    assert (many.setting, many.error) == ("l1_reg=False", 0.001)


def test_a_slow_method_explains_each_familys_first_problem():
    problems = [
        Problem.of_function({"family": family, "row": row}, lambda z: z.sum(1), 3)
        for family in "ab"
        for row in range(2)
    ]
    slow = {"slow": Method(lambda *_: Estimate(np.ones(3)), slow=True)}
    runs = measure(Session(), "", problems, slow, [4, 8], 2, slow_at=8)
    assert sorted(runs[["family", "row", "budget"]].values.tolist()) == [["a", 0, 8], ["b", 0, 8]]


def test_removal_takes_the_least_important_player_first():
    given = Problem.of_function({}, lambda z: z @ [4.0, -1, 2], 3)
    assert removal(given, [4, -1, 2]).tolist() == [5, 6, 4, 0]


def test_games_that_differ_far_below_their_offset_have_different_keys():
    one, two = (Problem.of_function({}, lambda z, j=j: 1e9 + z[:, j], 4).key for j in range(2))
    assert one != two
