import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from gemfix_plugins import GBEx, load
from gemfix_plugins.plots.surrogate import pair_table, support


@pytest.fixture(scope="module")
def g():
    kinds = ["$a^$", "b\x07"]
    X = pd.MultiIndex.from_product([kinds, [0, 1], range(40)], names=["$k_$", "on", "shop"])
    X = X.to_frame(index=False).astype({"shop": str}).sample(2000, replace=True, random_state=0)
    yield GBEx().fit(X, 4.0 * (X["$k_$"] == "b\x07") * X["on"])
    plt.close("all")


def test_support_draws_each_range(g):
    ax = support(g, "$k_$")
    ax.figure.canvas.draw()
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([-1, 1], abs=0.1)
    assert ax.get_yticklabels()[1].get_text().startswith(r"$k_$ = b\x07")
    assert any("fidelity R² = 1.000" in text.get_text() for text in ax.texts)


def test_support_says_what_it_leaves_out(g):
    ax = support(g, "shop")
    assert len(ax.patches) == 30
    assert any("30 commonest of 40" in " ".join(text.get_text().split()) for text in ax.texts)


def test_tables_count_their_rows_and_show_the_spread_within_a_range(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(900), "kind": rng.choice(["a", "b"], 900)})
    X.loc[X.x > 0.6, "kind"] = "a"
    fitted = GBEx().fit(X, X.x * (1 + 2 * (X.kind == "a")))
    fitted.save(tmp_path / "g")
    counts, ranges = load(tmp_path / "g").pair_rows("kind", "x"), fitted.support("x")
    assert counts.sum(axis=1).tolist() == X.kind.value_counts().sort_index().tolist()
    assert counts.sum().tolist() == pytest.approx(ranges["rows"].tolist(), abs=2)
    assert counts.iloc[1, -1] == 0
    assert ((ranges["lowest"] < ranges["effect"]) & (ranges["effect"] < ranges["highest"])).all()
    ax = pair_table(fitted, "kind", "x")
    assert np.array_equal(ax.images[0].get_array().mask, counts == 0)
    assert any(text.get_text().endswith(f"\n{counts.iloc[0, 0]} rows") for text in ax.texts)
    assert fitted.explain(X[:1].assign(x=0.25)).labels[0] == "x = 0.25"


def test_pair_table_draws_each_cell(g):
    ax = pair_table(g, "on", "$k_$")
    ax.figure.canvas.draw()
    assert np.asarray(ax.images[0].get_array()) == pytest.approx(
        np.array([[1, -1], [-1, 1]]), abs=0.15
    )
    assert any("no edge" in text.get_text() for text in pair_table(g, "on", "shop").texts)
    with pytest.raises(KeyError, match="No feature 'off'"):
        pair_table(g, "on", "off")
