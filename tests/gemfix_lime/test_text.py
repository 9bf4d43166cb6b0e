import json
import pickle
import re
import threading

import matplotlib.pyplot as plt
import numpy as np
import pytest

import gemfix_plugins as gf
import truth
from gemfix_plugins.games.checks import NoisyModelWarning

pytest.importorskip("lime")

from lime.lime_text import LimeTextExplainer

from gemfix_lime import Explainer


def classifier(score):
    return lambda texts: np.array([[1 - score(text), score(text)] for text in texts])


SENTIMENT = classifier(lambda t: 0.5 - 0.3 * ("bad" in t) + 0.6 * ("not" in t and "bad" in t))


def explain(text, model=SENTIMENT, algorithm="gemfix", lime=None, **options):
    explainer = Explainer(LimeTextExplainer(**lime or {}), algorithm)
    return explainer.explain_instance(text, model, **options)


@pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
def test_negation_is_an_interaction(algorithm):
    exp = explain("this film is not bad at all", algorithm=algorithm)
    assert exp.as_list()[0] == ("not", pytest.approx(0.3, abs=0.02))
    assert next(iter(exp.interactions[1])) == ("not", "bad")
    assert re.search("<td>not × bad</td>", exp.as_html())
    assert pickle.loads(pickle.dumps(exp)).as_list() == exp.as_list()


@pytest.mark.parametrize(
    ("lime", "players", "render"),
    [
        ({}, 2, lambda m: "{0} {1}, {0}".format(*np.where(m, ["so", "good"], ""))),
        (
            {"bow": False, "mask_string": "_"},
            3,
            lambda m: "{} {}, {}".format(*np.where(m, ["so", "good", "so"], "_")),
        ),
        (
            {"split_expression": str.split},
            2,
            lambda m: "{0} {1} {0}".format(*np.where(m, ["so", "good,"], "")),
        ),
        (
            {"char_level": True},
            6,
            lambda m: "".join(c for c in "so good, so" if m["so gd,".index(c)]),
        ),
    ],
    ids=["bag of words", "positions", "tokenizer", "characters"],
)
def test_words_leave_as_in_lime(lime, players, render):
    model = classifier(lambda text: np.sin(sum(map(ord, text)) + len(text) ** 2))
    wanted = truth.shapley(lambda masks: model(map(render, masks))[:, 1], players)
    exp = explain("so good, so", model, lime=lime)
    np.testing.assert_allclose(exp.results[1].values, wanted, atol=1e-9)


def test_a_repeated_word_carries_its_position():
    exp = explain("no no", classifier(lambda text: text == "no no"), lime={"bow": False})
    assert dict(exp.interactions[1]) == {("no [0]", "no [1]"): pytest.approx(1)}


@pytest.mark.parametrize("bow", [True, False])
@pytest.mark.parametrize(("text", "wanted"), [("good", [("good", 0.5)]), ("", []), ("?!", [])])
def test_one_word_or_none(text, wanted, bow):
    exp = explain(text, classifier(lambda t: 0.5 * ("good" in t)), lime={"bow": bow})
    assert exp.as_list() == wanted
    assert "None stands out" in exp.as_html()


def test_num_samples_is_the_budget_and_calls_are_bounded():
    calls = []

    def model(texts):
        calls.append(len(texts))
        return SENTIMENT(texts)

    result = explain(" ".join(f"w{k}" for k in range(30)), model, num_samples=600).results[1]
    assert sum(calls) == result.evaluations + result.context.setup_rows
    assert result.evaluations <= 600 and max(calls) <= 256


def test_users_text_stays_text():
    text = "😀 </script><img src=x> & $a_{$ \x07 not bad"
    lime = {"split_expression": str.split, "class_names": ["<b>", "$x^{$</script>"]}
    exp = explain(text, classifier(lambda t: "</script>" in t and "$" in t), lime=lime)
    page = exp.as_html().partition("</head><body>")[2]
    assert page.count("</script>") == 1 and "<img" not in page and "<b>" not in page
    shown = re.search(r"show_raw_text\((.*), raw_div", page)[1]
    marks, _, raw = json.loads(f"[{shown}]")
    assert raw == text
    units = text.encode("utf-16-le")
    assert all(units[2 * at :].startswith(word.encode("utf-16-le")) for word, at, _ in marks)
    with pytest.warns(UserWarning, match="Glyph 129"):
        figure = explain("🦩 $a_{$ \x07", lime=lime).as_pyplot_figure()
        figure.canvas.draw()
    plt.close(figure)


def test_a_back_end_with_values_alone():
    class LeaveOneOut(gf.Backend):
        def solve(self, game):
            outputs = game(~np.eye(game.n_players + 1, game.n_players, -1, dtype=bool))
            values = outputs[0] - outputs[1:]
            return game.result(values=values, base_value=outputs[0] - values.sum(0), evaluations=3)

    exp = explain("not bad", algorithm=LeaveOneOut())
    assert dict(exp.as_list()) == pytest.approx({"not": 0.6, "bad": 0.3})
    assert "<h3>Interactions" not in exp.as_html()
    with pytest.raises(ValueError, match="gives no interactions"):
        exp.interactions[1]


def test_a_random_model_warns():
    rng = np.random.default_rng(0)
    with pytest.warns(NoisyModelWarning):
        exp = explain("not bad", lambda texts: rng.random((len(texts), 2)))
    assert (exp.results[1].std > 0).all()


def test_errors_name_their_cause():
    with pytest.raises(ValueError, match="for the text 'not '"):
        explain("not bad", classifier(lambda text: np.nan if text == "not " else 0))
    with pytest.raises(KeyError, match="label 0 was not explained"):
        explain("not bad").interactions[0]
    with pytest.raises(TypeError, match="got list"):
        explain(["not bad"])
    with pytest.raises(TypeError, match="LimeTextExplainer"):
        Explainer(SENTIMENT)
    with pytest.warns(UserWarning, match="distance_metric has no effect"):
        explain("not bad", distance_metric="cosine")


def test_texts_of_like_length_share_a_batch():
    lengths = []

    def model(texts):
        lengths.append([len(text.split()) for text in texts])
        return np.tanh(np.outer(lengths[-1], [0.1, -0.1]))

    explain(" ".join(f"w{k}" for k in range(30)), model, num_samples=2000)
    assert sum(len(batch) * max(batch) for batch in lengths) < 1.5 * sum(map(sum, lengths))


@pytest.mark.parametrize(
    ("bow", "emptied"), [(True, "Why?  \n"), (False, "Why? UNKWORDZ UNKWORDZ\n")]
)
def test_segments_are_the_players_and_other_text_stays(bow, emptied):
    seen, threads = set(), set()

    async def model(text: str):
        seen.add(text)
        return [0, "rain" in text]

    text = "Why? It did rain. It did rain.\n"
    wrapper = Explainer(LimeTextExplainer(bow=bow), segments=[(5, 17), (18, 30)])
    exp = wrapper.explain_instance(text, model)
    assert exp.as_list() == [("It did rain.", pytest.approx(0.5))] * 2
    assert sorted(dict(exp.as_map()[1])) == [0, 1]
    assert list(exp.interactions[1].values()) == pytest.approx([-1])
    assert emptied in seen and '["It did rain.", 18, ' in exp.as_html()

    def batch(texts):
        threads.add(threading.current_thread())
        return [[0, "rain" in text] for text in texts]

    exp = wrapper.explain_instance(text, batch, segments="sentences", n_jobs=3)
    assert exp.as_list()[2] == ("Why?", pytest.approx(0)) and len(threads) > 1
