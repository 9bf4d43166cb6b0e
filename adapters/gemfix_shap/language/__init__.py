"""transformers' pipelines and models as functions of texts, with named outputs."""

from gemfix_shap.language.entities import Entities, InParts
from gemfix_shap.language.tasks import Request, is_language_model, scorer_for, text_masker_for

__all__ = ["Entities", "InParts", "Request", "is_language_model", "scorer_for", "text_masker_for"]
