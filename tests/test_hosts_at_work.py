"""Every host's explainer in a service: pickled, shared by threads, and given workers."""

import copy
import pickle
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shap
import torch
from lime.lime_tabular import LimeTabularExplainer
from lime.lime_text import LimeTextExplainer
from numpy.testing import assert_allclose

import gemfix_captum
import gemfix_lime
import gemfix_plugins as gf
from gemfix_plugins.runs import CheckpointError
from watched import D, Watched, smooth, table

BACKGROUND, ROWS = table(150, 1), table(4, 2)
TEXTS = ["not bad at all", "a good long film", "so dull", "bad, bad and worse"]
BACKENDS = [gf.GemFix(budget=24), gf.GBEx(budget=24, extra_rows=100)]
pytestmark = pytest.mark.filterwarnings("ignore::gemfix_plugins.gbex.holdout.LowFidelityWarning")


def lengths(texts):
    return np.sqrt(np.char.str_len(texts))[:, None] * [1, -1]


def on_tensors(model):
    return lambda x: torch.as_tensor(model(x))


def shap_table(backend):
    explainer = shap.Explainer(lambda x: smooth(x), BACKGROUND, algorithm=backend)
    return explainer, lambda explainer, at: explainer(ROWS[at]).result


def shap_masker(backend):
    masker = shap.maskers.Independent(BACKGROUND[:3])  # it reuses one buffer
    explainer = shap.Explainer(smooth, lambda mask, x: masker(mask, x), algorithm=backend)
    return explainer, lambda explainer, at: explainer(ROWS[at]).result


def shap_text(backend):
    explainer = shap.Explainer(lengths, shap.maskers.Text(r"\W"), algorithm=backend)
    return explainer, lambda explainer, at: explainer(TEXTS[at]).result


def lime_table(backend):
    explainer = gemfix_lime.Explainer(LimeTabularExplainer(BACKGROUND, "regression"), backend)
    return explainer, lambda explainer, at: explainer.explain_instance(ROWS[at], smooth).results[1]


def lime_text(backend):
    explainer = gemfix_lime.Explainer(LimeTextExplainer(), backend)
    return explainer, lambda explainer, at: explainer.explain_instance(TEXTS[at], lengths).results[
        1
    ]


def captum_baseline(backend):
    explainer = gemfix_captum.Explainer(on_tensors(smooth), backend)
    return explainer, lambda explainer, at: explainer.explain(torch.tensor(ROWS[[at]]))[0]


@pytest.fixture
def restless_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("backend", BACKENDS, ids=["gemfix", "gbex"])
@pytest.mark.parametrize(
    "host", [shap_table, shap_masker, shap_text, lime_table, lime_text, captum_baseline]
)
@pytest.mark.usefixtures("restless_threads")
def test_threads_on_a_new_explainer_agree_with_its_pickle(host, backend):
    explainer, explain = host(backend)
    twin = pickle.loads(pickle.dumps(explainer))
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(explain, [explainer] * 4, range(4)))
    for at, found in enumerate(together):
        expected = explain(twin, at)
        assert_allclose(found.values, expected.values, atol=1e-9, rtol=0)
        assert found.context.background == expected.context.background


def test_a_shallow_copy_shares_the_model():
    net = torch.nn.Linear(2, 1)
    assert copy.copy(gemfix_captum.GemFix(net)).forward_func is net


@pytest.mark.parametrize("backend", BACKENDS, ids=["gemfix", "gbex"])
def test_captum_on_workers_and_from_a_checkpoint(tmp_path, backend):
    model, x = Watched(tmp_path), torch.tensor(ROWS)
    explainer = gemfix_captum.Explainer(on_tensors(model), backend, n_jobs=2)
    options = {"background": torch.tensor(BACKGROUND[:60]), "show_progress": True}
    expected = explainer.attribute(x, n_jobs=1, **options)
    # The evaluations or the prediction, and what a later run checks.
    per_row = (24 * 60 if backend is BACKENDS[0] else 2) + 3 * 60
    on_residuals = explainer.explain(x, n_jobs=1, **options).stacked("confirmations").sum()
    for _ in range(2):
        found = explainer.attribute(x, checkpoint=tmp_path, **options)
        assert_allclose(found, expected, atol=1e-9, rtol=0)
        assert 0 < model.rows_in_workers() <= len(x) * per_row + on_residuals
    options["n_jobs"] = 1
    flipped = explainer.attribute(x.flip(0), checkpoint=tmp_path, **options)
    assert_allclose(flipped.flip(0), expected, atol=1e-9, rtol=0)
    options["feature_mask"] = torch.arange(D) // 2
    grouped = explainer.attribute(x[:1], checkpoint=tmp_path, **options)
    assert_allclose(grouped, explainer.attribute(x[:1], **options), atol=1e-9, rtol=0)
    with pytest.raises(CheckpointError, match="background"):
        explainer.attribute(x, background=torch.tensor(BACKGROUND[1:61]), checkpoint=tmp_path)


@pytest.mark.parametrize("where", ["constructor", "call"])
def test_every_host_passes_a_tolerance_on(where):
    class Echo(gf.Backend):
        tolerance = None

        def solve(self, game):
            game(np.ones((1, D), bool))
            values = np.full((D, 1), self.tolerance)
            return game.result(values=values, base_value=[0], evaluations=1, converged=True)

    first, later = (
        {"tolerance": 0.25} if where == place else {} for place in ("constructor", "call")
    )
    shaped = shap.Explainer(smooth, BACKGROUND[:1], algorithm=Echo(), **first)(ROWS[0], **later)
    limed = gemfix_lime.Explainer(LimeTabularExplainer(BACKGROUND, "regression"), Echo(), **first)
    captum = gemfix_captum.Explainer(on_tensors(smooth), Echo(), **first)
    assert shaped.converged and shaped.values[0] == 0.25
    assert limed.explain_instance(ROWS[0], smooth, **later).results[1].values[0] == 0.25
    assert captum.attribute(torch.tensor(ROWS), **later)[0, 0] == 0.25


def test_no_thread_tries_a_masker_out_while_another_uses_it():
    turn, clashes = threading.Lock(), []

    def masker(mask, x):
        if not turn.acquire(blocking=False):
            clashes.append(mask)
            turn.acquire()
        time.sleep(1e-3)  # lets the other threads in
        turn.release()
        return (mask * x)[None]

    explainer = shap.Explainer(smooth, masker, algorithm="gemfix", max_evals=16)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(explainer, ROWS[:4]))
    assert not clashes
