"""Turn one lime call into a game."""

from collections.abc import Mapping
from typing import Any

from gemfix_lime.image import ImageInstance
from gemfix_lime.instance import Instance
from gemfix_lime.tabular import RecurrentInstance, TabularInstance
from gemfix_lime.text import TextInstance
from gemfix_plugins.games import Game

# The recurrent explainer is a kind of tabular one, so it comes first.
_KINDS = (RecurrentInstance, TabularInstance, TextInstance, ImageInstance)


def kind_of(explainer: Any) -> type[Instance] | None:
    return next((kind for kind in _KINDS if isinstance(explainer, kind.lime_type)), None)


def pose(explainer: Any, model: Any, data: Any, options: Mapping[str, Any]) -> list[Game] | None:
    kind = kind_of(explainer)
    return [kind(explainer, model, data, options).game(options["labels"])] if kind else None
