"""transformers' pipelines and models as functions of texts, with named outputs.

Pass a pipeline alone, as in ``shap.Explainer(pipeline, algorithm="gemfix")``, or a model with its
tokenizer as the masker. transformers 5 has only the second way for question answering,
summarisation and translation. Tested with 4.57 and 5.27. Tasks other than these are refused.

Text classification
    The outputs are every label's score, whatever the pipeline's ``top_k``.
Zero-shot classification
    Each score of the explainer's ``candidate_labels``. ``model_kwargs`` takes ``multi_label`` and
    ``hypothesis_template``.
Token classification
    An output for each entity found, such as ``"Paris: LOC"``: its label's mean probability over its
    own tokens, with zero for an absent one. A text with none has ``"no entity"``.
Question answering
    Call ``explainer(contexts, question=questions)``, or pass the pipeline's dicts. The output is
    the probability of the likeliest answer's text, wherever the context still has it. The question
    always stays.
Text generation, summarisation, translation
    The log-odds of each token of the greedy answer, which ``model_kwargs={"max_new_tokens": 20}``
    limits. Prompts are scored in batches, whichever side the tokenizer pads and with or without a
    pad token. ``shap.models.TeacherForcing`` works too.

For the last two, ``explainer(texts, answers)`` explains the answers that you give. A given answer
is tokenized by itself, so start it with a space where the model would.
"""

from gemfix_shap.language.answers import Answer
from gemfix_shap.language.entities import Entities, InParts
from gemfix_shap.language.tasks import Request, is_language_model, scorer_for, text_masker_for

__all__ = [
    "Answer",
    "Entities",
    "InParts",
    "Request",
    "is_language_model",
    "scorer_for",
    "text_masker_for",
]
