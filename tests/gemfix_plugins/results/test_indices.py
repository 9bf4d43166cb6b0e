from itertools import combinations
from math import comb

import numpy as np
import pytest

import gemfix_plugins as gf
from gemfix_plugins.results import KnownFit, Result, Results
from gemfix_plugins.results import closed_form as forms
from planted import planted_result

INDICES = ["SII", "k-SII", "STII", "FSII", "BII", "FBII"]


def look_up(table):
    return lambda z: table[np.atleast_2d(z) @ 2 ** np.arange(z.shape[-1])]


def from_parts(d, *parts):
    game = forms.ClosedForm(d, parts)
    values = game.extend(np.zeros((1, 0), int), "shapley")[0]
    return Result(values=values, base_value=0.0, evaluations=0, fits=(KnownFit(game, []),))


@pytest.mark.parametrize("max_order", [1, 2, 3, 4])
@pytest.mark.parametrize("index", INDICES)
def test_each_index_equals_shapiqs_exact_computer(index, max_order):
    shapiq = pytest.importorskip("shapiq")
    game = look_up(np.random.default_rng(max_order).normal(size=2**7))
    exact = shapiq.ExactComputer(n_players=7, game=game)(index, max_order)
    result = gf.GemFix().explain_game(game, 7)
    found, exported = result.interaction_index(index, max_order), result.to_shapiq(index, max_order)
    assert len(found) == sum(comb(7, order) for order in range(1, max_order + 1))
    assert (found.to_frame()["std"] == 0).all()
    for players, value in found.items():
        assert value == pytest.approx(exact[players], abs=1e-8)
        assert exported[players] == value
    if index not in ("SII", "BII"):
        assert exported[()] == pytest.approx(exact[()], abs=1e-8)


@pytest.mark.parametrize("index", INDICES)
def test_every_kind_of_part_gives_the_indices_of_its_table(index):
    rng, d = np.random.default_rng(0), 8
    parts = (
        forms.MobiusSum(rng.random((9, d)) < 0.4, rng.normal(size=9)),
        forms.ProductSum(rng.random((5, d)) < 0.5, rng.uniform(0.2, 2, (d, 2, 2)), np.ones(5)),
        forms.WaveSum(rng.normal(size=d) / d, rng.uniform(0, 9, 4), *rng.normal(size=(2, 4))),
        forms.SizeSum(rng.normal(size=d + 1), rng.normal(size=(d + 1, 2)), rng.normal(size=(2, d))),
        forms.PointSum(rng.random((30, d)) < 0.5, rng.normal(size=30)),
    )
    table = gf.GemFix().explain_game(forms.ClosedForm(d, parts).at, d)
    expected = dict(table.interaction_index(index, 4))
    assert dict(from_parts(d, *parts).interaction_index(index, 4)) == pytest.approx(expected)


@pytest.mark.parametrize("index", INDICES)
def test_a_wide_game_gives_what_its_few_players_give_alone(index):
    singles, terms = [1, 2, 3, 4, 5, 6], {(0, 1, 2, 3, 4): 3.0, (0, 5): -1.0}
    alone = planted_result(singles, terms).interaction_index(index, 3)
    among_many = planted_result(singles + [0] * 294, terms).interaction_index(index, 3, top=5)
    assert {key: among_many[key] for key in alone} == pytest.approx(dict(alone), abs=1e-6)


@pytest.mark.parametrize("index", ["k-SII", "STII", "FSII"])
def test_efficient_indices_add_up(index):
    result = gf.GemFix(budget=120).explain_game(lambda z: np.tanh(z @ np.linspace(-1, 2, 12)), 12)
    assert sum(result.interaction_index(index, 3).values()) == pytest.approx(result.values.sum())


def test_the_strongest_triples_are_found_without_listing_all(monkeypatch):
    """The first is a parity, which shows in no Shapley value or pair; none is a listed term."""
    rng, d = np.random.default_rng(0), 100
    terms = {tuple(sorted(rng.choice(d, 2, False).tolist())): rng.normal() for _ in range(300)}
    terms |= dict.fromkeys(combinations((7, 50, 93), 2), -3.0)
    triples = {(7, 50, 93): 6.0, (1, 2, 99): -4.0, (30, 31, 64): 3.0}
    result, asked = planted_result(rng.normal(size=d), unlisted=terms | triples), []
    extend = forms.ClosedForm.extend
    monkeypatch.setattr(
        forms.ClosedForm, "extend", lambda *call: asked.append(len(call[1])) or extend(*call)
    )
    found = result.interaction_index("k-SII", 3, min_order=3, top=10)
    assert dict(list(found.items())[:3]) == pytest.approx(triples)
    assert (len(found), found.complete) == (10, False)
    assert sum(asked) < comb(d, 2) / 10
    assert found[0, 1, 2] == 0 and "the strongest 10" in repr(found)


def test_names_inactive_players_and_bad_requests():
    fits = planted_result([1, 1], {(0, 1): 4.0}).fits
    result = Result(
        values=[3, 0, 3], base_value=0, evaluations=4, names=tuple("abc"), fits=fits, active=(0, 2)
    )
    found = result.interaction_index()
    assert dict(found) == pytest.approx({("a", "c"): 4, ("a",): 1, ("c",): 1})
    assert (found["c", "a"], found["a", "b"], result.pairwise_std) == (4, 0, None)
    assert not any(key in found for key in [("a", "x"), ("a", "b", "c"), (), "a"])
    with pytest.raises(ValueError, match="index must be one of"):
        result.interaction_index("sii")
    with pytest.raises(ValueError, match="min_order <= max_order"):
        result.interaction_index("SII", 0)
    with pytest.raises(ValueError, match="top must be"):
        result.interaction_index(top=0)


def test_rows_are_ranked_with_their_unlisted_terms_and_the_sampling_of_rows():
    weights = np.random.default_rng(0).normal(size=30)
    rows = [planted_result([1, 1, 1], {(0, 1): 0.1}, unlisted={(1, 2): w}) for w in weights]
    table = Results(rows).interaction_index(min_order=2)
    assert table["term"].tolist() == [(1, 2), (0, 1), (0, 2)]
    mean, std = np.abs(weights).mean(), np.abs(weights).std(ddof=1) / 30**0.5
    expected = [mean, std, mean - 2.04523 * std, mean + 2.04523 * std, weights.mean()]
    assert table.iloc[0, 2:].tolist() == pytest.approx(expected)


def test_rows_with_different_players_are_matched_by_name():
    first = planted_result([1, 1], {(0, 1): 4.0}, names=("not", "bad"))
    second = planted_result([0, 0, 0], {(0, 1): -2.0, (1, 2): 1.0}, names=("bad", "not", "so"))
    table = Results([first, second]).interaction_index(min_order=2).set_index("term")
    assert table["mean_abs"].to_dict() == {("not", "bad"): 3, ("not", "so"): 0.5, ("bad", "so"): 0}
