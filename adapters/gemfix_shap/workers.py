"""What ``n_jobs`` means for texts: so many calls of the model at a time, by the best means."""

from typing import Any

import cloudpickle
import shap

from gemfix_plugins.games.calls import count_threads
from gemfix_plugins.games.predictors import is_a
from gemfix_shap.language import is_language_model
from gemfix_shap.masking import inner_masker


def threads_for(n_jobs: int | None, model: Any, masker: Any, batch: Any) -> int:
    """How many threads call the model, where processes that each take a text could not all work.

    A network already uses every core, and its tokenizer serves one thread at a time.
    """
    is_text = getattr(masker, "text_data", False)
    if not is_text or (count := count_threads(n_jobs)) == 1:
        return 1
    is_network = is_a(model, "torch.nn", "Module") or is_language_model(model, inner_masker(masker))
    if is_network or isinstance(model, shap.models.TeacherForcing | shap.models.TopKLM):
        return 1
    return count if len(batch) < count or not _pickles(model) else 1


def _pickles(model: Any) -> bool:
    try:
        cloudpickle.dumps(model)
    except Exception:  # whatever its sockets or locks raise
        return False
    return True
