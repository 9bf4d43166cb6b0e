import numpy as np
import pytest
import shap
from numpy.testing import assert_allclose

import gemfix_plugins  # noqa: F401
import truth

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "not", "bad", "at", "all"]


def score(texts):
    return [0.5 * ("good" in t) - ("bad" in t) * (1 - 3 * ("not" in t)) + ("!" in t) for t in texts]


@pytest.fixture
def explainer():
    return shap.Explainer(score, shap.maskers.Text(), algorithm="gemfix")


def test_texts_of_unequal_length(explainer):
    e = explainer(["not, bad at all", "good", "", "bad but good"])
    expected = [[1.5, 0.5, 0, 0], [0.5], [], [-1, 0, 0.5]]
    for at, values in enumerate(expected):
        assert_allclose(e[at].values, values, atol=1e-9)
        assert e[at].interaction_values.shape == (len(values),) * 2
    assert e[0].data.tolist() == ["not, ", "bad ", "at ", "all"]
    assert e[3]["good"].values == pytest.approx(0.5)
    assert dict(e[0].interactions) == pytest.approx({("not", "bad"): 3})
    assert not e[2].interactions
    assert e.interactions["term"].tolist() == [("not", "bad")]


def test_one_text_one_word_or_none(explainer):
    assert_allclose(explainer("good").values, [0.5])
    assert explainer([""]).values.shape == (1, 0)


def test_the_model_sees_the_end_of_the_text(explainer):
    assert_allclose(explainer("so good!").values, [0, 1.5], atol=1e-9)


def test_a_repeated_word_carries_its_position():
    def twice(texts):
        return [text.count("very") == 2 for text in texts]

    e = shap.Explainer(twice, shap.maskers.Text(), algorithm="gemfix")("very very good")
    assert e.feature_names == ["very", "very", "good"]
    assert dict(e.interactions) == pytest.approx({("very [0]", "very [1]"): 1})


def test_a_gap_among_texts_is_named(explainer):
    with pytest.raises(TypeError, match="needs strings"):
        explainer(["good", None])


@pytest.mark.parametrize("texts", [["not bad", "good at all"], ["not bad", "good film"]])
def test_shaps_plots_take_several_texts_and_outputs(texts):
    def both(texts):
        return np.outer(score(texts), [-1, 1])

    e = shap.Explainer(both, shap.maskers.Text(), algorithm="gemfix", output_names=["no", "yes"])
    explanation = e(texts)
    for part in (explanation, explanation[0], explanation[0, :, "yes"], explanation[:, :, 1]):
        assert "bad" in shap.plots.text(part, display=False)
    assert "bad" in shap.plots.text(e(texts, outputs="yes"), display=False)
    mean = explanation[:, :, "yes"].mean(0)
    assert dict(zip(mean.feature_names, mean.values, strict=True))["not"] == pytest.approx(1.5)


@pytest.fixture(scope="module")
def tokenizer():
    transformers = pytest.importorskip("transformers")
    vocab = {word: at for at, word in enumerate(WORDS)}
    return transformers.BertTokenizer(vocab, model_input_names=["input_ids", "attention_mask"])


def tiny(kind, config):
    torch = pytest.importorskip("torch")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return kind(config).eval()


def test_a_pipeline_is_explained_on_every_label(tokenizer):
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.BertConfig(
        vocab_size=len(WORDS), num_hidden_layers=1, initializer_range=0.5, **sizes
    )
    network = tiny(transformers.BertForSequenceClassification, config)
    pipeline = transformers.pipeline("text-classification", network, tokenizer=tokenizer)

    def game(masks):
        texts = [" ".join(np.where(mask, ["not", "bad", "at"], "[MASK]")) for mask in masks]
        return network(**tokenizer(texts, return_tensors="pt")).logits.softmax(1).detach()

    explainer = shap.Explainer(pipeline, algorithm="gemfix", seed=7)
    e = explainer(["not bad at", ""])
    assert explainer.backend.seed == 7
    assert e.output_names == ["LABEL_0", "LABEL_1"]
    assert_allclose(e[0].values[1:-1], truth.shapley(game, 3), atol=1e-6)
    assert not e[0].values[[0, -1]].any()
    assert e[0].result.evaluations == 8
    assert not e[1].values.any()


def test_a_language_model_is_explained_on_each_target_token(tokenizer):
    import transformers

    config = transformers.GPT2Config(
        vocab_size=len(WORDS), n_embd=8, n_layer=1, n_head=1, initializer_range=0.5
    )
    config.is_decoder = True
    scorer = shap.models.TeacherForcing(tiny(transformers.GPT2LMHeadModel, config), tokenizer)

    def game(masks):
        texts = [" ".join(np.where(mask, ["not", "bad"], "[MASK]")) for mask in masks]
        return scorer(np.array(texts), np.array(["at all"] * len(texts)))

    explainer = shap.Explainer(scorer, tokenizer, algorithm="gemfix")
    e = explainer(["not bad", "bad"], ["at all", "not"])
    assert_allclose(e[0].values[1:-1], truth.shapley(game, 2), atol=1e-5)
    assert {"at", "all"} <= set(e[0].output_names)
    assert "not" in e[1].output_names
