"""GEM-FIX and GBEx: Shapley values, interactions, graphs and error bars for any black box."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gemfix_plugins.hookspecs import hookimpl
from gemfix_plugins.registry import backends, run_startup

if TYPE_CHECKING:
    from gemfix_plugins import plots
    from gemfix_plugins.backend import Backend, get_backend
    from gemfix_plugins.games import Game, Imputer, PerInput
    from gemfix_plugins.gbex import GBEx
    from gemfix_plugins.gemfix import GemFix
    from gemfix_plugins.loading import load
    from gemfix_plugins.reporting import report
    from gemfix_plugins.results import Result, Results
    from gemfix_plugins.tabular.conditional import Conditional
    from gemfix_plugins.tabular.weights import Background

__all__ = [
    "Backend",
    "Background",
    "Conditional",
    "GBEx",
    "Game",
    "GemFix",
    "Imputer",
    "PerInput",
    "Result",
    "Results",
    "backends",
    "get_backend",
    "hookimpl",
    "load",
    "plots",
    "report",
]

_HOMES = {
    "Backend": "backend",
    "Background": "tabular.weights",
    "Conditional": "tabular.conditional",
    "GBEx": "gbex",
    "Game": "games",
    "GemFix": "gemfix",
    "Imputer": "games",
    "PerInput": "games",
    "Result": "results",
    "Results": "results",
    "get_backend": "backend",
    "load": "loading",
    "report": "reporting",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module(f"{__name__}.plots")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


run_startup()
