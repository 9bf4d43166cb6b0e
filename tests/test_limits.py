"""Each stated limit refuses before the work, in a process that has little memory to spare."""

import resource
from pathlib import Path

import numpy as np
import pytest
import shap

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
