"""Explain a language model's answer, called as Captum's ``LLMAttribution`` is."""

import copy
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch
from captum.attr import InterpretableInput
from captum.attr._core import llm_attr
from torch import Tensor

from gemfix_captum.explainer import Explainer
from gemfix_captum.interpretable import has_random_baselines, token_names
from gemfix_plugins.results import Result
from gemfix_transformers.scoring import Scorer, evaluating

SAMPLES_PER_FEATURE, FEWEST_SAMPLES = 16, 64
SAVING_WITH_DRAWS = 4  # a sample then costs a prompt for each baseline


class LLMAttributionResult(llm_attr.LLMAttributionResult):
    """Captum's result, with its tensors and plots, and the `Result` that they come from.

    Attributes
    ----------
    result
        A player per feature or group of the prompt, and an output per token of the answer. With
        ``attr_target="prob"`` the whole answer's probability is one more output, the last.
    """

    def __init__(self, result: Result, **fields: Any) -> None:
        super().__init__(**fields)
        self.result = result

    def total(self) -> Result:
        """The result for the whole answer: `seq_attr` with its error bars and interactions."""
        return _whole_answer(self.result, len(self.output_tokens))


class LLMAttribution(llm_attr.LLMAttribution):
    """Which parts of a prompt a causal language model's answer rests on.

    Parameters
    ----------
    attr_method
        `GemFix`, `GBEx` or an `Explainer`, made on the language model itself.
    tokenizer
        The model's tokenizer. It needs no pad token, and may pad on either side.
    attr_target
        ``"log_prob"`` or ``"prob"``.

    Notes
    -----
    The whole answer is scored in one pass, with logits for its tokens alone. The prompts of a
    batch, 64 by default, form a prefix tree, whose attention mask lets the model read each shared
    prefix once. That needs a transformers model with ``sdpa`` or ``eager`` attention, no recurrent
    layer, and no sliding window shorter than the prompt, and is used only if it scores the full and
    the empty prompt as plain calls do. Other models get batches of like length, padded on the right
    and checked in the same way. Both routes are tested on a CPU only.

    - A model in training mode runs in eval mode and is put back, with a note.
    - In half precision the error bars include the logits' rounding, and no result is exact.
    - An empty prompt is read as the tokenizer's bos token, or else its eos token, with a note.
    - A prompt that is too long, or a model that is not causal, is an error. Nothing is cut.

    Captum's own ``LLMAttribution`` takes ``GemFix(model)`` too, at one call or more per coalition
    and without error bars. Each of its ``num_trials`` gets the next seed. With Captum 0.9 and
    transformers 5.27, its default cached mode scores the tokens after the first differently from
    its uncached modes, under any method. ``forward_in_tokens=False`` avoids the cache.

    Examples
    --------
    A tiny untrained model stands in for a real one here.

    >>> from captum.attr import TextTemplateInput
    >>> from tokenizers import Tokenizer, models
    >>> from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast
    >>> from gemfix_captum import GemFix
    >>> letters = Tokenizer(models.BPE({chr(code): code for code in range(128)}, []))
    >>> model = GPT2LMHeadModel(GPT2Config(n_embd=8, n_layer=1, n_head=1)).eval()
    >>> method = LLMAttribution(GemFix(model), PreTrainedTokenizerFast(tokenizer_object=letters))
    >>> prompt = TextTemplateInput("The {} {} is", ["old", "bridge"])
    >>> scores = method.attribute(prompt, target="a")
    >>> scores.seq_attr.shape, scores.total().names
    (torch.Size([2]), ('old', 'bridge'))
    """

    def __init__(self, attr_method: Explainer, tokenizer: Any, attr_target: str = "log_prob"):
        if not isinstance(attr_method, Explainer):
            raise TypeError(
                f"Pass gemfix_captum.GemFix(model), not a {type(attr_method).__name__}. Captum's "
                "own methods go with captum.attr.LLMAttribution."
            )
        if getattr(getattr(attr_method.forward_func, "config", None), "is_encoder_decoder", False):
            raise ValueError(
                "LLMAttribution needs a causal language model. For an encoder and a decoder, pass "
                "a function of texts to GemFix(function).explain."
            )
        super().__init__(attr_method, tokenizer, attr_target)

    def attribute(
        self,
        inp: InterpretableInput,
        target: str | Tensor | None = None,
        num_trials: int = 1,
        gen_args: dict[str, Any] | None = None,
        use_cached_outputs: bool = True,
        *,
        forward_in_tokens: bool = True,
        skip_tokens: Sequence[int | str] | None = None,
        n_samples: int | None = None,
        seed: int | None = None,
        tokens_per_call: int | None = None,
        **options: Any,
    ) -> LLMAttributionResult:
        """Shapley values of the prompt's features, for the whole answer and for each token.

        Parameters
        ----------
        inp
            A ``TextTemplateInput``, ``TextTokenInput`` or ``ImageMaskInput``. The last gets one
            call of the model per coalition.
        target, gen_args
            The answer, as text or token ids. Without one, the model generates it with `gen_args`.
        num_trials
            Multiplies `n_samples`: one run on all the samples is closer than a mean of runs.
        use_cached_outputs, forward_in_tokens
            Without effect. They choose among Captum's ways to compute the same scores.
        skip_tokens
            Tokens or ids to drop from the answer, such as the one that ends it.
        n_samples
            The most coalitions. By default 16 per feature and at least 64, or a quarter of that
            with callable baselines. With a `tolerance`, the back end's own limit.
        seed
            Replaces the back end's seed.
        tokens_per_call
            About the most tokens in one call of the model: 256 on a CPU and 2,048 elsewhere.
        **options
            For `Explainer.explain`: ``perturbations_per_eval``, ``show_progress``, ``n_draws``,
            ``feature_names``, ``tolerance`` and ``checkpoint``.
        """
        for name, count in {"num_trials": num_trials, "tokens_per_call": tokens_per_call}.items():
            if count is not None and (not isinstance(count, Integral) or count < 1):
                raise ValueError(f"{name} must be a whole number, 1 or more, got {count!r}.")
        if not isinstance(inp, InterpretableInput):
            raise TypeError(
                f"inp must be a TextTemplateInput or a TextTokenInput, got a {type(inp).__name__}."
            )
        method = copy.copy(self.attr_method)
        backend = method.backend.using(budget=n_samples, tolerance=options.pop("tolerance", None))
        if backend.budget is not None or getattr(backend, "tolerance", None) is None:
            backend.budget = backend.budget_or(_default_budget(inp)) * num_trials
        method.backend = backend.using(seed=seed)
        with evaluating(self.model) as was_training:
            answer = self._answer(inp, target, gen_args, skip_tokens or ())
            tokens = self._pretty(answer)
            method.forward_func = Scorer(
                self.model,
                self.tokenizer,
                self.device,
                answer,
                is_probability=self.attr_target == "prob",
                tokens_per_call=tokens_per_call,
                notes=["The model was in training mode, and ran in eval mode."] * was_training,
            )
            (result,) = method.explain(inp, **options)
        values = np.c_[_whole_answer(result, len(answer)).values, result.values[:, : len(answer)]]
        scores = inp.format_attr(torch.tensor(values.T, dtype=torch.float32, device=self.device))
        return LLMAttributionResult(
            result,
            seq_attr=scores[0],
            token_attr=scores[1:],
            output_probs=self._probabilities(result)[: len(answer)],
            input_tokens=inp.values,
            output_tokens=tokens,
            inp=inp,
        )

    def _answer(
        self, inp: InterpretableInput, target: Any, gen_args: Any, skipped: Sequence[int | str]
    ) -> list[int]:
        if target is not None and gen_args is not None:
            raise ValueError("Pass a target, or gen_args to generate one, not both.")
        if target is None:  # refuses a long prompt before generating from it
            Scorer(self.model, self.tokenizer, self.device, [0]).sequence(inp.to_model_input())
        tokens = self._get_target_tokens(inp, target, gen_args)
        if tokens.numel() and (tokens.is_floating_point() or tokens.numel() != tokens.shape[-1]):
            raise ValueError(
                f"A target tensor holds the token ids of one answer. Got {tokens.dtype} of shape "
                f"{tuple(tokens.shape)}."
            )
        dropped = [token for token in skipped if not isinstance(token, str)]
        if named := [token for token in skipped if isinstance(token, str)]:
            dropped += self.tokenizer.convert_tokens_to_ids(named)
        if not (answer := [token for token in tokens.flatten().tolist() if token not in dropped]):
            raise ValueError("The answer has no tokens to explain. Pass a target that has some.")
        size = getattr(getattr(self.model, "config", None), "vocab_size", np.inf)
        if not 0 <= min(answer) <= max(answer) < size:
            raise ValueError(f"The target {answer} has ids outside the model's vocabulary.")
        return answer

    def _pretty(self, answer: list[int]) -> list[str]:
        """Captum's own way needs offsets, which only a fast tokenizer gives."""
        if not getattr(self.tokenizer, "is_fast", True):
            return token_names(answer, self.tokenizer)
        return llm_attr._convert_ids_to_pretty_tokens(torch.tensor(answer), self.tokenizer)

    def _probabilities(self, result: Result) -> Tensor:
        scores = torch.tensor(result.prediction, dtype=torch.float32, device=self.device)
        return scores if self.attr_target == "prob" else scores.exp()


def _default_budget(inp: InterpretableInput) -> int:
    budget = max(SAMPLES_PER_FEATURE * inp.n_itp_features, FEWEST_SAMPLES)
    return budget // SAVING_WITH_DRAWS if has_random_baselines(inp) else budget


def _whole_answer(result: Result, n_tokens: int) -> Result:
    return result.output(-1) if result.n_outputs > n_tokens else result.total()
