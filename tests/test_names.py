"""Feature names appear as typed in every plot, page and export, from the call to the file."""

import html
import io
import re
from xml.etree import ElementTree

import matplotlib
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import shap
from lime.lime_tabular import LimeTabularExplainer
from matplotlib import pyplot

import gemfix_lime
import gemfix_plugins as gf
from gemfix_plugins import plots

NAMES = ["<b>&amp;</b>", '"it\'s"', "$x_{$ to $9", "Возраст 年齢", "_{{7*7}}\\n", "</script>"]
X = pd.DataFrame(np.random.default_rng(0).random((80, len(NAMES))), columns=NAMES)
pytestmark = pytest.mark.filterwarnings("ignore:Glyph")


def model(x):
    a, b, *rest = np.asarray(x).T
    return 5 * a * b + 4 * rest[0] * rest[1] + sum(rest)


@pytest.fixture(scope="module")
def explanation():
    return shap.Explainer(model, X[:5], algorithm="gemfix")(X[5:8])


@pytest.fixture(scope="module")
def surrogate():
    return gf.GBEx(extra_rows=200).fit(X, model)


def drawn(figure):
    """The text that a figure really shows, without the white space that wrapping may change."""
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    pyplot.close("all")
    texts = ElementTree.fromstring(svg.getvalue()).iterfind(".//{*}text")
    return squeezed("".join(piece for text in texts for piece in text.itertext()))


def squeezed(text):
    return re.sub(r"\s", "", text)


def missing_from(text, names=NAMES):
    return [name for name in names if squeezed(name) not in text]


@pytest.mark.parametrize(
    "plot", [plots.graph, plots.bar, plots.pie, plots.heatmap, plots.waterfall, plots.text]
)
def test_our_plots(explanation, surrogate, plot):
    for source in (explanation[0], surrogate.explain(X.iloc[0])):
        assert not missing_from(drawn(plot(source).figure))


def test_a_surrogates_plots(surrogate):
    assert not missing_from(drawn(plots.graph(surrogate).figure))
    assert not missing_from(drawn(plots.support(surrogate, NAMES[2]).figure), NAMES[2:3])
    assert not missing_from(drawn(plots.pair_table(surrogate, *NAMES[2:4]).figure), NAMES[2:4])


def test_our_page(explanation):
    page = plots.interactive(explanation[0]).html
    assert "<b>&" not in page and page.count("</script>") == 1
    assert not missing_from(squeezed(html.unescape(page)))


def test_limes_figure_and_page():
    lime = LimeTabularExplainer(X.to_numpy(), "regression", feature_names=NAMES)
    exp = gemfix_lime.Explainer(lime).explain_instance(X.iloc[0], model, num_samples=500)
    assert not missing_from(drawn(exp.as_pyplot_figure()))
    page = exp.as_html().partition("</head><body>")[2]
    assert "<b>" not in page and page.count("</script>") == 1


def test_exports(explanation, surrogate, tmp_path):
    assert explanation.feature_names == NAMES
    assert tuple(NAMES[:2]) in explanation.interactions["term"].tolist()
    for source in (explanation.result, explanation[0].result, surrogate):
        source.save(tmp_path / "saved")
        nx.write_graphml(gf.load(tmp_path / "saved").graph, tmp_path / "graph")
        assert set(NAMES) <= set(nx.read_graphml(tmp_path / "graph"))
