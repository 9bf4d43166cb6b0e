"""An answer's scores as a function of prompts, by a route that has been checked."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.model import OwnChecks
from gemfix_transformers.scoring import Route, Scorer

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
        self._at_ends = scores, of_logits

    def checks(self, *, of_log_odds: bool = False) -> OwnChecks:
        """For a model that gives these scores, or else their log-odds, which move as logits do."""
        scores, of_logits = self._at_ends
        rounding = of_logits.max(0) if of_log_odds else self._of_outputs(scores, of_logits)
        return OwnChecks(self.is_checked, rounding if of_logits.any() else None, self.n_rows)

    def __call__(self, prompts: list[Any]) -> Floats:
        if self.is_plain:
            return self.scorer.outputs(np.array([self.scorer.alone(one)[0] for one in prompts]))
        sequences = list(map(self.scorer.sequence, prompts))
        known = [self._known.get(tuple(sequence)) for sequence in sequences]
        new = [sequence for sequence, own in zip(sequences, known, strict=True) if own is None]
        scored = iter(self.route(new) if new else ())
        return self.scorer.outputs(np.array([next(scored) if k is None else k for k in known]))

    def _of_outputs(self, scores: Floats, of_logits: Floats) -> Floats:
        """A logit moves its token's log-probability by 1 - p, and its probability by p(1 - p)."""
        if not self.scorer.is_probability:
            return (of_logits * np.maximum(-np.expm1(scores), _LEAST_DOUBT)).max(0)
        steepest = np.minimum(np.exp(scores).max(0), 0.25) * of_logits.max(0)
        return np.r_[steepest, np.exp(scores.sum(1)).max() * np.hypot.reduce(of_logits.max(0))]


def _require_causal(scorer: Scorer, prompt: Any, first_score: float, slack: float) -> None:
    """In one pass, a model that looks ahead would read the answer that it is to predict."""
    (without_the_rest,), _ = replace(scorer, answer=scorer.answer[:1]).alone(prompt)
    if abs(without_the_rest - first_score) > slack:
        raise ValueError(
            "The model's score for a token depends on the tokens after it. An answer needs "
            "a causal language model, such as one from AutoModelForCausalLM."
        )
