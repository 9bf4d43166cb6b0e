"""Tables of values and the report, from every host and both back ends."""

import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import gemfix_plugins as gf

shap = pytest.importorskip("shap")

MARKUP = '<img src=x>"{{ 7*7 }}'
HEADINGS = [
    "What drives the model",
    "How each factor moves the prediction",
    "Which factors work together",
    "Groups side by side",
    "Single cases and their reasons",
    "How far to trust this page",
]
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": RNG.integers(18, 70, 200),
        "job": RNG.choice(["cook", MARKUP], 200),
        "debt": RNG.random(200),
    },
    pd.Index([f"A{k}" for k in range(200)], name="applicant"),
)


def risk(x):
    return (x.age / 10 + 2 * x.debt * (x.job == "cook")).to_numpy(float)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.headings = set(), "", re.findall("<h2>(.*)</h2>", html)
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.text += text


@pytest.fixture(scope="module", params=["gemfix", "gbex"])
def e(request):
    return shap.Explainer(risk, X[100:], algorithm=request.param)(X[:30], silent=True)


def test_frames_have_the_rows_own_index(e, tmp_path):
    frame = e.to_frame()
    assert frame.index.equals(X.index[:30]) and frame.index.name == "applicant"
    np.testing.assert_array_equal(frame[list(X)], e.values)
    assert e[[7, 2], ["debt"]].to_frame().equals(frame.iloc[[7, 2], [2]])
    assert e[3].to_frame()["data"].tolist() == X.iloc[3].tolist()
    e.result.save(tmp_path / "rows")
    loaded = gf.load(tmp_path / "rows")
    pd.testing.assert_frame_equal(loaded.to_frame(), frame)
    assert loaded.to_frame("data")["job"].tolist() == X.job[:30].tolist()


def test_reasons_are_each_rows_strongest_values(e):
    reasons, values = e.reasons(2), e.to_frame()
    first = reasons[reasons["rank"] == 1]
    assert first["feature"].to_dict() == values.abs().idxmax(axis=1).to_dict()
    assert first["data"].tolist() == [X.at[row, name] for row, name in first["feature"].items()]
    assert (e.reasons(sign=-1)["value"] < 0).sum() == (e.values < 0).sum()


def test_reasons_have_intervals_and_several_outputs_have_columns():
    rows = RNG.normal(size=(3, 12))
    two = shap.Explainer(
        lambda x: np.sin(x @ np.vander(np.linspace(-1, 1, 12), 2)),
        rows[:1],
        algorithm="gemfix",
        output_names=["p", "q"],
    )(rows[1:], max_evals=60, error_bounds=True, silent=True)
    top = two[1, :, "p"].reasons(1).iloc[0]
    assert (
        top["lower"] == pytest.approx(two.lower_bounds[1, int(top["feature"]), 0]) != top["value"]
    )
    np.testing.assert_array_equal(two.to_frame("std")["q"], two.error_std[..., 1])
    assert two.interaction_std.shape == two.interaction_values.shape
    with pytest.raises(ValueError, match="output=0"):
        gf.report(two)


def test_plots_name_each_feature_with_its_value(e):
    pyplot.switch_backend("agg")
    labels = [label.get_text() for label in gf.plots.waterfall(e[0]).get_yticklabels()]
    assert f"age = {X.age.iloc[0]}" in labels
    assert len(gf.plots.graph(e.cohorts(["p", "q"] * 15))) == 2
    pyplot.close("all")


def test_the_report_has_every_part_and_keeps_text_as_text(e, tmp_path):
    gf.report(e, title=MARKUP + "\ud800", cohorts="job", rows=["A7"]).save(tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text("utf-8")
    page = Page(html)
    assert page.headings == HEADINGS
    assert not page.tags & {"img", "script"} and not re.search(r"https?:|url\(|@import", html)
    assert f"{MARKUP} ({(X.job[:30] == MARKUP).sum()} cases)" in page.text
    assert "age matters most" in page.text and "job with debt" in page.text
    assert f"Case A7: prediction {risk(X[7:8])[0]:.2f}" in page.text
    assert "nan" not in html


def test_a_fitted_surrogates_rows_and_single_results_report():
    g = gf.GBEx().fit(X, risk(X))
    assert g.explain_all(X[5:9]).to_frame().index.tolist() == ["A5", "A6", "A7", "A8"]
    assert Page(gf.report(g.explain_all(X)).html).headings == HEADINGS
    additive = gf.GemFix().explain_game(lambda z: z @ [1.0, 2, 0], 3)
    assert "None: each factor" in gf.report(additive).html
    assert "No factor moves" in gf.report(gf.GemFix().explain_game(lambda z: 0 * z[:, 0], 2)).html
    with pytest.raises(TypeError, match="explain_all"):
        gf.report(g)


def test_limes_and_captums_results_report():
    lime_tabular, torch = pytest.importorskip("lime.lime_tabular"), pytest.importorskip("torch")
    import gemfix_captum
    import gemfix_lime

    rows = np.c_[RNG.random((60, 2)), RNG.integers(2, size=60)]
    names = {
        "feature_names": list("abc"),
        "categorical_features": [2],
        "categorical_names": {2: ["no", "x=y"]},
    }
    lime = gemfix_lime.Explainer(
        lime_tabular.LimeTabularExplainer(rows, mode="regression", **names)
    )
    many = [lime.explain_instance(row, lambda x: x[:, 0] * x[:, 1] + x[:, 2]) for row in rows[:12]]
    captum = gemfix_captum.GemFix(lambda x: x[:, 0] * x[:, 1]).explain(torch.tensor(rows[:12]))
    assert {Page(gf.report(source).html).headings == HEADINGS for source in (many, captum)} == {
        True
    }
    assert many[0].results[1].to_frame()["data"].tolist() == [
        *rows[0, :2],
        ["no", "x=y"][int(rows[0, 2])],
    ]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"rows": ["B1"]}, KeyError, "No row 'B1'"),
        ({"cohorts": [1, 2]}, ValueError, "2 cohort labels for 30"),
        ({"cohorts": "age"}, ValueError, "pandas.cut"),
        ({"cohorts": "sex"}, KeyError, "label per row"),
    ],
)
def test_bad_requests_name_their_cause(e, options, error, message):
    with pytest.raises(error, match=message):
        gf.report(e, **options)


@pytest.mark.parametrize("by_name", [False, True])
def test_cohorts_show_their_mean_predictions(e, by_name):
    older = (X.age[:30] > 40).to_numpy()
    cohorts = {"old": e[older], "young": e[~older]} if by_name else np.where(older, "old", "young")
    text = " ".join(Page(gf.report(e, cohorts=cohorts).html).text.split())
    shown = re.search(r"average prediction old ([\d.]+) .*? young ([\d.]+) ", text).groups()
    expected = [risk(X[:30][rows]).mean() for rows in (older, ~older)]
    assert list(map(float, shown)) == pytest.approx(expected, abs=0.05)


def test_a_conditional_report_says_that_an_effect_is_not_a_use():
    def text(background):
        e = shap.Explainer(risk, background, algorithm="gemfix")(X[:1])
        return Page(gf.report(e).html).text

    assert "even if the model ignores it" in text(gf.Conditional(X))
    assert "even if the model ignores it" not in text(X[:20])
