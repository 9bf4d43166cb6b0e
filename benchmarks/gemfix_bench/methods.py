"""The methods that take part: every registered back end, and the baselines of this hook.

A baseline comes from a module in `gemfix_bench.baselines`, or one named in the ``gemfix_bench``
entry-point group. The hosts never read either.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, NamedTuple

import numpy as np
import pluggy

from gemfix_bench import baselines
from gemfix_bench.problems import Problem
from gemfix_bench.session import Refused
from gemfix_plugins import Backend, GemFix, Result, backends, get_backend
from gemfix_plugins.arrays import Floats, Masks

PROJECT = "gemfix_bench"
OURS, PRINTED, KERNEL_SHAP = "GEM-FIX", "GEM-FIX as printed", "KernelSHAP"
TITLES = {"gemfix": OURS, "gbex": "GBEx"}

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


class Estimate(NamedTuple):
    """A method's answer.

    Attributes
    ----------
    values, std
        A number per player, or per pair in the order of ``np.triu_indices``; its standard error.
    one_off
        Model rows spent on work that all explained rows share. They are reported apart.
    terms
        The players and the coefficient of each Möbius term that the method lists.
    """

    values: Floats
    std: Floats | None = None
    one_off: int = 0
    terms: Sequence[tuple[Sequence[int], float]] | None = None


Setting = Mapping[str, Any]
Estimator = Callable[..., Estimate]
"""From a problem, a budget of evaluations, a seed, and a setting as keywords.

NumPy's global state is seeded too.
"""


@dataclass(frozen=True)
class Method:
    """A way to explain a problem within ``budget * problem.rows_per_evaluation`` model rows.

    Attributes
    ----------
    values, pairs
        Its estimators of each player's value, and of each pair's Shapley interaction index.
    needs, sources
        As for a `Unit`. The module that offers a baseline counts by itself.
    shapley
        Whether it aims at Shapley values. If not, its error against them is not scored.
    slow, on_request
        Unless it is asked for by name, it explains only one prediction of each family; or none.
    backend
        The back end behind it, if it is no baseline.
    settings
        Each is run, and the best for a family and budget is scored; see `scores.at_best`.
    """

    values: Estimator | None = None
    pairs: Estimator | None = None
    needs: Sequence[str] = ()
    sources: Sequence[str] = ()
    shapley: bool = True
    slow: bool = False
    on_request: bool = False
    backend: str | Backend | None = None
    settings: Sequence[Setting] = ({},)


def spelled(setting: Setting) -> str:
    """As it would be passed."""
    return ", ".join(f"{name}={value!r}" for name, value in setting.items())


class Hooks:
    @hookspec
    def gemfix_baselines(self) -> Mapping[str, Method]:  # type: ignore[empty-body]
        """Offer baselines by title. Import their packages inside the estimators only."""


def all_methods() -> dict[str, Method]:
    """Every back end and baseline, installed or not, those on request included."""
    return backend_methods() | baseline_methods()


def backend_methods() -> dict[str, Method]:
    named = {TITLES.get(name, name): backend_method(name) for name in backends()}
    return {OURS: named[OURS], PRINTED: backend_method(GemFix(kernel="paper"))} | named


def baseline_methods() -> dict[str, Method]:
    manager = pluggy.PluginManager(PROJECT)
    manager.add_hookspecs(Hooks)
    for module in iter_modules(baselines.__path__, f"{baselines.__name__}."):
        manager.register(import_module(module.name))
    manager.load_setuptools_entrypoints(PROJECT)
    return {
        title: replace(method, sources=[*method.sources, offer.function.__module__])
        for offer in manager.hook.gemfix_baselines.get_hookimpls()
        for title, method in offer.function().items()  # type: ignore[attr-defined]
    }


def backend_method(algorithm: str | Backend) -> Method:
    sources = ["gemfix_plugins"]
    with suppress(Exception):  # it will fail again in each run, which the report lists
        sources.append(type(get_backend(algorithm)).__module__.partition(".")[0])
    estimators = partial(_solve, algorithm), partial(_solve_pairs, algorithm)
    return Method(*estimators, sources=sources, backend=algorithm)


def on_active_players(peer: Callable[..., Floats]) -> Estimator:
    """An estimator from ``peer(value, n_players, budget, seed, **setting)``.

    `value` takes rows of zeros and ones. Peers, like our back ends, are spared the players that
    are known to change nothing.
    """

    def estimate(problem: Problem, budget: int, seed: int, **setting: Any) -> Estimate:
        game, active = problem.game, problem.game.active

        def value(coalitions: Masks) -> Floats:
            return game(game.widen(np.atleast_2d(coalitions) > 0.5))[:, 0]

        found = np.asarray(peer(value, int(active.sum()), budget, seed, **setting))
        wide = np.zeros((game.n_players,) * found.ndim)
        wide[np.ix_(*[active] * found.ndim)] = found
        return Estimate(wide if wide.ndim == 1 else wide[np.triu_indices(len(wide), 1)])

    return estimate


@contextmanager
def global_seed(seed: int) -> Iterator[None]:
    """shap draws from NumPy's global state, so seed that and put it back afterwards."""
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002


def _solve(algorithm: str | Backend, problem: Problem, budget: int, seed: int) -> Estimate:
    result = get_backend(algorithm, budget=budget, seed=seed).solve(problem.game).single()
    return Estimate(result.values, result.std, _one_off(result, problem))


def _solve_pairs(algorithm: str | Backend, problem: Problem, budget: int, seed: int) -> Estimate:
    result = get_backend(algorithm, budget=budget, seed=seed).solve(problem.game).single()
    if not result.fits:
        raise Refused("gives no interactions")
    pairs = 2 * result.pairwise[np.triu_indices(result.n_players, 1)]
    terms = [term[:2] for term in result.interactions.terms]
    return Estimate(pairs, None, _one_off(result, problem), terms)


def _one_off(result: Result, problem: Problem) -> int:
    """The rows of a back end's own shared work; what the game took to set up is no method's."""
    if result.context.setup_rows == problem.game.context.setup_rows:
        return 0
    return result.context.setup_rows
