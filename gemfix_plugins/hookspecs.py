"""The plugin contract.

A plugin is a module that marks functions with ``gemfix_plugins.hookimpl`` and is named in the
``gemfix_plugins`` entry-point group. It imports hosts and heavy libraries inside its hooks only.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from gemfix_plugins.backend import Backend
    from gemfix_plugins.games import Game, Imputer

PROJECT = "gemfix_plugins"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def gemfix_backends() -> Mapping[str, Callable[[], "Backend"]]:  # type: ignore[empty-body]
    """Offer back ends: each name with a factory that takes no arguments.

    The name then works as ``algorithm=`` in shap, lime, captum and the benchmark. shap's own
    algorithm names are reserved.
    """


@hookspec(firstresult=True)
def gemfix_imputer(host: str, remover: Any) -> "Imputer | None":
    """Give the imputer for something that a user passed to a host, or return ``None``.

    It then gets all of the host's options. shap and Captum also take an `Imputer` directly.

    Parameters
    ----------
    host
        ``"shap"``, ``"lime"`` or ``"captum"``.
    remover
        shap's masker or background, lime's explainer, or captum's baselines or background.
    """


@hookspec(firstresult=True)
def gemfix_games(
    host: str, remover: Any, model: Any, inputs: Any, options: Mapping[str, Any]
) -> Sequence["Game"] | None:
    """Give one whole game per example, or return ``None``. Such a game applies `options` itself.

    Parameters
    ----------
    host, remover
        As for `gemfix_imputer`. As with any hook, leave out the arguments that you do not need.
    model, inputs
        The function to explain, and shap's examples with an axis for rows, lime's one instance, or
        Captum's tensor or tuple.
    options
        The rest of the host's call.

        - shap: the fields of `gemfix_shap.options.Options`.
        - lime: the other arguments of ``explain_instance`` by name; ``labels``, the sorted outputs
          to return; ``tables``, a dict that lasts as long as the wrapper; ``segments`` for an
          image, and ``text_segments``.
        - Captum: ``target``, ``additional_forward_args``, ``feature_mask``, ``feature_names``,
          ``perturbations_per_eval``, ``perturb_func``, ``checkpoint``; ``is_set``, which is true
          for a background; and ``on_batch``, to call with each count of coalitions.
    """
