"""The game of a language model's answer, whose players are parts of the prompt."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gemfix_captum.interpretable import Prompts, token_names
from gemfix_captum.scoring import Route, Scorer
from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.caching import unlocked_cached_property
from gemfix_plugins.games import Model, ModelGame, checks
from gemfix_plugins.results import Context
from gemfix_plugins.results.context import distinct_names

SAME_LOG_PROBABILITY = 1e-3  # single precision in another order of summation differs by less
_ROUNDINGS = 8
_LEAST_DOUBT = 0.25  # a token that is certain at both ends may not be in between


class Answers:
    """A function of a list of prompts, by the quickest route that agrees with plain calls.

    Routes are tried on the two `ends`, whose plain scores are kept, since every design has them.

    Attributes
    ----------
    is_checked
        Whether a route agreed. If none did, the model is random or depends on its batch.
    is_plain
        Whether the prompts hold more than text, such as an image, and so go one at a time.
    rounding
        For a model of half precision, the standard deviation of each output's rounding error.
    """

    def __init__(self, scorer: Scorer, ends: list[Any]) -> None:
        self.scorer, self._known = scorer, dict[tuple[int, ...], Floats]()
        sequences = list(map(scorer.sequence, ends))  # refuses a long prompt before any work
        scores, of_logits = map(np.array, zip(*map(scorer.alone, ends), strict=True))
        self.is_plain = isinstance(ends[0], Mapping)
        self.route: Route = scorer.padded
        self.is_checked, self.n_rows = False, 0
        slack = SAME_LOG_PROBABILITY + _ROUNDINGS * of_logits
        can_share = max(map(len, sequences)) <= scorer.longest_shared
        for route in [] if self.is_plain else [scorer.shared] * can_share + [scorer.padded]:
            self.n_rows += len(ends)
            with suppress(Exception):  # it refuses the mask, or a batch
                if (np.abs(route(sequences) - scores) <= slack).all():
                    self.route, self.is_checked = route, True
                    self._known = dict(zip(map(tuple, sequences), scores, strict=True))
                    break
        if self.is_checked and self.route == scorer.padded:  # a tree that agrees has shown it
            _require_causal(scorer, ends[-1], scores[-1, 0], slack[-1, 0])
            self.n_rows += 1
        self.rounding = self._of_outputs(scores, of_logits) if of_logits.any() else None

    def __call__(self, prompts: list[Any]) -> Floats:
        if self.is_plain:
            return self.scorer.outputs(np.array([self.scorer.alone(one)[0] for one in prompts]))
        sequences = list(map(self.scorer.sequence, prompts))
        known = [self._known.get(tuple(sequence)) for sequence in sequences]
        new = [sequence for sequence, own in zip(sequences, known, strict=True) if own is None]
        scored = iter(self.route(new) if new else ())
        return self.scorer.outputs(np.array([next(scored) if k is None else k for k in known]))

    @property
    def context(self) -> Context:
        scorer = self.scorer
        names = token_names(scorer.answer, scorer.tokenizer) + ["answer"] * scorer.is_probability
        return Context(
            outputs=tuple(map(str, distinct_names(names))),
            scale="probability" if scorer.is_probability else "log-probability",
            notes=tuple(dict.fromkeys(scorer.notes)),
        )

    def _of_outputs(self, scores: Floats, of_logits: Floats) -> Floats:
        """A logit moves its token's log-probability by 1 - p, and its probability by p(1 - p)."""
        if not self.scorer.is_probability:
            return (of_logits * np.maximum(-np.expm1(scores), _LEAST_DOUBT)).max(0)
        steepest = np.minimum(np.exp(scores).max(0), 0.25) * of_logits.max(0)
        return np.r_[steepest, np.exp(scores.sum(1)).max() * np.hypot.reduce(of_logits.max(0))]


class AnswerGame(ModelGame):
    """Its `Answers` have been checked on the two ends. The usual probes would cost 17 prompts."""

    def __init__(
        self,
        scorer: Scorer,
        calling: Mapping[str, Any],
        imputer: Prompts,
        untouched: list[Any],
        names: Sequence[Any],
        **options: Any,
    ) -> None:
        empty = imputer.impute(None, np.zeros((1, len(names)), bool), np.zeros(1, int))
        self.answers = Answers(scorer, untouched + empty)
        model = Model(self.answers, self.answers.context, **calling)
        super().__init__(model, imputer, None, untouched, names, **options)
        if self.answers.is_checked:
            self._most_probes, imputer.pads = 0, False  # each route orders its own prompts

    @unlocked_cached_property
    def behaviour(self) -> checks.Behaviour:
        found = self._probe(checks.predict_alone(self.model, self.untouched))
        rounding = found.rounding if self.answers.rounding is None else self.answers.rounding
        return replace(found, rounding=rounding, n_inputs=found.n_inputs + self.answers.n_rows)

    def by_draw(self, coalitions: Masks) -> Floats:
        """In lexical order, so that the prompts of a batch share long prefixes."""
        _, order, places = np.unique(coalitions, True, True, axis=0)
        if len(order) < len(coalitions):  # repeats, which a random model answers anew
            return super().by_draw(coalitions)
        return super().by_draw(coalitions[order])[places.ravel()]


def _require_causal(scorer: Scorer, prompt: Any, first_score: float, slack: float) -> None:
    """In one pass, a model that looks ahead would read the answer that it is to predict."""
    (without_the_rest,), _ = replace(scorer, answer=scorer.answer[:1]).alone(prompt)
    if abs(without_the_rest - first_score) > slack:
        raise ValueError(
            "The model's score for a token depends on the tokens after it. LLMAttribution needs "
            "a causal language model, such as one from AutoModelForCausalLM."
        )
