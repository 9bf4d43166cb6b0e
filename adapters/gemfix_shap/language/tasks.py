"""Which task a pipeline or a network does, and so what its outputs are for one text."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import shap
from shap.utils.transformers import is_transformers_lm

from gemfix_plugins.games.predictors import is_a
from gemfix_shap.language.answers import Answer
from gemfix_shap.language.entities import Entities
from gemfix_shap.language.labels import ZeroShot, with_every_label
from gemfix_shap.language.questions import Extraction

_CLASSIFY, _TAG, _EXTRACT = "text-classification", "token-classification", "question-answering"
_ZERO_SHOT, _GENERATE = "zero-shot-classification", "text-generation"
_TASKS = {task: task for task in (_CLASSIFY, _TAG, _EXTRACT, _ZERO_SHOT, _GENERATE)} | {
    "sentiment-analysis": _CLASSIFY,
    "ner": _TAG,
    **dict.fromkeys(("summarization", "translation", "text2text-generation"), _GENERATE),
}
_HEADS = {
    "ForSequenceClassification": _CLASSIFY,
    "ForTokenClassification": _TAG,
    "ForQuestionAnswering": _EXTRACT,
}
# For a pipeline that was made from its class, and so does not know its task.
_CLASSES = {"TextClassificationPipeline": _CLASSIFY, "ZeroShotClassificationPipeline": _ZERO_SHOT}


class Request(NamedTuple):
    """One text, and what else the call says about it. `settings` are for the pipeline."""

    text: str
    answer: Any
    question: str | None
    settings: Mapping[str, Any]
    batch_size: int


class _Infilling(shap.maskers.Text):
    """What shap chooses for a language model, which the user has not chosen: dots for a gap."""

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer, mask_token="...", collapse_mask_token=True)
        self.input_mask_token = None


def is_language_model(model: Any, masker: Any) -> bool:
    """Whether `scorer_for` knows this model. A bare network is for texts only if its masker is."""
    has_texts = isinstance(masker, shap.maskers.Text) and masker.output_type == "string"
    return (has_texts or _pipeline_in(model) is not None) and _task_of(model) is not None


def text_masker_for(model: Any, masker: Any) -> Any:
    """A Text masker for a tokenizer or a pipeline, by default the model. Any other masker stays."""
    if (pipeline := _pipeline_in(model if masker is None else masker)) is not None:
        masker = pipeline.tokenizer
    if not _is_tokenizer(masker):
        return masker
    if _task_of(model) == _GENERATE and not isinstance(model, shap.models.Model):
        return _Infilling(masker)
    return shap.maskers.Text(masker)


def _is_from_transformers(thing: Any, name: str) -> bool:
    """``isinstance``, without the long import that asking transformers for a class would start."""
    return any(
        kind.__name__ == name and kind.__module__.startswith("transformers.")
        for kind in type(thing).__mro__
    )


def scorer_for(model: Any, masker: Any, request: Request) -> Any:
    """A model with `output_names` for one text. The `masker` may have to supply a tokenizer."""
    task, (text, answer, question, settings, batch_size) = _task_of(model), request
    if (question is None) == (task == _EXTRACT):
        raise TypeError(
            "A question-answering model, and no other, takes a question for each context: "
            "explainer(contexts, question=questions)."
        )
    if answer is not None and task not in (_GENERATE, _EXTRACT):
        raise TypeError(f"A model for {task} takes only texts, and no second argument.")
    if "candidate_labels" in settings and task != _ZERO_SHOT:
        raise TypeError(f"candidate_labels is for a {_ZERO_SHOT} pipeline.")
    pipeline, network, tokenizer = _parts_of(model, masker)
    if task == _GENERATE:
        return Answer(network, tokenizer, pipeline, text, answer, settings)
    if question is not None:
        if settings:
            raise TypeError("Question answering takes no model_kwargs.")
        return Extraction(network, tokenizer, text, question, answer)
    if pipeline is None:
        grouped = {"aggregation_strategy": "simple"} if task == _TAG else {}
        pipeline = sys.modules["transformers"].pipeline(
            task, network, tokenizer=tokenizer, device=network.device, **grouped
        )
    if task == _TAG:
        return Entities(pipeline, text, settings)
    if task == _ZERO_SHOT:
        return ZeroShot(pipeline, batch_size, settings)
    is_wrapped = isinstance(model, shap.models.TransformersPipeline)
    wrapped = model if is_wrapped else shap.models.TransformersPipeline(pipeline)
    return with_every_label(wrapped, batch_size, settings)


def _is_tokenizer(thing: Any) -> bool:
    return _is_from_transformers(thing, "PreTrainedTokenizerBase")


def _pipeline_in(model: Any) -> Any:
    inner = model.inner_model if isinstance(model, shap.models.TransformersPipeline) else model
    return inner if _is_from_transformers(inner, "Pipeline") else None


def _task_of(model: Any) -> str | None:
    if type(model) is shap.models.TeacherForcing:
        is_torch = is_a(model.similarity_model, "torch.nn", "Module")
        return _GENERATE if is_torch and not model.model_agnostic else None
    if (pipeline := _pipeline_in(model)) is None:
        return _task_of_network(model)
    by_class = (task for name, task in _CLASSES.items() if _is_from_transformers(pipeline, name))
    if pipeline.task:
        task = _TASKS.get(pipeline.task.partition("_")[0])  # as in translation_en_to_de
    else:
        task = next(by_class, None) or _task_of_network(pipeline.model)
    if model is not pipeline:  # shap's wrapper reads the scores itself, as a subclass may too
        return task if task == _CLASSIFY else None
    if task is None:
        raise TypeError(
            f"A {pipeline.task or type(pipeline).__name__} pipeline cannot be explained as it is, "
            f"only one for {', '.join(_TASKS)}. Pass a function that returns the numbers to "
            "explain, and a masker."
        )
    return task


def _task_of_network(network: Any) -> str | None:
    if not _is_from_transformers(network, "PreTrainedModel"):
        return None
    by_head = (task for head, task in _HEADS.items() if type(network).__name__.endswith(head))
    return next(by_head, None) or (_GENERATE if is_transformers_lm(network) else None)


def _parts_of(model: Any, masker: Any) -> tuple[Any, Any, Any]:
    """The pipeline if there is one, the network and its tokenizer."""
    if (pipeline := _pipeline_in(model)) is not None:
        return pipeline, pipeline.model, pipeline.tokenizer
    if isinstance(model, shap.models.TeacherForcing):
        return None, model.similarity_model, model.similarity_tokenizer
    if not _is_tokenizer(masker.tokenizer):
        raise TypeError(
            f"A {type(model).__name__} needs its tokenizer as the masker: "
            'shap.Explainer(model, tokenizer, algorithm="gemfix").'
        )
    return None, model, masker.tokenizer
