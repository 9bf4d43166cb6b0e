"""A language model's answer, scored token by token under other prompts (teacher forcing)."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from inspect import signature
from itertools import takewhile
from typing import Any

import numpy as np
from scipy.special import log_expit

from gemfix_plugins.arrays import Floats
from gemfix_plugins.threads import lock_for
from gemfix_shap.language.networks import as_array, forward

DEFAULT_NEW_TOKENS = 32
_LOGITS_AT_ONCE = 2**26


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
        self.network, self.tokenizer = network.eval(), tokenizer
        self.prefix = getattr(pipeline, "prefix", None) or ""
        self.is_causal = not network.config.is_encoder_decoder
        with lock_for(tokenizer):
            if given is None:
                ids = self._generate(pipeline, prompt, {"do_sample": False, **settings})
            else:
                ids = self._tokenize(given) if isinstance(given, str) else list(map(int, given))
            self.opening, self.ids = self._without_special(ids, is_generated=given is None)
            tokens = [tokenizer.decode([token]) or " " for token in self.ids]
        if not tokens:
            raise ValueError(f"The answer to {prompt[:80]!r} is empty. Pass one that has text.")
        self.output_names = [token.strip() or token for token in tokens]

    def log_odds(self, prompts: Sequence[str]) -> Floats:
        encoded = self._encode(prompts)
        scores = np.empty((len(encoded), len(self.ids)))
        for rows in self._batches(encoded):
            logits = self._logits([encoded[row] for row in rows]).float()
            at = (slice(None), np.arange(len(self.ids)), self.ids)
            own = as_array(logits[at])
            logits[at] = -np.inf  # against the others alone, a near certainty keeps its digits
            scores[rows] = own - as_array(logits.logsumexp(-1))
        return scores

    def log_probability(self, prompts: Sequence[str]) -> Floats:
        return log_expit(self.log_odds(prompts))

    def _encode(self, prompts: Sequence[str]) -> list[list[int]]:
        """An empty prompt is the start of a text, since the first token must follow something."""
        tokenizer = self.tokenizer
        with lock_for(tokenizer):
            encoded = tokenizer([self.prefix + str(prompt) for prompt in prompts])["input_ids"]
        starts = (tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id, 0)
        return [ids or [next(start for start in starts if start is not None)] for ids in encoded]

    def _batches(self, encoded: list[list[int]]) -> Iterator[list[int]]:
        """Prompts of like length, as many as leave room for their logits."""
        vocabulary = self.network.config.get_text_config().vocab_size
        rows: list[int] = []
        for row in np.argsort(list(map(len, encoded)), kind="stable").tolist():
            skipped = len(encoded[rows[0]]) if rows and self._skips_logits else 0
            positions = len(self.ids) + self.is_causal * (len(encoded[row]) - skipped)
            if rows and (len(rows) + 1) * positions * vocabulary > _LOGITS_AT_ONCE:
                yield rows
                rows = []
            rows.append(row)
        yield rows

    @property
    def _skips_logits(self) -> bool:
        return "logits_to_keep" in signature(self.network.forward).parameters

    def _logits(self, prompts: list[list[int]]) -> Any:
        """``(prompts, answer tokens, vocabulary)``."""
        torch, count = sys.modules["torch"], len(self.ids)
        read = [*self.opening, *self.ids[:-1]]
        if not self.is_causal:
            ids = torch.tensor([read] * len(prompts), device=self.network.device)
            outputs = forward(self.network, {"input_ids": prompts}, decoder_input_ids=ids)
            return outputs.logits[:, -count:]
        padding = max(map(len, prompts)) - np.array(list(map(len, prompts)))
        options = {"logits_to_keep": count + int(padding.max())} if self._skips_logits else {}
        whole = {"input_ids": [prompt + read for prompt in prompts]}
        logits = forward(self.network, whole, use_cache=False, **options).logits
        return logits[np.arange(len(prompts))[:, None], np.arange(-count, 0) - padding[:, None]]

    def _tokenize(self, answer: str) -> list[int]:
        if self.is_causal:
            return self.tokenizer(answer, add_special_tokens=False)["input_ids"]
        start = self.network.generation_config.decoder_start_token_id
        start = self.network.generation_config.bos_token_id if start is None else start
        return [start, *self.tokenizer(text_target=answer)["input_ids"]]

    def _generate(self, pipeline: Any, prompt: str, settings: dict[str, Any]) -> list[int]:
        (encoded,) = self._encode([prompt])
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
