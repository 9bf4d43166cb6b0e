import re
from dataclasses import fields
from itertools import combinations
from pathlib import Path
from typing import get_args
from unittest.mock import Mock

import networkx as nx
import numpy as np
import pytest

import gemfix_plugins as gf
import truth
from gemfix_plugins.results import Context, archive, collection, storage
from gemfix_plugins.results.closed_form import Part
from hosted import explain_rows
from planted import planted_result

VERSION_1, VERSION_2 = (
    Path(__file__).parent / "results" / "files" / f"version{number}.gemfix" for number in (1, 2)
)


@pytest.fixture
def reloaded(tmp_path):
    def through_a_file(saved):
        saved.save(tmp_path / "saved")
        return gf.load(tmp_path / "saved")

    return through_a_file


def assert_same(loaded, result):
    for field in fields(result):
        if field.name not in ("fits", "recorded"):
            np.testing.assert_equal(getattr(loaded, field.name), getattr(result, field.name))
    np.testing.assert_equal(*(r.recorded and vars(r.recorded) for r in (loaded, result)))
    np.testing.assert_allclose(loaded.pairwise, result.pairwise, atol=1e-12)
    for output in range(result.n_outputs):
        after, before = loaded.output(output), result.output(output)
        assert after.interactions.to_frame().equals(before.interactions.to_frame())
        assert nx.utils.graphs_equal(after.graph, before.graph)
        for index in ("mobius", "shapley_interaction", "banzhaf_interaction"):
            assert getattr(after, index)((0, 1)) == pytest.approx(getattr(before, index)((0, 1)))


def test_a_version_1_file_keeps_its_meaning():
    """The file is never written again. Its first game sums one part of every kind."""
    both, surrogate = gf.load(VERSION_1)
    assert both.names == ("âge", "idle", 7, "$x$")
    assert both.context == Context(("no", "yes"), "log-odds", "5 background rows", ("clipped",), 40)
    assert (both.evaluations, both.confirmations, both.exact) == (8, 3, False)
    np.testing.assert_allclose(both.values, [[71 / 24, 0], [0, 0], [-19 / 6, 2], [71 / 24, 2]])
    assert (both.base_value.tolist(), both.std[:, 0].tolist()) == (
        [-0.25, 1],
        [0.5, 0, 0.25, 0.125],
    )
    assert dict(both.output("yes").interactions) == {(7, "$x$"): 4}

    first = both.output("no")
    assert dict(first.interactions) == {("âge", 7, "$x$"): -0.875, ("âge", 7): 2.125}
    np.testing.assert_equal(first.interactions.to_frame()["std"].to_numpy(), [0.125, np.nan])
    table = np.array([-0.25, 3.125, -1.625, 3.875, 6.75, 7.75, 0.25, 2.5])
    indices = {
        "mobius": first.mobius,
        "shapley": first.shapley_interaction,
        "banzhaf": first.banzhaf_interaction,
    }
    for players in (subset for order in (1, 2, 3) for subset in combinations(range(3), order)):
        names = [("âge", 7, "$x$")[player] for player in players]
        for index, read in indices.items():
            assert read(names) == pytest.approx(truth.interaction(table, players, index))
    assert first.pairwise[0, 2] == pytest.approx(truth.interaction(table, (0, 1)) / 2)
    assert first.mobius(["idle", 7]) == 0

    assert (surrogate.algorithm, surrogate.exact, surrogate.std) == ("gbex", True, None)
    assert (surrogate.fidelity, surrogate.residual, surrogate.prediction) == (0.875, 0.5, 4.5)
    assert surrogate.graph.nodes[1] == {"kind": "feature", "label": "missing", "value": -2}


def test_a_version_2_file_keeps_its_meaning():
    """The file is never written again. Its rows share their strata's anchors and players."""
    table = np.array([2.5, 4.0, 1.25, 2.0, 2.0, 3.5, 1.0, 1.75])
    for row, scale in zip(gf.load(VERSION_2), (1, -2), strict=True):
        np.testing.assert_allclose(row.values, scale * truth.shapley(truth.table_game(table), 3))
        np.testing.assert_equal(row.error_draws, np.arange(48).reshape(3, 16) / 64)
        for players in ((0, 1), (0, 2), (1, 2), (0, 1, 2)):
            exact = scale * truth.interaction(table, players, "mobius")
            assert row.mobius(players) == pytest.approx(exact)


def test_a_save_that_is_too_large_is_refused_first_and_its_advice_holds(tmp_path, monkeypatch):
    X = np.random.default_rng(0).normal(size=(260, 12))
    rows = explain_rows(lambda x: np.tanh(x.sum(1)), X[200:], X[:200], gf.GemFix(budget=40))
    monkeypatch.setattr(archive, "MAX_SAVED_BYTES", 500_000)
    searched = Mock(wraps=storage.result_state)
    monkeypatch.setattr(collection, "result_state", searched)
    with pytest.raises(archive.FileFormatError, match=r"results\[:\d+\]") as refusal:
        rows.save(tmp_path / "rows")
    assert searched.call_count < 10
    count = int(re.findall(r"\[:(\d+)", str(refusal.value))[0])
    rows[:count].save(tmp_path / "rows")
    assert (tmp_path / "rows").stat().st_size > 500_000 / 3


def test_the_format_covers_every_field_and_part():
    state = storage.result_state(vars(planted_result([1])))
    assert set(state) == {field.name for field in fields(gf.Result)} - {"refit"}  # `load` sets it
    games = [gf.load(path)[0].fits[0].game for path in (VERSION_1, VERSION_2)]
    parts = {type(part) for game in games for part in game.parts}
    assert parts == set(get_args(Part))
    assert set(vars(state["context"])) == {field.name for field in fields(Context)}


def test_many_rows_come_back_whole(reloaded):
    rows = gf.load(VERSION_1)
    for loaded, row in zip(reloaded(rows), rows, strict=True):
        assert_same(loaded, row)


@pytest.mark.parametrize(("d", "budget"), [(5, 32), (12, 128)])
def test_an_estimate_comes_back_whole(reloaded, d, budget):
    weights = np.random.default_rng(d).normal(size=(d, 2))
    result = gf.GemFix(budget=budget).explain_game(lambda masks: np.tanh(masks @ weights), d)
    assert_same(reloaded(result), result)


def test_whether_the_tolerance_was_reached_comes_back(reloaded):
    rows = gf.Results([planted_result([1], converged=flag) for flag in (True, False)])
    assert reloaded(rows).converged.tolist() == [True, False]
    assert gf.load(VERSION_1).converged is None


def test_empty_results_come_back(reloaded):
    assert len(reloaded(gf.Results([]))) == 0
    assert reloaded(planted_result([])).prediction == 10
    assert reloaded(gf.Result(values=[1.0], base_value=0, evaluations=2)).fits == ()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda state: state.pop("values"),
        lambda state: state.update(names=["a"]),
        lambda state: state.update(names=["a", None]),
        lambda state: state.update(base_value=None),
        lambda state: state.update(fidelity=[1.0, 2.0]),
        lambda state: state.update(context=Context(notes=(1,))),
        lambda state: state.update(active=[0, 5]),
        lambda state: state["fits"][0].update(n_players=10**12, parts=[]),
        lambda state: state["fits"][0].update(terms=[[[0, 9], 1.0, 0.0]]),
        lambda state: state["fits"][0]["parts"][0].update(kind="unknown"),
        lambda state: state["fits"][0]["parts"][0].update(weights=np.ones(9)),
    ],
)
def test_contents_that_disagree_are_refused_on_loading(tmp_path, spoil):
    state = storage.result_state(vars(planted_result([1, 2], {(0, 1): 3.0})))
    spoil(state)
    archive.write(tmp_path / "saved", "result", state)
    with pytest.raises(archive.FileFormatError, match="damaged"):
        gf.load(tmp_path / "saved")
