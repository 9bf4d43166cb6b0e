from itertools import combinations
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.patches import Circle, FancyBboxPatch, PathPatch, Wedge
from matplotlib.text import Text

import gemfix_plugins as gf
from gemfix_plugins import plots
from gemfix_plugins.plots.style import number
from gemfix_plugins.results import Context, Results
from planted import planted_result, random_result

RED, BLUE = "#ff0051", "#008bfb"
PLOTS = [plots.graph, plots.bar, plots.pie, plots.heatmap, plots.waterfall, plots.text]
CONTEXT = Context(outputs=("churn",), scale="log-odds")
RESULT = planted_result(
    [8, -5, 0.5, 0], {(0, 1): -2.0, (1, 2, 3): 3.0}, names=("a", "b", "c", "d"), context=CONTEXT
)
SURROGATE = planted_result(
    [0, 0], {(0, 1): 1.0}, values=[4.75, -1.25], node_values=[4, -2], residual=0.5, fidelity=0.875
)


def texts(ax):
    return [text.get_text() for text in ax.findobj(Text)]


def shapes(ax, kind):
    return [artist for artist in ax.get_children() if type(artist) is kind]


def discs(ax):
    return [circle for circle in shapes(ax, Circle) if circle.get_fill()]


def bars(ax):
    labels = [label.get_text() for label in ax.get_yticklabels()]
    return dict(zip(labels, (bar.get_width() for bar in ax.patches), strict=True))


def assert_readable(ax):
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in (ax.title, *ax.texts)]
    assert not any(a.padded(-1).overlaps(b.padded(-1)) for a, b in combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


@pytest.mark.parametrize("plot", PLOTS)
def test_plots_use_the_given_axes_and_say_what_they_show(plot):
    ax = pyplot.subplots()[1]
    assert plot(SimpleNamespace(result=RESULT), ax=ax) is ax
    assert len(pyplot.get_fignums()) == 1
    assert "churn (log-odds)" in " ".join(texts(ax))
    assert "fidelity R² = 0.875" in " ".join(texts(plot(SURROGATE.graph)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("plot", PLOTS)
@pytest.mark.parametrize("singles", [[], [2], [0, 0, 0]], ids=["none", "one", "zeros"])
def test_bare_results_draw(plot, singles):
    assert_readable(plot(planted_result(singles)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("plot", PLOTS)
def test_names_stay_text(plot):
    context = Context(outputs=("$\\no$",), scale="$\\no$")
    ax = plot(planted_result([1, 2], {(0, 1): 1.0}, names=("$\\no$", "a\x00b"), context=context))
    ax.figure.draw_without_rendering()
    assert any(text.startswith("a\\x00b") for text in texts(ax))


@pytest.mark.parametrize("plot", [plots.graph, plots.pie, plots.text])
@pytest.mark.parametrize(("d", "prefix"), [(8, "x"), (30, "a long name " * 5), (100, "x")])
def test_labels_never_collide(plot, d, prefix):
    result = random_result(d, 12, seed=d, names=tuple(f"{prefix}{k}" for k in range(d)))
    assert_readable(plot(result, max_display=None))


def test_labels_survive_axes_that_shrink_later():
    ax = pyplot.subplots(figsize=(9, 4))[1]
    plots.text(random_result(40, 0, names=tuple(f"word{k}" for k in range(40))), ax=ax)
    ax.set_position((0.1, 0.2, 0.5, 0.4))
    assert_readable(ax)


def test_graph_size_is_strength_and_colour_is_sign():
    ax = plots.graph(RESULT)
    by_size = sorted(discs(ax), key=lambda disc: -disc.radius)
    areas = np.array([disc.radius**2 for disc in by_size])
    np.testing.assert_allclose(areas / areas[0], np.array([7, 5, 1.5, 1]) / 7)
    assert [to_hex(disc.get_facecolor()) for disc in by_size] == [RED, BLUE, RED, RED]
    links = {to_hex(link.get_edgecolor()): link.get_path() for link in shapes(ax, PathPatch)}
    assert {tuple(links[BLUE].vertices[k]) for k in (0, -1)} == {
        tuple(d.center) for d in by_size[:2]
    }
    assert {tuple(end) for end in links[RED].vertices[::4]} == {
        tuple(d.center) for d in by_size[1:]
    }


def test_graph_cuts_weak_items_but_leaves_room_for_terms():
    result = planted_result([*range(40, 10, -1), 0, 0, 1e-3], {(30, 31): 2.0})
    default = plots.graph(result)
    assert (len(discs(default)), len(shapes(default, PathPatch))) == (20, 1)
    assert "Not shown: 13 weaker features." in " ".join(texts(default))
    assert len(discs(plots.graph(result, threshold=0, max_display=None))) == 33
    assert len(discs(plots.graph(result, threshold=0.9))) == 5


def test_a_graph_draws_alike_from_a_result_and_from_graphml():
    result = random_result(12, 8, names=tuple("abcdefghijkl"))
    exported = nx.parse_graphml("".join(nx.generate_graphml(result.graph)))
    first, second = (
        [(text.get_text(), text.get_position()) for text in plots.graph(source).texts]
        for source in (result, exported)
    )
    assert first == second


def test_many_rows_and_fitted_surrogates_have_no_sign():
    X = np.random.default_rng(0).integers(3, size=(300, 3))
    for source in (Results([RESULT, RESULT]), gf.GBEx().fit(X, X[:, 0] - X[:, 1])):
        colours = {to_hex(disc.get_facecolor()) for disc in discs(plots.graph(source))}
        assert colours and not colours & {RED, BLUE}
        with pytest.raises(ValueError, match="one row"):
            plots.waterfall(source)


def test_bar_ranks_features_with_terms_and_shows_intervals():
    ax = plots.bar(RESULT, max_display=4)
    assert list(bars(ax).items()) == [("a", 7), ("b", -5), ("b × c × d", 3), ("a × b", -2)]
    intervals = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    np.testing.assert_allclose(intervals, [[2.902, 3.098], [-2.098, -1.902]], 1e-5)
    assert list(bars(plots.bar(RESULT, items="terms"))) == ["b × c × d", "a × b"]


def test_pie_slices_are_shares_of_strength():
    slices = shapes(plots.pie(RESULT, max_display=2), Wedge)
    shares = [(wedge.theta2 - wedge.theta1) / 360 for wedge in slices]
    np.testing.assert_allclose(shares, np.array([7, 5, 2.5]) / 14.5)


@pytest.mark.parametrize(
    ("source", "pair"), [(RESULT, -2), (RESULT.graph, -2), (Results([RESULT] * 2), 2)]
)
def test_heatmap_cells_are_shapley_interaction_indices(source, pair):
    ax = plots.heatmap(source)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b", "c", "d"]
    np.testing.assert_allclose(ax.images[0].get_array()[1].filled(0), [pair, 0, 1.5, 1.5])


WITH_UNLISTED = planted_result(
    [8, -5, 1], {(0, 1): -2.0}, unlisted={(0, 2): 6.0}, names=tuple("abc")
)
NODES_AND_RESIDUAL = {"feature 0": 4, "feature 1": -2, "residual of the surrogate": 0.5}


@pytest.mark.parametrize(
    ("result", "options", "steps"),
    [
        (RESULT, {}, {"a": 7, "b": -5, "c": 1.5, "d": 1}),
        (RESULT, {"max_display": 2}, {"a": 7, "b": -5, "2 other features": 2.5}),
        (RESULT, {"index": "mobius"}, {"a": 8, "b": -5, "b × c × d": 3, "a × b": -2, "c": 0.5}),
        (WITH_UNLISTED, {"index": "k-SII"}, {"a": 8, "a × c": 6, "b": -5, "a × b": -2, "c": 1}),
        (
            WITH_UNLISTED,
            {"index": "mobius"},
            {"a": 8, "b": -5, "a × b": -2, "c": 1, "remainder": 6},
        ),
        (WITH_UNLISTED, {"index": "mobius", "max_display": 2}, {"a": 8, "b": -5, "remainder": 5}),
        (WITH_UNLISTED, {"interactions": False}, {"a": 10, "b": -6, "c": 4}),
        (SURROGATE, {}, NODES_AND_RESIDUAL | {"feature 0 × feature 1": 1}),
        (SURROGATE, {"interactions": False}, NODES_AND_RESIDUAL | {"remainder": 1}),
    ],
)
def test_waterfall_steps_from_the_base_value_to_the_prediction(result, options, steps):
    ax = plots.waterfall(result, **options)
    assert bars(ax) == pytest.approx(steps)
    starts, ends = np.transpose([(b.get_x(), b.get_x() + b.get_width()) for b in ax.patches])
    np.testing.assert_allclose([*starts, result.prediction], [10, *ends])


def test_text_keeps_word_order_and_joins_the_words_that_interact():
    result = planted_result([0, -4, 0, 1], {(1, 3): 2.0}, names=("", "not [1]", "not [2]", "bad "))
    ax = plots.text(result)
    words = ax.texts[1:4]
    assert [word.get_text() for word in words] == ["not", "not", "bad"]
    assert to_hex(shapes(ax, FancyBboxPatch)[0].get_facecolor()) == BLUE
    (arc,) = shapes(ax, PathPatch)
    joined = [word.get_position()[0] for word in (words[0], words[2])]
    np.testing.assert_allclose(arc.get_path().vertices[[0, -1], 0], joined)


def test_text_marks_each_member_of_a_larger_term():
    ax = plots.text(planted_result([1, 1, 1, 1], {(0, 1, 3): -2.0}, names=tuple("abcd")))
    places = {word.get_text(): word.get_position()[0] for word in ax.texts}
    (rail,) = ax.lines
    assert (list(rail.get_xdata()), rail.get_color()) == ([places[name] for name in "abd"], BLUE)


def test_text_finds_a_bag_of_words_in_its_sentence():
    result = planted_result([-1, 1], names=("bad", "not"))
    ax = plots.text(result, "not badly, not bad")
    assert [word.get_text() for word in ax.texts[1:]] == ["not", "badly", ",", "not", "bad"]
    fills = [to_hex(box.get_facecolor()) for box in shapes(ax, FancyBboxPatch)]
    assert fills == [RED, "#ffffff", "#ffffff", RED, BLUE]


@pytest.mark.parametrize("shape", [(20, 30), (20, 30, 3), (3, 20, 30), (1, 1, 20, 30)])
def test_image_colours_and_links_the_right_regions(shape):
    segments = np.tile(np.repeat([50, 1, 7], 10), (20, 1))
    ax = plots.image(planted_result([-4, 0, 3], {(0, 2): 1.0}), np.ones(shape), segments)
    redness = (ax.images[0].get_array() @ [1, 0, -1])[10, [5, 15, 25]]
    assert np.sign(redness).tolist() == [1, -1, 0]
    (link,) = shapes(ax, PathPatch)
    assert (link.get_path().vertices[[0, -1], 0] // 10).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: plots.graph(np.ones(3)), TypeError, "Pass a result"),
        (lambda: plots.graph(nx.path_graph(3)), TypeError, "Pass a result"),
        (lambda: plots.graph(RESULT, threshold=5), ValueError, "share of the strongest"),
        (lambda: plots.bar(RESULT, max_display=0), ValueError, "1 or more"),
        (lambda: plots.pie(RESULT, items="edges"), ValueError, "one of"),
        (lambda: plots.text(RESULT, ["a"]), ValueError, "1 words for 4"),
        (lambda: plots.text(RESULT, "a b c"), ValueError, "lacks the word 'd'"),
        (lambda: plots.image(RESULT, np.eye(5), np.eye(5)), ValueError, "2 regions"),
        (lambda: plots.image(RESULT, np.eye(5), [[0, 1], [2, 3]]), ValueError, "pixels"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_numbers_keep_the_digits_that_matter():
    values = (0.0, -0.0, 0.12345, -12345.6, 0.99999, 2e-7)
    assert list(map(number, values)) == ["0", "0", "+0.123", "−12,346", "+1.00", "+2e−07"]
    assert number(1e9 + 6, signed=False, unit=6) == "1,000,000,006.00"
