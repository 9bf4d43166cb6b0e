"""Find plugins through entry points, and look up what they offer."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

import pluggy

from gemfix_plugins import hookspecs

if TYPE_CHECKING:
    from gemfix_plugins.backend import Backend
    from gemfix_plugins.games import Game
    from gemfix_plugins.results import Result

RESERVED_NAMES = frozenset(
    {"auto", "permutation", "partition", "tree", "kernel", "sampling", "linear", "deep"}
    | {"gradient", "exact", "additive"}
)


class PluginWarning(UserWarning):
    """A plugin, or a part of one, was skipped."""


@contextmanager
def _skipping_if_broken(plugin: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warnings.warn(f"Skipped the plugin {plugin!r}: {error!r}", PluginWarning, stacklevel=3)


def run_startup() -> None:
    """Call the ``gemfix_plugins.startup`` entry points, with which an adapter joins its host."""
    for entry in entry_points(group=f"{hookspecs.PROJECT}.startup"):
        with _skipping_if_broken(entry.value):
            entry.load()()


@cache
def plugin_manager() -> pluggy.PluginManager:
    """The manager, with every installed plugin that loads."""
    manager = pluggy.PluginManager(hookspecs.PROJECT)
    manager.add_hookspecs(hookspecs)
    for entry in entry_points(group=hookspecs.PROJECT):
        with _skipping_if_broken(entry.value):
            manager.register(entry.load(), name=entry.value)
    return manager


def backends() -> dict[str, Callable[[], Backend]]:
    """Every registered back end's name and factory.

    Examples
    --------
    >>> {"gemfix", "gbex"} <= backends().keys()
    True
    """
    offers = plugin_manager().hook.gemfix_backends.get_hookimpls()
    found: dict[str, Callable[[], Backend]] = {}
    # The bundled back ends go first, so that no plugin takes over their names.
    for offer in sorted(offers, key=lambda o: not o.plugin_name.startswith("gemfix_plugins.")):
        with _skipping_if_broken(offer.plugin_name):
            offered: dict[str, Any] = dict(offer.function())  # type: ignore[call-overload]
            if clashes := offered.keys() & (RESERVED_NAMES | found.keys()):
                raise ValueError(f"the names {sorted(clashes)} are reserved or taken")
            found |= offered
    return found


def choices() -> str:
    """What ``algorithm=`` takes, for error messages."""
    return f"{sorted(backends())}, or a configured back end such as gemfix_plugins.GemFix()"


def refit(result: Result) -> Result:
    """By the back end whose name `result` carries, so that a saved one needs nothing else."""
    backend = backends().get(result.algorithm)
    return backend().refit(result) if backend else result


def plugin_games(
    host: str, remover: Any, model: Any, inputs: Any, options: Mapping[str, Any]
) -> Sequence[Game] | None:
    """One game per example, from the first plugin that knows `remover`."""
    return plugin_manager().hook.gemfix_games(
        host=host, remover=remover, model=model, inputs=inputs, options=options
    )
