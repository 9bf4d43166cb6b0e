"""Each stated limit refuses before the work, in a process that has little memory to spare."""

import resource
from pathlib import Path

import numpy as np
import pytest
import shap
from scipy import sparse

import gemfix_plugins as gf
from gemfix_plugins import limits
from gemfix_plugins.results import KnownFit, Term, archive
from gemfix_plugins.results.closed_form import ClosedForm

SPARE_BYTES = 2**29
STATUS = Path("/proc/self/statm")
pytestmark = pytest.mark.skipif(not STATUS.exists(), reason="the memory cap needs Linux")


@pytest.fixture(autouse=True)
def memory_cap():
    gf.GemFix(budget=16).explain_game(count, 5), gf.GBEx()  # load the libraries first
    before = resource.getrlimit(resource.RLIMIT_AS)
    in_use = int(STATUS.read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + SPARE_BYTES, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


def count(z):
    return z.sum(1)


def never(z):
    raise AssertionError("the model was called")


def vocabulary(x):
    return np.zeros((len(x), 50_000))


def bare(n_players, terms=()):
    fit = KnownFit(ClosedForm(n_players, ()), terms)
    return gf.Result(values=np.ones(n_players), base_value=0, evaluations=2, fits=(fit,))


@pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
@pytest.mark.parametrize(
    ("n_players", "budget", "named"),
    [(10**10, None, "features"), (10**5, None, "features"), (100, 10**10, "evaluations")],
)
def test_players_and_budget(algorithm, n_players, budget, named):
    with pytest.raises(ValueError, match=named):
        gf.get_backend(algorithm, budget=budget).explain_game(never, n_players)


@pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
def test_outputs(algorithm):
    with pytest.raises(ValueError, match="limit is 4,096 outputs"):
        gf.get_backend(algorithm).explain_game(vocabulary, 12)
    explainer = shap.Explainer(vocabulary, np.eye(60, 3), algorithm=algorithm)
    with pytest.raises(ValueError, match="limit is 4,096 outputs"):
        explainer(np.ones(3))


@pytest.mark.parametrize(
    ("backend", "n_players"),
    [
        (gf.GBEx(budget=2**21 + 1), 30),
        (gf.GBEx(budget=2**20), 20),
        (gf.GBEx(method="paper"), 1000),
        (gf.GemFix(budget=2**21), 21),
    ],
)
def test_a_design_that_would_not_fit(backend, n_players):
    with pytest.raises(ValueError, match="limit is"):
        backend.explain_game(never, n_players)


@pytest.mark.parametrize(("n_background", "link"), [(50, None), (200, np.arctan)])
def test_evaluations_times_outputs_times_groups(n_background, link):
    background = np.random.default_rng(0).normal(size=(n_background, 30))
    settings = {"algorithm": "gemfix"} | ({"link": link} if link else {})
    explainer = shap.Explainer(lambda x: x[:, :1].repeat(400, 1), background, **settings)
    with pytest.raises(ValueError, match="evaluations times outputs"):
        explainer(np.ones(30), max_evals=2**20 if link else 16_384)


def test_sampling_a_background_for_many_outputs():
    background = np.random.default_rng(0).normal(size=(20_000, 3))
    explainer = shap.Explainer(lambda x: x[:, :1].repeat(4096, 1), background, algorithm="gemfix")
    with pytest.raises(ValueError, match="background rows times outputs"):
        explainer(np.ones(3))


@pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
def test_evaluations_of_a_wide_sparse_row(algorithm):
    row = sparse.csr_array(([1.0] * 16, ([0] * 16, range(16))), shape=(1, 2**17))
    explainer = shap.Explainer(lambda x: np.ravel(x.sum(1)), 0 * row, algorithm=algorithm)
    with pytest.raises(ValueError, match="evaluations times features"):
        explainer(row, max_evals=2**16)


def test_a_few_of_many_outputs_may_be_chosen():
    explainer = shap.Explainer(vocabulary, np.zeros((1, 3)), algorithm="gemfix")
    assert explainer(np.ones(3), outputs=[7, 49_999]).values.shape == (3, 2)


def test_logged_outputs():
    with pytest.raises(ValueError, match="limit is 4,096 outputs"):
        gf.GBEx().fit(np.eye(10), vocabulary(range(10)))


def test_tables_of_pairs():
    with pytest.raises(ValueError, match=r"limit is .* cells"):
        _ = bare(100_000).pairwise
    explainer = shap.Explainer(count, np.zeros((1, 3000)), algorithm="gemfix")
    with pytest.raises(ValueError, match=r"limit is .* interaction values"):
        _ = explainer(np.eye(100, 3000)).interaction_values


def test_graphs():
    with pytest.raises(ValueError, match=r"limit is .* nodes"):
        _ = bare(limits.MAX_GRAPH_ITEMS, [Term((0, 1), 1.0)]).graph


def test_a_graph_is_refused_before_the_search_for_terms(monkeypatch):
    monkeypatch.setattr(limits, "MAX_GRAPH_ITEMS", 10)
    unsearched = [map(never, [0]) for _ in range(3)]
    with pytest.raises(ValueError, match=r"limit is .* nodes"):
        _ = bare(11, unsearched[0]).graph
    with pytest.raises(ValueError, match=r"limit is .* nodes"):
        _ = gf.Results([bare(2, unsearched[1]), bare(11)]).graph
    with pytest.raises(ValueError, match=r"limit is .* nodes"):
        _ = gf.Results([bare(6, [Term((0, 1, 2, 3), 1.0)]), bare(6, unsearched[2])]).graph


def test_files(tmp_path):
    path = tmp_path / "saved"
    bare(2).save(path)
    with pytest.raises(ValueError, match=r"limit is .* bytes"):
        archive.write(path, "k", [np.broadcast_to(False, limits.MAX_SAVED_BYTES)])
    assert gf.load(path).n_players == 2
    with path.open("wb") as file:
        file.truncate(2 * limits.MAX_FILE_BYTES)  # a hole, which takes no room on the disk
    with pytest.raises(ValueError, match=r"limit is .* bytes"):
        gf.load(path)
