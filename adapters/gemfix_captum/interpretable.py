"""Captum's ``TextTemplateInput`` and other interpretable inputs as imputers."""

import copy
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
import torch
from captum.attr import InterpretableInput, ProductBaselines, TextTemplateInput, TextTokenInput

from gemfix_plugins.arrays import Indices, Masks
from gemfix_plugins.games import Imputer
from gemfix_plugins.games.sample import Sample
from gemfix_plugins.threads import lock_for

N_DRAWS = 16
_HEAVY_TAILS = 2  # a variance from so few draws: Student's t with 4 degrees of freedom, squared
PROMPTS_PER_CALL = 64


@dataclass(eq=False)
class Prompts(Imputer):
    """Its batches are lists of whatever an input's ``to_model_input`` gives.

    Attributes
    ----------
    variants
        For each draw, a copy of the input with fixed baselines.
    is_sampled
        Whether the draws are a sample of the possible baselines.
    """

    variants: list[InterpretableInput]
    is_sampled: bool = False
    advice = "The template must give the same text for the same values."

    def __post_init__(self) -> None:
        self.n_draws = len(self.variants)
        self.pads = isinstance(self.variants[0], TextTemplateInput)

    @classmethod
    def of(cls, prompt: InterpretableInput, n_draws: int | None, seed: int) -> "Prompts":
        """Baselines that are a function are drawn here, once, so each coalition has one value."""
        count = N_DRAWS if n_draws is None else n_draws
        if not isinstance(count, Integral) or count < 2:
            raise ValueError(f"n_draws must be a whole number, 2 or more, got {n_draws!r}.")
        if not has_random_baselines(prompt):
            if n_draws is not None:
                raise ValueError("n_draws needs a TextTemplateInput whose baselines are callable.")
            return cls([prompt])
        every = _every_baseline(prompt.baselines, count)
        drawn = every or _draw(prompt.baselines, count, seed)
        return cls([_with_baselines(prompt, each) for each in drawn], is_sampled=not every)

    @property
    def description(self) -> str:
        if self.n_draws == 1:
            return "the input's baselines"
        return f"the mean over {self.n_draws:,} {'drawn ' * self.is_sampled}baselines"

    @property
    def sample(self) -> Sample | None:
        """What makes the error bars count the baselines that were not drawn."""
        if not self.is_sampled:
            return None
        ones = np.ones(self.n_draws)
        no_effects = np.zeros((self.n_draws, self.variants[0].n_itp_features, 1))
        return Sample(np.arange(self.n_draws), ones, _HEAVY_TAILS * ones, no_effects, no_effects[0])

    @property
    def contents(self) -> list[Any]:
        """For a checkpoint to know the input by."""
        ones = self.variants[0].to_tensor()
        ends = [each.to_model_input(z) for each in self.variants for z in (ones, 0 * ones)]
        return [ends, self.feature_names(None)]

    def impute(self, example: Any, coalitions: Masks, draws: Indices) -> list[Any]:
        present = torch.tensor(coalitions).to(self.variants[0].to_tensor().dtype)
        pairs = zip(present[:, None], draws, strict=True)
        return [self.variants[draw].to_model_input(row) for row, draw in pairs]

    def feature_names(self, example: Any) -> list[str]:
        """A template's keys or else its values, joined within a group; or the decoded tokens."""
        prompt = self.variants[0]
        if isinstance(prompt, TextTokenInput):
            return token_names(prompt.itp_tensor[0].tolist(), prompt.tokenizer)
        if not isinstance(prompt, TextTemplateInput):
            return list(prompt.values)
        names = np.array([_readable(str(name)) for name in prompt.dict_keys or prompt.values])
        return [" + ".join(names[members]) for members in _members(prompt)]

    def differs(self, example: Any, draws: Indices) -> Masks | None:
        prompt = self.variants[0]
        if isinstance(prompt, TextTokenInput):
            return (prompt.itp_tensor != prompt.baselines).cpu().numpy()
        if not isinstance(prompt, TextTemplateInput) or self.is_sampled:
            return None  # a baseline that was not drawn may differ
        unequal = [
            [repr(a) != repr(b) for a, b in zip(prompt.values, each.baselines, strict=True)]
            for each in self.variants
        ]
        return np.array(unequal, bool)[draws] @ _members(prompt).T

    def rows_per_call(self, example: Any) -> int:
        return PROMPTS_PER_CALL

    def describe(self, inputs: list[Any]) -> str | None:
        return f"the text {inputs[0]!r}" if isinstance(inputs[0], str) else None


def has_random_baselines(prompt: InterpretableInput) -> bool:
    return isinstance(prompt, TextTemplateInput) and callable(prompt.baselines)


def token_names(ids: list[int], tokenizer: Any) -> list[str]:
    return [_readable(tokenizer.decode([token])) for token in ids]


def _readable(text: str) -> str:
    return " ".join(text.split()) or repr(text)


def _members(template: TextTemplateInput) -> Masks:
    """``(players, values)``, with the groups in Captum's own order."""
    groups = template.formatted_mask if template.mask else range(template.n_features)
    return np.arange(template.n_itp_features)[:, None] == np.array(groups)


def _every_baseline(baselines: Any, most: int) -> list[Any]:
    """All combinations of a ``ProductBaselines``, or none if they are more than `most`."""
    if type(baselines) is not ProductBaselines:  # a subclass may draw otherwise
        return []
    if math.prod(map(len, baselines.baseline_values)) > most:
        return []
    fixed, found = copy.copy(baselines), []
    for chosen in product(*baselines.baseline_values):
        fixed.baseline_values = [[value] for value in chosen]
        found += _draw(fixed, 1, 0)
    return found


def _draw(baselines: Callable[[], Any], count: int, seed: int) -> list[Any]:
    """Such functions draw from global generators, which are seeded and then put back."""
    with lock_for(torch.random), torch.random.fork_rng():
        states = random.getstate(), np.random.get_state()  # noqa: NPY002
        random.seed(int(seed))
        np.random.seed(seed % 2**32)  # noqa: NPY002
        torch.manual_seed(seed)
        try:
            return [copy.copy(baselines()) for _ in range(count)]
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])  # noqa: NPY002


def _with_baselines(template: TextTemplateInput, baselines: Any) -> TextTemplateInput:
    keys, fixed = template.dict_keys, copy.copy(template)
    if keys and isinstance(baselines, dict) and set(keys) <= set(baselines):
        fixed.baselines = [baselines[key] for key in keys]
    elif not keys and isinstance(baselines, list) and len(baselines) == template.n_features:
        fixed.baselines = baselines
    else:
        wanted = f"a dict with the keys {keys}" if keys else f"a list of {template.n_features}"
        raise ValueError(f"The baselines function must return {wanted}, got {baselines!r}.")
    return fixed
