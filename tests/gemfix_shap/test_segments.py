"""Passages as players, the sum of the outputs, and calls that overlap."""

import io
import pickle
import threading

import numpy as np
import pytest
import shap
from matplotlib import pyplot
from numpy.testing import assert_allclose

import gemfix_plugins as gf
from gemfix_plugins.runs import CheckpointError

PASSAGES = ["Paris is the capital.", "It rains a lot there.", "Its capital is Paris."]
PROMPT = f"Read:\n{' '.join(PASSAGES)}\nWhat is the capital?"


def answers(texts):
    return [("Paris" in text) * ("What" in text) * 2.0 + ("rains" in text) for text in texts]


def explainer(model=answers, masker=None, **options):
    return shap.Explainer(model, masker or shap.maskers.Text(), algorithm="gemfix", **options)


def test_a_question_is_held_fixed_and_redundant_passages_are_found():
    e = explainer(segments=PASSAGES)(PROMPT)
    assert "".join(e.data) == PROMPT
    assert_allclose(e.values, [0, 1, 1, 1, 0], atol=1e-9)
    assert dict(e.interactions) == pytest.approx({(PASSAGES[0], PASSAGES[2]): -2})
    assert (e.result.evaluations, e.result.context.background) == (8, "segments deleted")


@pytest.mark.parametrize(
    ("masker", "options", "expected"),
    [
        ({}, {"segments": "sentences"}, ""),
        ({}, {"segments": "words"}, ".... ..."),
        ({"mask_token": "X"}, {"segments": "sentences"}, "X"),
        ({"mask_token": "X", "collapse_mask_token": False}, {"segments": "sentences"}, "X X"),
        ({"mask_token": "X"}, {"segments": "words", "mask_token": ""}, ". "),
        ({}, {"mask_token": ""}, ""),
    ],
)
def test_what_stands_in(masker, options, expected):
    seen = []

    def model(texts):
        seen.extend(texts)
        return np.zeros(len(texts))

    explainer(model, shap.maskers.Text(**masker), **options)("Go on. Stop")
    assert expected in seen


def test_each_text_has_its_own_spans():
    e = explainer()(["What? Paris", "", "rains rains"], segments=[[(6, 11)], [], [(0, 5), (6, 11)]])
    for row, expected in enumerate([[0, 2], [], [0.5, 0.5]]):
        assert_allclose(e[row].values, expected, atol=1e-9)
    assert list(e[2].interactions) == [("rains [0]", "rains [1]")]


def test_the_settings_are_saved():
    made, file = explainer(segments=lambda text: text.split(". "), mask_token="rains"), io.BytesIO()
    made.save(file)
    for loaded in (
        shap.Explainer.load(io.BytesIO(file.getvalue())),
        pickle.loads(pickle.dumps(made)),
    ):
        assert_allclose(loaded("What Paris. No").values, [1.5, -0.5], atol=1e-9)


def test_plots_show_the_whole_text(tmp_path):
    e = explainer(segments=PASSAGES)(PROMPT)
    e.result.save(tmp_path / "saved")
    for source in (e, gf.load(tmp_path / "saved")):
        shown = " ".join(text.get_text() for text in gf.plots.text(source).texts)
        assert all(part in shown for part in ("Read:", *PASSAGES, "What is the capital?"))
    assert "What is the capital?" in shap.plots.text(e, display=False)
    words = gf.plots.text(explainer(segments="words")("What, Paris?")).texts
    assert {"What,", "Paris?"} <= {text.get_text() for text in words}
    pyplot.close("all")


def two(x):
    return np.c_[x[:, 0] * x[:, 1] + np.sin(x.sum(1)), x[:, 2] - np.sin(x.sum(1))]


@pytest.mark.parametrize("part", [np.s_[:], 1, np.s_[1:, [2, 0]], np.s_[0, :2], np.s_[:, 2]])
def test_the_total_is_the_explanation_of_the_sum(part):
    X = np.random.default_rng(0).normal(size=(4, 3))
    options = {"error_bounds": True, "main_effects": True}
    e = shap.Explainer(two, X[:1], algorithm="gemfix")(X[1:], **options)
    summed = shap.Explainer(lambda x: two(x).sum(1), X[:1], algorithm="gemfix")(X[1:], **options)
    for total in (e[part].total(), e.total()[part], pickle.loads(pickle.dumps(e[part].total()))):
        for name in ("values", "base_values", "data", "upper_bounds", "main_effects"):
            assert_allclose(getattr(total, name), getattr(summed[part], name), atol=1e-7)
        assert_allclose(total.interaction_values, summed[part].interaction_values, atol=1e-7)
        assert total.shape == summed[part].shape
        assert type(total.result) is type(summed[part].result)
    with pytest.raises(ValueError, match="outputs="):
        e[:, :, [0]].total()


def test_the_totals_error_bars_are_its_own():
    e = shap.Explainer(two, np.zeros((1, 12)), algorithm="gemfix")(np.ones(12), max_evals=100)
    assert e.total().error_std.max() < 0.5 * e.error_std.sum(1).max()  # the sines cancel
    assert (0, 1) in e.total().interactions


def test_a_regions_total_is_shared_among_its_pixels():
    def model(images):
        return two(images.reshape(len(images), -1))

    image = np.arange(1.0, 17).reshape(4, 4, 1)
    e = explainer(model, shap.maskers.Image(0, image.shape), segments=4)(image)
    assert_allclose(e[:1].total().values, e.values[:1].sum(-1), atol=1e-9)


class Client:
    """Cannot be pickled, and answers only once two calls are under way."""

    def __init__(self):
        self.lock, self.met, self.waiting = threading.Lock(), threading.Event(), 0

    def __call__(self, text: str):
        if threading.current_thread() is not threading.main_thread():
            with self.lock:
                self.waiting += 1
                if self.waiting == 2:
                    self.met.set()
            self.met.wait(0.05)
            with self.lock:
                self.waiting -= 1
        return answers([text])[0]


@pytest.mark.parametrize("count", [1, 3])
def test_n_jobs_overlaps_the_calls_of_a_client(count):
    serial, client = Client(), Client()
    expected = explainer(serial, segments="sentences")([PROMPT] * count)
    e = explainer(client, segments="sentences", n_jobs=2)([PROMPT] * count)
    assert client.met.is_set() and not serial.met.is_set()
    assert np.array_equal(e.values, expected.values)


def test_a_checkpoint_serves_further_texts_with_segments_of_their_own(tmp_path):
    seen = []

    def watched(texts):
        seen.extend(texts)
        return [len(text) ** 0.5 for text in texts]

    def run(texts, segments):
        seen.clear()
        return explainer(watched)(texts, segments=segments, checkpoint=tmp_path)

    first, second = list("abcdefg"), list("xyz")
    texts = [" ".join(first), " ".join(second)]
    alone = run(texts[:1], first)
    both = run(texts, [first, second])
    assert_allclose(both[0].values, alone[0].values)
    assert sum("a" in text for text in seen) < 16  # of 64 the first time
    assert run(texts[:1], ["a b c", "d e f g"]).shape == (1, 2)
    with pytest.raises(CheckpointError, match="segments"):
        run(texts, "words")


def test_shaps_bars_label_passages_on_one_line():
    texts = ["\n".join(PASSAGES), "\n".join(PASSAGES[:2])]
    e = explainer(lambda texts: [[len(text), 1] for text in texts], segments="sentences")(texts)
    with pytest.raises(ValueError, match=r"total\(\)"):
        gf.plots.bar(e[0])
    for row, total in enumerate((e.total()[0], e[1].total())):
        assert "".join(total.data) == texts[row]
        ax = shap.plots.bar(total, show=False)
        assert not any("\n" in label.get_text() for label in ax.get_yticklabels())
        pyplot.close("all")
