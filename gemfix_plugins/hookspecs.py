"""The plugin contract.

A plugin is a module that marks functions with ``gemfix_plugins.hookimpl`` and is named in the
``gemfix_plugins`` entry-point group. It imports hosts and heavy libraries inside its hooks only.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from gemfix_plugins.backend import Backend
    from gemfix_plugins.games import Game

PROJECT = "gemfix_plugins"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def gemfix_backends() -> Mapping[str, Callable[[], Backend]]:  # type: ignore[empty-body]
    """Offer back ends: each name with a factory that takes no arguments.

    The name then works as ``algorithm=`` in shap, lime, captum and the benchmark. shap's own
    algorithm names are reserved.
    """


@hookspec(firstresult=True)
def gemfix_games(
    host: str, remover: Any, model: Any, inputs: Any, options: Mapping[str, Any]
) -> Sequence[Game] | None:
    """Turn a host's way of removing features into one game per example, or return ``None``.

    Parameters
    ----------
    host
        ``"shap"``, ``"lime"`` or ``"captum"``.
    remover
        shap's masker or background, lime's explainer, or captum's baselines.
    model, inputs
        The function to explain and the examples, as the host received them.
    options
        The rest of the host's call. ``docs/plugins.md`` lists the keys for each host.

    The bundled adapters answer last, so a plugin can take over any remover that it knows.
    """
