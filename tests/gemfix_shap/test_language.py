"""transformers' tasks on tiny networks, against references that take one text at a time."""

import io
from contextlib import ExitStack

import numpy as np
import pytest
import shap
from numpy.testing import assert_allclose
from scipy.special import logit

import gemfix_plugins as gf
import truth

transformers = pytest.importorskip("transformers")
torch = pytest.importorskip("torch")
tokenizers = pytest.importorskip("tokenizers")

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "not", "bad", "at", "all", "."]
SIZES = {"vocab_size": len(WORDS), "initializer_range": 0.7}
PASSAGES = ["not bad at all.", "bad.", "at all."]
TEXT = " ".join(PASSAGES)


def tokenizer_for(is_bert=True, **options):
    vocabulary = {word: at for at, word in enumerate(WORDS)}
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    if is_bert:
        inner.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
        options |= {f"{word[1:-1].lower()}_token": word for word in WORDS[:5]}
    names = ["input_ids", "attention_mask"]
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, model_input_names=names, **options
    )


def seeded(kind, config):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return kind(config).eval().requires_grad_(False)


def bert(head, labels=("no", "yes")):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, **SIZES}
    names = {"id2label": dict(enumerate(labels)), "label2id": {n: k for k, n in enumerate(labels)}}
    config = transformers.BertConfig(num_hidden_layers=1, **sizes, **names)
    return seeded(getattr(transformers, f"BertFor{head}"), config)


def gpt():
    ends = {"bos_token_id": 3, "eos_token_id": 3}
    config = transformers.GPT2Config(n_embd=8, n_layer=1, n_head=1, **ends, **SIZES)
    return seeded(transformers.GPT2LMHeadModel, config)


def explainer(model, masker=None, **options):
    return shap.Explainer(model, masker, algorithm="gemfix", **options)


def of_passages(score):
    """The Shapley values of a function of one text."""
    return truth.shapley(
        lambda masks: np.array([score(" ".join(np.array(PASSAGES)[mask])) for mask in masks]), 3
    )


@pytest.mark.parametrize(
    "settings", [{}, {"pad_token": "[PAD]"}, {"pad_token": "[PAD]", "padding_side": "left"}]
)
def test_an_answers_log_probability_whichever_side_is_padded(settings):
    network, tokenizer = gpt(), tokenizer_for(False, eos_token="[SEP]", **settings)

    def alone(prompt):
        ids = (tokenizer(prompt)["input_ids"] or [3]) + [7, 8]
        return network(torch.tensor([ids])).logits[0].log_softmax(1)[[-3, -2], [7, 8]].numpy()

    options = {"segments": "sentences"}
    e = explainer(network, tokenizer, model_output="log_probability", **options)(TEXT, "at all")
    assert (tokenizer.pad_token, tokenizer.padding_side) == (
        settings.get("pad_token"),
        settings.get("padding_side", "right"),
    )
    assert_allclose(e.values, of_passages(alone), atol=1e-5)
    assert_allclose(e.total().values, of_passages(lambda text: alone(text).sum()), atol=1e-5)
    assert (e.result.context.scale, e.result.context.notes) == ("log-probability", ())
    odds = explainer(shap.models.TeacherForcing(network, tokenizer), tokenizer, **options)
    expected = of_passages(lambda text: logit(np.exp(alone(text).astype(float))))
    assert_allclose(odds(TEXT, "at all").values, expected, atol=1e-4)


@pytest.mark.parametrize("answer", [("at all",), ()])
def test_a_network_in_training_runs_without_dropout_and_is_put_back(answer):
    network, tokenizer = gpt(), tokenizer_for(False, eos_token="[SEP]")
    made = explainer(network, tokenizer, segments="sentences", model_kwargs={"max_new_tokens": 2})
    expected = made(TEXT, *answer).values
    network.train().lm_head.eval()
    modes = [module.training for module in network.modules()]
    assert_allclose(made(TEXT, *answer).values, expected)
    assert [module.training for module in network.modules()] == modes


def test_a_shared_network_trains_again_only_after_the_last_call():
    from gemfix_transformers.scoring import evaluating

    network = gpt().train()
    first = ExitStack()
    first.enter_context(evaluating(network))
    with evaluating(network) as was_training:
        first.close()  # as another thread would
        assert was_training and not network.training
    assert network.training


@pytest.mark.parametrize("scale", [None, "log_probability"])
def test_an_answer_needs_few_checks_and_its_bars_count_half_precision(scale):
    def explained(network):
        made = explainer(network, tokenizer_for(False, eos_token="[SEP]"), model_output=scale)
        return made(TEXT, "at all", segments="sentences", outputs=[1]).result

    single, half = explained(gpt()), explained(gpt().bfloat16())
    assert single.exact and single.context.setup_rows <= 5
    assert not half.exact and (np.abs(half.values - single.values) < 8 * half.std).all()


def test_an_encoder_and_decoder():
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 1}
    config = transformers.T5Config(vocab_size=len(WORDS), decoder_start_token_id=0, **sizes)
    network, tokenizer = seeded(transformers.T5ForConditionalGeneration, config), tokenizer_for()

    def alone(text):
        inputs = tokenizer(text, return_tensors="pt")
        logits = network(**inputs, labels=torch.tensor([[2, 7, 8]])).logits
        return logits[0].log_softmax(1)[[1, 2], [7, 8]].numpy()

    made = explainer(network, tokenizer, segments="sentences", model_output="log_probability")
    assert_allclose(made(TEXT, "at all").values, of_passages(alone), atol=1e-5)


def test_a_generated_answer_is_the_pipelines_greedy_one():
    network, tokenizer = gpt(), tokenizer_for(False, eos_token="[SEP]")
    length = {"max_new_tokens": 3, "suppress_tokens": [0, 1, 2, 3, 4]}
    pipeline = transformers.pipeline("text-generation", network, tokenizer=tokenizer, **length)
    greedy = pipeline(TEXT, do_sample=False, return_full_text=False)[0]["generated_text"].split()
    file = io.BytesIO()
    explainer(network, tokenizer, segments="sentences", model_kwargs=length).save(file)
    loaded = shap.Explainer.load(io.BytesIO(file.getvalue()))
    for made in (explainer(pipeline, segments="sentences"), loaded):
        e = made(TEXT)
        assert list(e.output_names) == greedy
        assert e.result.context.background == "sentences deleted"


def test_answers_of_unequal_length_have_totals():
    made = explainer(gpt(), tokenizer_for(False, eos_token="[SEP]"), segments="sentences")
    for texts in ([TEXT, "bad. not."], [TEXT, TEXT]):
        e = made(texts, ["at all", "not"], error_bounds=True)
        for row in range(2):
            for total in (e.total()[row], e[row].total()):
                assert_allclose(total.values, np.sum(e[row].values, -1), atol=1e-9)
                assert total.result.prediction == pytest.approx(e.result[row].prediction.sum())
        for shown in (e[1], e.total(), e.total()[0]):  # shap draws no ragged outputs at once
            assert "bad" in shap.plots.text(shown, display=False)
        assert "bad" in gf.report(e.total()).html


@pytest.mark.parametrize("multi_label", [False, True])
def test_zero_shot(multi_label):
    network = bert("SequenceClassification", ["contradiction", "neutral", "entailment"])
    pipeline = transformers.pipeline("zero-shot-classification", network, tokenizer=tokenizer_for())
    labels, settings = ["not", "all", "bad"], {"multi_label": multi_label}

    def alone(text):
        ranked = pipeline(text or " ", labels, **settings)
        return [ranked["scores"][ranked["labels"].index(label)] for label in labels]

    e = explainer(pipeline, candidate_labels=labels, model_kwargs=settings, segments="sentences")(
        TEXT
    )
    assert list(e.output_names) == labels
    assert_allclose(e.values, of_passages(alone), atol=1e-5)
    with pytest.raises(TypeError, match="candidate_labels"):
        explainer(pipeline)(TEXT)


def test_an_entity_is_followed_to_its_own_place():
    network, tokenizer = bert("TokenClassification", ["B-X", "B-Y"]), tokenizer_for()
    pipeline = transformers.pipeline("ner", network, tokenizer=tokenizer)
    words = np.array(["bad", "not", "bad"])
    found = pipeline("bad not bad")

    def alone(mask):
        chances = network(**tokenizer(" ".join(words[mask]), return_tensors="pt")).logits.softmax(2)
        labels = [network.config.label2id[entity["entity"]] for entity in found]
        return mask * chances[0, mask.cumsum(), labels].numpy()

    expected = truth.shapley(lambda masks: np.array(list(map(alone, masks))), 3)
    e = explainer(pipeline, segments="words", mask_token="")("bad not bad")
    assert_allclose(e.values, expected, atol=1e-5)
    assert e.output_names[1] == f"not: {found[1]['entity']}"
    assert_allclose(
        explainer(pipeline, mask_token="")("bad not bad").values[1:-1], expected, atol=1e-5
    )
    both = explainer(network, tokenizer)(["bad not bad", ""])
    assert both.result[1].context.outputs == ("no entity",)


def test_a_question_stays_and_its_answer_counts_wherever_it_is():
    network, tokenizer = bert("QuestionAnswering"), tokenizer_for()

    def alone(context):
        inputs = tokenizer(["not"], [context], return_tensors="pt")
        ids, outputs = inputs["input_ids"][0], network(**inputs)
        allowed = [0, *range(3, len(ids) - 1)]
        start, end = (logits[0, allowed].softmax(0) for logits in outputs[:2])
        return float((start[:-1] * end[1:])[ids[allowed][:-1] == 7].sum())

    made = explainer(network, tokenizer, segments="sentences")
    e = made(TEXT, "at all", question="not")
    assert_allclose(e.values, of_passages(alone), atol=1e-6)
    own = made([{"question": "not", "context": TEXT}])
    assert own.output_names in TEXT
    with pytest.raises(TypeError, match="question="):
        made(TEXT)
    with pytest.raises(ValueError, match="not whole words"):
        made(TEXT, "ba", question="not")


def test_a_context_is_read_in_windows():
    made = explainer(bert("QuestionAnswering"), tokenizer_for(model_max_length=16))
    e = made("not " * 30 + "bad", "bad", question="at", segments=["bad"])
    assert e.values[1] > 0 == e.base_values


def test_other_pipelines_are_refused():
    pipeline = transformers.pipeline("fill-mask", bert("MaskedLM"), tokenizer=tokenizer_for())
    with pytest.raises(TypeError, match="fill-mask pipeline cannot"):
        explainer(pipeline)
    e = explainer(lambda texts: list(map(len, texts)), pipeline, segments="sentences")(TEXT)
    assert e.values.sum() == pytest.approx(len(TEXT))
