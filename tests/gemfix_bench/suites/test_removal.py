import numpy as np
import pandas as pd
import pytest
import shap

from gemfix_bench.methods import OURS
from gemfix_bench.session import Session
from gemfix_bench.suites import removal

pytest.importorskip("skimage")
transformers = pytest.importorskip("transformers")


@pytest.mark.parametrize("method", [OURS, removal.PEER])
def test_the_fall_is_that_of_the_strongest_patches(method):
    weights, image = np.random.default_rng(0).random(16) / 50, np.ones((4, 4, 1))

    def logits(images):
        return np.reshape(images, (-1, 16)) @ weights[:, None] * [0, 1]

    units = np.arange(16).reshape(image.shape)
    masker = shap.maskers.Image(0, image.shape)
    case = removal.Case(image, masker, logits, units, lambda cut: image * ~cut)
    found = removal.removal_curve(lambda: case, method, 256)
    np.testing.assert_allclose(found["fall"], np.sort(weights)[::-1].cumsum()[:15], rtol=1e-3)


def test_the_quick_suite_runs_on_small_networks(tmp_path, monkeypatch):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "##ly", "coat"]
    tokenizer = transformers.BertTokenizer(vocab={word: at for at, word in enumerate(words)})
    sizes = {"vocab_size": len(words), "dim": 8, "hidden_dim": 8, "n_layers": 1, "n_heads": 1}
    reader = transformers.DistilBertForSequenceClassification(
        transformers.DistilBertConfig(**sizes)
    )
    sizes = {"embedding_size": 4, "hidden_sizes": [4], "depths": [1], "layer_type": "basic"}
    viewer = transformers.ResNetForImageClassification(transformers.ResNetConfig(**sizes))
    loaded = {removal.DISTILBERT: [tokenizer, reader.eval()], removal.RESNET: [viewer.eval()]}
    monkeypatch.setattr(removal, "_load", lambda name, *kinds: loaded[name])
    texts = pd.DataFrame({"text": ["badly good coat " * 6, "good coat " * 9], "label": [0, 1]})
    texts.to_csv(tmp_path / "reviews_long.csv", index=False)

    assert removal.review("badly good").units.tolist() == [-1, 0, 0, 1, -1]
    session = Session(tmp_path, "quick")
    report = session.finish(removal.run(session))
    assert set(report.runs["status"]) == {"ok"}
    assert report.tables["Mean fall in log-odds"]["of"].tolist() == [2, 1]
    assert "as much as Partition" in report.to_html()
