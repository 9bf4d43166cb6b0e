"""Every kind of column, through a fit and through a file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gemfix_plugins as gf
from gemfix_plugins.results import archive

RNG = np.random.default_rng(0)
STEP = RNG.integers(30, size=400)
DAYS = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(STEP, "D"))
WORDS = pd.Series(np.array(["a $b$", "<c>", "d\n"])[STEP // 10])
KINDS = {
    "float32": pd.Series(STEP / 7, dtype="float32"),
    "nullable": pd.Series(STEP, dtype="Int64").mask(STEP == 3),
    "objects": pd.Series(STEP, dtype=object).mask(STEP == 3, None),
    "infinite": pd.Series(STEP, dtype=float).mask(STEP == 29, np.inf),
    "flag": pd.Series(STEP >= 20),
    "boolean": pd.Series(STEP >= 20, dtype="boolean").mask(STEP == 3),
    "text": WORDS.mask(STEP == 3),
    "category": WORDS.astype("category"),
    "intervals": pd.Series(pd.cut(STEP, [-1, 9, 19, 29])),
    "mixed": pd.Series([(1, "x", 2.5)[step // 10] for step in STEP]),
    "dates": DAYS.mask(STEP == 3),
    "zoned": DAYS.dt.tz_localize("Asia/Tokyo"),
    "date objects": DAYS.dt.date,
    "periods": DAYS.dt.to_period("D"),
    "durations": DAYS - DAYS.min(),
}
OTHER = RNG.integers(2, size=400)
TARGET = (STEP >= 20) * (1.0 + OTHER)


def ask(table):
    """A model that insists on the table's own dtypes."""
    high = table["cells"][STEP >= 20]

    def model(X):
        assert X.dtypes.equals(table.dtypes)
        return X["cells"].isin(high).to_numpy() * (1.0 + X["other"].to_numpy())

    return model


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_fitted_and_saved(kind, tmp_path):
    table = pd.DataFrame({"cells": KINDS[kind], "other": OTHER})
    g = gf.GBEx(extra_rows=300).fit(table, ask(table))
    assert g.score(table, TARGET) > (0.95 if kind == "infinite" else 0.999)
    g.save(tmp_path / "g")
    loaded = gf.load(tmp_path / "g")
    assert (loaded.predict(table) == g.predict(table)).all()
    assert loaded.get_params() == g.get_params()
    assert list(loaded.graph.edges(data=True)) == list(g.graph.edges(data=True))
    before, after = g.explain(table[5:6]), loaded.explain(table[5:6], TARGET[5])
    assert (before.labels, before.fidelity) == (after.labels, after.fidelity)
    assert (before.values == after.values).all()


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (
            np.linspace(0, 1, 101),
            ["below 0.2", "0.2 to 0.4", "0.4 to 0.6", "0.6 to 0.8", "from 0.8"],
        ),
        ([2011, 2012, None] * 9, ["= 2011", "= 2012", "missing"]),
        ([True, False] * 9, ["= False", "= True"]),
        (pd.Categorical(list("sml") * 9, list("sml")), ["= s", "= m", "= l"]),
        (list("a" * 9 + "bcdefghijklmn"), ["= a", "(rare)"]),
        (
            pd.to_datetime(["2020-01-01", "2020-01-02 06:00"] * 9, format="ISO8601"),
            ["= 2020-01-01", "= 2020-01-02 06:00:00"],
        ),
    ],
)
def test_nodes_read_like_the_data(cells, labels):
    g = gf.GBEx().fit(pd.DataFrame({"x": cells}), np.zeros(len(cells)))
    assert list(g.support("x").index) == [f"x {label}" for label in labels]


def test_an_unseen_category_contributes_nothing():
    table = pd.DataFrame({"word": WORDS, "other": OTHER})
    result = gf.GBEx().fit(table, TARGET).explain(pd.Series({"word": "new", "other": 1}))
    assert result.values[0] == 0
    assert result.labels == ("word (unseen)", "other = 1")


@pytest.mark.parametrize("method", ["smooth", "paper"])
def test_ids_constants_and_empty_columns_do_no_harm(method):
    table = pd.DataFrame({"word": WORDS, "other": OTHER})
    useless = {"id": [f"r{n}" for n in range(400)], "one": 1.0, "nan": np.nan, "none": None}
    table = table.assign(**useless, number=RNG.permutation(400))
    g = gf.GBEx(method=method).fit(table, TARGET)
    assert g.fidelity > 0.999
    assert g.predict(table.assign(id="new", one=2, nan=3, none="x")) == pytest.approx(
        TARGET, abs=0.01 if method == "smooth" else 1
    )
    values = g.explain_all(table).values
    assert np.abs(values[:, 2:6]).max() < 1e-9
    assert np.abs(values[:, 6]).max() < 0.01


def test_a_version_1_file_still_loads():
    """It imitates ``x * (kind == "b") + day.year - 2020``."""
    g = gf.load(Path(__file__).with_name("version_1.gemfix"))
    rows = pd.DataFrame({"x": [2, 3], "kind": ["b", "a"], "day": pd.to_datetime(["2021", "2020"])})
    assert g.predict(rows) == pytest.approx([3, 0], abs=0.01)
    assert g.explain(rows[:1]).labels == ("x = 2", "kind = b", "day = 2021-01-01")
    assert list(g.graph.edges) == [("x", "kind")]


def test_saving_writes_what_version_1_holds(tmp_path):
    fixture = Path(__file__).with_name("version_1.gemfix")
    gf.load(fixture).save(tmp_path / "g")
    kind, state = archive.read(tmp_path / "g")
    # Optional keys, which the fixture lacks.
    del state["rmse"], state["cell_rows"], state["context"]["route"]
    np.testing.assert_equal((kind, state), archive.read(fixture))


def test_a_file_whose_arrays_disagree_is_refused(tmp_path):
    kind, state = archive.read(Path(__file__).with_name("version_1.gemfix"))
    state["outputs"][0]["surrogate"]["nodes"][0] = np.zeros(2)
    archive.write(tmp_path / "g", kind, state)
    with pytest.raises(archive.FileFormatError, match="do not fit its columns"):
        gf.load(tmp_path / "g")
