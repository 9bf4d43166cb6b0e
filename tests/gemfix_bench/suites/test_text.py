import numpy as np
import pandas as pd
import pytest

from gemfix_bench.session import Session
from gemfix_bench.suites import _sentiment, text

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

WORDS = ["good", "bad", "film", "plot", "the"]


@pytest.fixture
def tiny_model(tmp_path, monkeypatch):
    """An untrained DistilBERT in a folder, so that nothing is downloaded."""
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    (tmp_path / "vocab.txt").write_text("\n".join(vocabulary))
    sizes = {"dim": 8, "hidden_dim": 8, "n_layers": 1, "n_heads": 1, "initializer_range": 0.5}
    config = transformers.DistilBertConfig(vocab_size=len(vocabulary), **sizes)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.DistilBertForSequenceClassification(config).save_pretrained(tmp_path)
    monkeypatch.setattr(_sentiment, "MODEL", str(tmp_path))


def test_absent_tokens_are_masked_and_only_repeats_are_spared(tiny_model):
    model, coalitions = _sentiment.Sentiment(), np.array([[1, 0, 1], [0, 1, 1]], bool)
    found = model(model.tokens("the good film"), coalitions)
    inputs = model.tokenizer(["the [MASK] film", "[MASK] good film"], return_tensors="pt")
    expected = model.network(inputs["input_ids"]).logits.softmax(1)[:, 1].detach()
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    assert abs(found[0] - found[1]) > 1e-4
    assert model.spared == pytest.approx(0, abs=1e-12)
    model(model.tokens("the good film"), coalitions)
    assert model.spared == pytest.approx(sum(seconds for _, seconds in model.known.values()))


def test_the_quick_suite_explains_a_text_of_the_right_length(tiny_model, tmp_path, monkeypatch):
    reviews = pd.DataFrame({"text": ["good", " ".join(WORDS * 5), "bad " * 40], "label": 1})
    reviews.to_csv(tmp_path / "sentiment_imdb.csv", index=False)
    monkeypatch.setattr(text, "ALL_METHODS", ["GEM-FIX", "KernelSHAP"])
    session = Session(tmp_path, "quick")
    report = session.finish(text.run(session))
    scored = report.runs[report.runs["scored"]]
    assert scored["values"].map(len).tolist() == [25, 25]
    changes = report.tables["Mean change, from 10% to 90% masked"]["imdb"]
    np.testing.assert_allclose(changes, scored["change"].map(np.mean))
