"""The law of the drawn cells, as the model sees them."""

import datetime

import numpy as np
import pandas as pd
import pytest

import gemfix_plugins as gf
from gemfix_plugins.tabular.conditional.gaussian import Gaussian
from hosted import games_of
from truth import coalitions


def drawn(X, example, present, groups=None):
    """What the model sees for every row of `X`, if the columns `present` are the example's."""
    seen = []

    def model(rows):
        seen.append(rows)
        return np.zeros(len(rows))

    every_row = gf.Conditional(X, sample_size=max(len(X), 16))
    (game,) = games_of(model, every_row, example, groups=groups)
    seen.clear()
    game(np.array([[name in present for name in game.names]]))
    return pd.concat(seen, ignore_index=True)


def contents(frame):
    """The dtypes and the rows, in any order."""
    return frame.dtypes.to_dict(), sorted(map(repr, frame.itertuples(index=False)))


def mixed(count=600):
    rng = np.random.default_rng(0)
    z = rng.normal(size=count)
    noisy = lambda: z + rng.normal(size=count)  # noqa: E731
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta((30 * noisy()).round(), "D")
    columns = {
        "float": np.where(rng.random(count) < 0.1, np.nan, z).astype(np.float32),
        "int": (3 * noisy()).astype(np.int16),
        "large": 2**60 + rng.integers(1000, size=count),
        "nullable": pd.array(np.where(noisy() > 1, None, (2 * z).astype(int)), "Int64"),
        "bool": noisy() > 0,
        "maybe": pd.array(np.where(noisy() > 1, None, z > 0), "boolean"),
        "category": pd.Categorical(np.where(noisy() > 0, "b", "a"), ["unused", "b", "a"]),
        "string": pd.array(np.where(noisy() > 1, None, np.where(z > 0, "up", "down")), "string"),
        "object": pd.Series([[1, "x", None, (2, 3)][k] for k in rng.integers(4, size=count)]),
        "id": [f"row {k}" for k in range(count)],
        "date": days.where(noisy() < 2),
        "zoned": days.tz_localize("Asia/Tokyo"),
        "day": pd.Series(days.date, dtype=object),
        "duration": days - days[0],
        "mostly zero": np.where(noisy() > 1.5, rng.exponential(size=count), 0),
        "infinite": np.where(z > 2, np.inf, z**2),
        "constant": 7,
        "empty": np.nan,
    }
    return pd.DataFrame(columns)


def test_conditional_means_equal_the_dense_solve():
    rng = np.random.default_rng(0)
    covariance = np.corrcoef(rng.normal(size=(7, 12)))
    present = rng.permutation(np.vstack([coalitions(7), coalitions(7)[::3]]))
    points = rng.normal(size=(len(present), 2, 7))
    found = Gaussian(covariance).expected(present, points)
    for keep, point, means in zip(present, points, found, strict=True):
        weights = np.linalg.solve(covariance[np.ix_(keep, keep)], covariance[np.ix_(keep, ~keep)])
        np.testing.assert_allclose(means[:, ~keep], point[:, keep] @ weights, atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_cells_keep_their_dtypes_and_are_never_invented(seed):
    X = mixed()
    present = list(X.columns[np.random.default_rng(seed).random(X.shape[1]) < 0.4])
    rows = drawn(X, X.iloc[[seed], ::-1], present)
    assert rows.dtypes.equals(X.dtypes)
    pd.testing.assert_frame_equal(
        rows[present], X[present].iloc[[seed] * len(X)].reset_index(drop=True)
    )
    for name in X:
        assert (rows[name].isin(X[name]) | rows[name].isna() & X[name].hasnans).all()
    assert contents(rows.drop(columns=present)) != contents(X.drop(columns=present))
    assert isinstance(rows["day"][0], datetime.date)


def test_with_nothing_present_the_rows_are_the_tables_own():
    X = mixed()
    assert contents(drawn(X, X[:1], [])) == contents(X)


@pytest.mark.parametrize("name", ["float", "int", "bool", "string", "date", "mostly zero"])
def test_a_duplicate_follows_its_twin(name):
    X = mixed()[[name, "category"]].assign(twin=lambda X: X[name])
    for row in (0, 1, X[name].isna().argmax(), X[name].dropna().idxmax()):
        rows = drawn(X, X.iloc[[row]], [name])
        pd.testing.assert_series_equal(rows["twin"], rows[name], check_names=False)
    rows = drawn(X, X[:1], ["category"])
    pd.testing.assert_series_equal(rows["twin"], rows[name], check_names=False)


def test_categories_follow_their_frequencies_within_the_present_one():
    rng = np.random.default_rng(0)
    district = rng.integers(6, size=12_000)
    chances = rng.dirichlet(np.ones(4), 6)[district]
    group = (chances.cumsum(1) < rng.random((len(district), 1))).sum(1)
    X = pd.DataFrame({"district": district, "group": np.array(["a", "b", "c", None])[group]})
    X = X.astype("category").assign(income=np.array([0, 2, -1, 1, 0, 3])[district] + chances[:, 0])
    X["income"] += rng.normal(size=len(X))
    for row in X.drop_duplicates("district").index:
        rows, alike = drawn(X, X.loc[[row]], ["district"]), X[district == district[row]]
        found, true = (t["group"].value_counts(True, False, dropna=False) for t in (rows, alike))
        np.testing.assert_allclose(found, true, atol=0.025)
        assert rows["income"].mean() == pytest.approx(alike["income"].mean(), abs=0.12)


def test_a_weak_shift_still_moves_whole_numbers():
    rng = np.random.default_rng(0)
    z = rng.normal(size=20_000)
    X = pd.DataFrame({"z": z, "count": np.round(0.2 * z + rng.normal(size=len(z))).astype(int)})
    rows = drawn(X, pd.DataFrame({"z": [1.0], "count": [0]}), ["z"])
    assert rows["count"].mean() == pytest.approx(0.2, abs=0.03)


def test_unseen_cells_are_kept_and_say_nothing_of_the_others():
    X = mixed()[["category", "string", "int", "bool"]]
    example = X[:1].assign(category="new", int=np.nan)
    rows = drawn(X, example, ["category", "int"])
    assert (rows["category"] == "new").all() and rows["int"].isna().all()
    assert contents(rows[["string", "bool"]]) == contents(X[["string", "bool"]])


def test_a_grouped_one_hot_code_stays_valid():
    z = np.random.default_rng(0).normal(size=500)
    X = pd.get_dummies(pd.qcut(z, 5, list("abcde"))).assign(z=z)
    rows = drawn(X, X.iloc[[z.argmax()]], ["z"], groups={"band": list("abcde")})
    assert (rows[list("abcde")].sum(axis=1) == 1).all()
    assert rows["e"].mean() > 0.5


def test_bad_input_is_refused():
    rng = np.random.default_rng(0)
    for shape, message in [((10, 12), "more rows"), ((600, 513), "limit is 512")]:
        X = pd.DataFrame(rng.normal(size=shape))
        with pytest.raises(ValueError, match=message):
            drawn(X, X[:1], [])
    with pytest.raises(ValueError, match="sample_size"):
        gf.Conditional(X, sample_size=0)
    with pytest.raises(ValueError, match="positive semi-definite"):
        gf.Conditional.gaussian([0, 0], [[1, 2], [2, 1]])
    with pytest.raises(ValueError, match="shapes"):
        gf.Conditional.gaussian([0, 0], np.eye(3))
