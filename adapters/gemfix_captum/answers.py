"""The example of a language model's answer, whose players are parts of the prompt."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gemfix_captum.interpretable import Prompts, token_names
from gemfix_plugins.games import Example, Model
from gemfix_plugins.results import Context
from gemfix_plugins.results.context import distinct_names
from gemfix_transformers.answers import Answers
from gemfix_transformers.scoring import Scorer


def answer_example(
    scorer: Scorer,
    calling: Mapping[str, Any],
    imputer: Prompts,
    untouched: list[Any],
    names: Sequence[Any],
    **options: Any,
) -> Example:
    """Its `Answers` are checked on the two ends. The usual probes would cost 17 prompts."""
    empty = imputer.impute(None, np.zeros((1, len(names)), bool), np.zeros(1, int))
    answers = Answers(scorer, untouched + empty)
    model = Model(answers, _context(scorer), own_checks=answers.checks(), **calling)
    imputer.pads &= not answers.is_checked  # each route orders its own prompts
    return Example(model, imputer, None, untouched, names, shares_prefixes=True, **options)


def _context(scorer: Scorer) -> Context:
    names = token_names(scorer.answer, scorer.tokenizer) + ["answer"] * scorer.is_probability
    return Context(
        outputs=tuple(map(str, distinct_names(names))),
        scale="probability" if scorer.is_probability else "log-probability",
        notes=tuple(dict.fromkeys(scorer.notes)),
    )
