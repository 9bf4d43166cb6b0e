"""Pictures of games that a few Möbius terms do not describe, and of cohorts."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex
from matplotlib.patches import FancyBboxPatch, PathPatch, Rectangle
from matplotlib.text import Text
from scipy import stats

import gemfix_plugins as gf
from gemfix_plugins import plots
from gemfix_plugins.plots import style
from gemfix_plugins.plots.canvas import along
from gemfix_plugins.plots.ring import lay_out
from gemfix_plugins.plots.sources import summarise
from gemfix_plugins.results import Context, Results
from planted import planted_result

SENTENCES = [f"Complaint {k} is that this was really not what I had ordered." for k in range(8)]
REVIEW = gf.GemFix().explain_game(lambda z: 0.95 * ~z.any(1), 8, names=SENTENCES)


def said(ax):
    return " ".join(" ".join(text.get_text().split()) for text in ax.findobj(Text))


def of_kind(ax, kind):
    return [artist for artist in ax.get_children() if type(artist) is kind]


@pytest.mark.parametrize(
    "plot", [plots.graph, plots.bar, plots.heatmap, plots.text, plots.waterfall]
)
def test_a_saturating_game_is_shown_by_a_bounded_index(plot):
    text = said(plot(REVIEW))
    assert "shown as k-SII" in text and "Möbius terms" in text and "overlap" in text
    assert "+0.14" in text or "+0.136" in text
    assert "+0.95" not in text and "additive." not in text


def test_the_index_can_be_chosen_and_a_graph_says_what_it_lacks():
    assert f"+{0.95 / 64:.4f}" in said(plots.graph(REVIEW, index="BII"))
    assert "k-SII" not in said(plots.graph(REVIEW, index="mobius"))
    assert "listed Möbius terms" in said(plots.graph(REVIEW.graph))
    with pytest.raises(ValueError, match="pass the results"):
        plots.graph(REVIEW.graph, index="k-SII")


def test_the_waterfall_of_a_probability_stays_one_and_agrees_with_the_bars():
    ends = [bar.get_x() + bar.get_width() for bar in plots.waterfall(REVIEW).patches]
    assert min(ends) > -1e-9 and max(ends) < 0.95
    result = planted_result([3, 1, 0], {(1, 2): 5.0}, names=("amount", "age", "job"))
    for ax in (plots.waterfall(result), plots.bar(result, items="features")):
        assert [label.get_text() for label in ax.get_yticklabels()] == ["age", "amount", "job"]


def test_pairs_that_may_be_zero_are_not_drawn():
    rng = np.random.default_rng(0)
    noise, weights = rng.normal(size=2**14), np.arange(14.0)
    drawn = [
        summarise(
            gf.GemFix(seed=seed, budget=200).explain_game(
                lambda z: z @ weights + noise[z @ 2 ** np.arange(14)], 14
            )
        )
        for seed in range(4)
    ]
    assert sum(len(summary.terms) for summary in drawn) < 12
    assert all(summary.doubtful > 80 and "additive." not in summary.note for summary in drawn)


def test_sentences_are_whole_and_their_arcs_keep_to_the_margin():
    ax = plots.text(REVIEW)
    assert all(sentence in said(ax) for sentence in SENTENCES)
    arcs, left = of_kind(ax, PathPatch), of_kind(ax, Rectangle)[0].get_x()
    assert len(arcs) == 6 and all(arc.get_path().vertices[:, 0].max() <= left for arc in arcs)
    assert {to_hex(arc.get_edgecolor()) for arc in arcs} == {style.OVERLAP}


def test_links_between_lines_cross_no_word():
    terms = {(1, 55): 2.0, (3, 30, 58): -1.0, (20, 40): 1.0}
    ax = plots.text(planted_result(np.ones(60), terms, names=tuple(f"word{k}" for k in range(60))))
    routes = [path.vertices for each in of_kind(ax, LineCollection) for path in each.get_paths()]
    steps = np.linspace(0.02, 0.98, 200)[:, None, None]
    points = np.vstack([(steps * r[:-1] + (1 - steps) * r[1:]).reshape(-1, 2) for r in routes])
    assert np.ptp(points[:, 1]) > 100 and not of_kind(ax, PathPatch)
    for box in of_kind(ax, FancyBboxPatch):
        assert not box.get_bbox().count_contains(points)


def test_chords_that_need_not_cross_do_not():
    order = np.random.default_rng(0).permutation(9).tolist()
    fan = [(0, k) for k in range(1, 9)] + [(k, k + 1) for k in (1, 3, 4, 6)]
    terms = {tuple(sorted((order[a], order[b]))): 1.0 for a, b in fan}
    ring = lay_out(summarise(planted_result(np.ones(9), terms)))
    lines = [along(link.curves[0], np.linspace(0.25, 0.75, 80)) for link in ring.links]
    gaps = [
        np.linalg.norm(a[:, None] - b, axis=2).min() for k, a in enumerate(lines) for b in lines[:k]
    ]
    assert min(gaps) > 2


def test_cohorts_stand_side_by_side():
    def rows(size):
        return Results([planted_result([size + k, 1], names=("a", "b")) for k in (-1, 1)])

    cohorts = {"young": rows(2), "$\\old$": rows(6)}
    ax = plots.bar(cohorts)
    ax.figure.draw_without_rendering()
    assert [bar.get_width() for bar in ax.patches] == [2, 1, 6, 1]
    assert "young (2 rows)" in said(ax)
    for plot in (plots.graph, plots.heatmap, plots.pie):
        assert [ax.get_title().split(":")[0] for ax in plot(cohorts)] == list(cohorts)
    assert plots.interactive(cohorts).fragment.count('class="gemfix-view"') == 2


def test_intervals_over_a_few_rows_are_students_and_stop_at_zero():
    sizes = [1.0, 2.0, 6.0]
    rows = Results([planted_result([size], names=("a",)) for size in sizes])
    _, upper = stats.ttest_1samp(sizes, 0).confidence_interval()
    for source in (rows, {"all": rows}):
        (segment,) = plots.bar(source).collections[0].get_segments()
        assert segment[:, 0] == pytest.approx([0, upper])


def test_a_caption_says_only_what_holds_for_every_cohort():
    def against(background):
        return replace(planted_result([1, 2]), context=Context(background=background))

    assert "against zeros" in said(plots.bar({"a": against("zeros"), "b": against("zeros")}))
    text = said(plots.bar({"a": against("zeros"), "b": against("ones")}, items="features"))
    assert "own background" in text and "zeros" not in text and "Bars are Shapley value." in text
