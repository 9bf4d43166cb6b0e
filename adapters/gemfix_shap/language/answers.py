"""A language model's answer, scored token by token under other prompts (teacher forcing)."""

import sys
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.threads import lock_for

DEFAULT_NEW_TOKENS = 32


class Answer:
    """One output for each token of the answer to `prompt`: the given one, or else the greedy one.

    Parameters
    ----------
    pipeline
        If the network came in one. It generates with its own settings, and may have a prefix.
    given
        A string or token ids.
    settings
        For generating.
    """

    def __init__(
        self,
        network: Any,
        tokenizer: Any,
        pipeline: Any,
        prompt: str,
        given: Any,
        settings: Mapping[str, Any],
    ) -> None:
        from gemfix_transformers.answers import Answers  # it imports torch
        from gemfix_transformers.scoring import Scorer, evaluating

        self.network, self.tokenizer = network, tokenizer
        self.prefix = getattr(pipeline, "prefix", None) or ""
        self.is_causal = not network.config.is_encoder_decoder
        scorer = Scorer(network, tokenizer, network.device, [])
        with evaluating(network), lock_for(tokenizer):
            if given is None:
                encoded = scorer.sequence(self.prefix + prompt)
                ids = self._generate(pipeline, prompt, encoded, {"do_sample": False, **settings})
            else:
                ids = self._tokenize(given) if isinstance(given, str) else list(map(int, given))
            scorer.opening, scorer.answer = self._without_special(ids, is_generated=given is None)
            tokens = [tokenizer.decode([token]) or " " for token in scorer.answer]
        if not tokens:
            raise ValueError(f"The answer to {prompt[:80]!r} is empty. Pass one that has text.")
        self.output_names = [token.strip() or token for token in tokens]
        whole = self.prefix + prompt
        with evaluating(network):
            self.answers = Answers(scorer, [whole, whole[: len(whole) // 2 + 1]])

    def log_probability(self, prompts: Sequence[str]) -> Floats:
        from gemfix_transformers.scoring import evaluating

        with evaluating(self.network):
            return self.answers([self.prefix + str(prompt) for prompt in prompts])

    def log_odds(self, prompts: Sequence[str]) -> Floats:
        scores = self.log_probability(prompts)
        return scores - np.log(-np.expm1(scores))

    def _tokenize(self, answer: str) -> list[int]:
        if self.is_causal:
            return self.tokenizer(answer, add_special_tokens=False)["input_ids"]
        start = self.network.generation_config.decoder_start_token_id
        start = self.network.generation_config.bos_token_id if start is None else start
        return [start, *self.tokenizer(text_target=answer)["input_ids"]]

    def _generate(
        self, pipeline: Any, prompt: str, encoded: list[int], settings: dict[str, Any]
    ) -> list[int]:
        if pipeline is None:
            ids = sys.modules["torch"].tensor([encoded], device=self.network.device)
            settings = self._default_settings(len(encoded), settings) | settings
            made = self.network.generate(ids, attention_mask=ids.new_ones(ids.shape), **settings)[0]
        else:
            record = pipeline(prompt, return_tensors=True, **settings)[0]
            made = next(ids for key, ids in record.items() if key.endswith("_token_ids"))
        made = list(map(int, made))
        if self.is_causal and made[: len(encoded)] != encoded:
            raise ValueError(
                "The pipeline changes its prompts. Put any prefix in the text itself, and pass "
                "pipeline.model with pipeline.tokenizer as the masker."
            )
        return made[len(encoded) :] if self.is_causal else made

    def _default_settings(self, n_prompt: int, given: Mapping[str, Any]) -> dict[str, Any]:
        """Those in the place where shap looks, with a length that leaves room for an answer."""
        tasks = getattr(self.network.config, "task_specific_params", None) or {}
        settings = dict(tasks.get("text-generation") or {})
        room = settings.pop("max_length", 0) - n_prompt * self.is_causal
        if self.network.generation_config.max_new_tokens is None and "max_length" not in given:
            settings.setdefault("max_new_tokens", room if room > 0 else DEFAULT_NEW_TOKENS)
        return settings

    def _without_special(self, ids: list[int], is_generated: bool) -> tuple[list[int], list[int]]:
        """The tokens that open a decoder's every answer, and the answer up to its end mark."""
        if self.is_causal and not is_generated:
            return [], ids
        special = set(self.tokenizer.all_special_ids) - {self.tokenizer.unk_token_id}
        special.add(self.tokenizer.eos_token_id)
        start = 0 if self.is_causal else 1 + len(list(takewhile(special.__contains__, ids[1:-1])))
        marks = len(list(takewhile(special.__contains__, reversed(ids))))
        # If the model chose to say nothing, that choice is the answer.
        return ids[:start], ids[start : max(len(ids) - marks, start + is_generated)]
