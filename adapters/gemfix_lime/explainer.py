"""The wrapper around a lime explainer."""

import warnings
from inspect import signature
from numbers import Integral
from typing import Any

import cloudpickle
import numpy as np

from gemfix_lime.explanation import fill, fill_regression
from gemfix_lime.image import ImageInstance
from gemfix_lime.instance import Instance
from gemfix_lime.tabular import RecurrentInstance, TabularInstance
from gemfix_lime.text import TextInstance
from gemfix_plugins.arrays import Floats
from gemfix_plugins.backend import Backend, get_backend
from gemfix_plugins.files import Location
from gemfix_plugins.games import Imputer
from gemfix_plugins.games.imputer import plugin_imputer
from gemfix_plugins.pickling import Cloudpickled
from gemfix_plugins.problem import Problem
from gemfix_plugins.registry import plugin_games
from gemfix_plugins.store import fingerprint
from gemfix_plugins.text import Segments

# The recurrent explainer is a kind of tabular one, so it comes first.
_KINDS = (RecurrentInstance, TabularInstance, TextInstance, ImageInstance)


class Explainer(Cloudpickled):
    """Shapley values from any back end, called as the lime explainer that it wraps is.

    The players, and what stands in for an absent one, follow lime's explainer:

    - Text: lime's words or characters, and with ``bow=True`` all uses of a word together. An absent
      one is deleted, or with ``bow=False`` replaced by ``mask_string``.
    - Image: the segments, under their own ids. An absent one is painted with its mean colour, or
      with ``hide_color``.
    - Table: the columns, or a sparse row's non-zero ones. An absent one is averaged over `a
      background that stands for lime's sampler <gemfix_lime.background>`.
    - Recurrent: each feature at each time step, as for a table.

    Parameters
    ----------
    explainer
        lime's tabular, recurrent, text or image explainer. No call changes it, and its attributes
        can be read and set through the wrapper. Its ``kernel``, ``kernel_width`` and
        ``feature_selection`` have no effect, and warn.
    algorithm
        A back end's name, or a configured back end.
    imputer
        Removes features in place of lime's own way.
    seed
        Replaces the back end's seed. lime's ``random_state`` plays no part.
    tolerance
        Stop before ``num_samples`` once the error bars are this small relative to the values.
    segments
        A text's players in place of lime's words; see `gemfix_plugins.text`. Each is a player even
        if it repeats, and its id in ``as_map`` is its number in the text. Text outside them is in
        ``exp.results`` with a value of zero, but not in lime's lists.
    n_jobs
        How many calls of the model may be under way at once, each on a thread.

    Examples
    --------
    >>> from lime.lime_text import LimeTextExplainer
    >>> def classify(texts):
    ...     return [[text != "not bad", text == "not bad"] for text in texts]
    >>> exp = Explainer(LimeTextExplainer()).explain_instance("not bad", classify)
    >>> exp.results[1].values, exp.interactions[1]
    (array([0.5, 0.5]), {('not', 'bad'): 1})
    """

    segments: Segments | None = None
    n_jobs: int | None = None

    def __init__(
        self,
        explainer: Any,
        algorithm: str | Backend = "gemfix",
        *,
        imputer: Imputer | None = None,
        seed: int | None = None,
        tolerance: float | None = None,
        segments: Segments | None = None,
        n_jobs: int | None = None,
    ) -> None:
        kinds = [kind for kind in _KINDS if isinstance(explainer, kind.lime_type)]
        if not kinds:
            raise TypeError(
                "Expected a LimeTabularExplainer, RecurrentTabularExplainer, LimeTextExplainer or "
                f"LimeImageExplainer, got {type(explainer).__name__}. To remove features your own "
                "way, pass one of those with imputer=."
            )
        self.explainer, self._kind = explainer, kinds[0]
        self.imputer, self.segments, self.n_jobs = imputer, segments, n_jobs
        self._require_text_for(segments)
        _warn_of_unused_settings(explainer, kinds[0])
        self.backend = get_backend(algorithm, seed=seed, tolerance=tolerance)
        self._tables: dict[Any, Any] = {}

    def explain_instance(
        self,
        *args: Any,
        tolerance: float | None = None,
        checkpoint: Location | None = None,
        progress: bool = True,
        segments: Segments | None = None,
        n_jobs: int | None = None,
        **kwargs: Any,
    ) -> Any:
        """Take the arguments of the wrapped explainer's method, and return its type of result.

        Parameters
        ----------
        *args
            The instance and the model. A row may be a Series, a dict or a one-row DataFrame. It
            then matches ``feature_names`` by name, and the model gets DataFrames, in polars if the
            row was. Text in a categorical column is translated through ``categorical_names``, and
            such a column keeps its dtype. The model may be a fitted estimator, a booster or a torch
            module, as in shap. One column for two ``class_names`` is the probability of the second.
        tolerance, segments, n_jobs
            For this call, in place of the wrapper's.
        checkpoint
            A folder that keeps each finished batch. The same call resumes from it, and so does one
            with a larger ``num_samples``. All instances may share one. A table keeps its
            background, and so its evaluations, up to four times the earlier ``num_samples``.
        progress
            Whether a slow call shows a bar that counts evaluations.
        **kwargs
            lime's own, with these differences.

            - ``num_samples`` is the most model rows. A table shares them, 5,000 by default and at
              least 100, between checks, coalitions and background rows. A text or an image takes
              one per coalition and about 17 for the checks, and defaults to the back end's budget.
            - ``num_features`` cuts the list and changes no value. By default every feature is
              listed, so the weights add up to the prediction less ``intercept``.
            - ``labels`` may be class names, though results are keyed by position. For a regression
              with several targets, it is the position of one. For an image, given labels are
              explained beside the default top five.
            - ``distance_metric`` and ``model_regressor`` have no effect, and warn.

        Returns
        -------
        lime's explanation
            It also has ``results``, ``interactions`` and ``graph``, each by label; a regression's
            label is 1. The plots take it as it is if it has one label. Its HTML page lists the ten
            largest interactions. ``score`` is GBEx's fidelity, or NaN. A regression's ``min_value``
            and ``max_value`` are the intercept plus all negative, and all positive, weights.
        """
        data, model, options, given = self._read_call(args, kwargs)
        options["text_segments"] = self.segments if segments is None else segments
        options["n_jobs"] = self.n_jobs if n_jobs is None else n_jobs
        self._require_text_for(options["text_segments"])
        instance = self._kind(self.explainer, model, data, options)
        labels, top = _choose_labels(instance, instance.prediction, given)
        options |= {"labels": labels, "tables": self._tables, "checkpoint": checkpoint}
        games = plugin_games("lime", self.explainer, model, data, options)
        imputer = self.imputer or plugin_imputer("lime", self.explainer)
        problem = Problem(games or [instance.as_example(labels, imputer)])
        settings, rows = {"class_names": instance.class_names}, [instance.contents]
        if checkpoint is not None:  # each instance is a run of its own
            problem = problem.kept_in(checkpoint, self.backend, settings, rows, fingerprint(rows))
        budget = instance.budget(problem, options["num_samples"], self.backend.budget)
        backend = self.backend.using(budget=budget, tolerance=tolerance)
        (result,) = backend.solve_all(problem, progress=progress)
        exp = instance.explanation()
        if instance.is_regression:
            fill_regression(exp, result.single(), instance.ids, options["num_features"])
            exp.predicted_value = float(instance.prediction[labels[0]])
            return exp
        results = {label: result.output(at) for at, label in enumerate(labels)}
        fill(exp, results, instance.ids, options["num_features"])
        exp.top_labels = top
        return exp

    def __getattr__(self, name: str) -> Any:
        """lime's own attributes, such as ``class_names`` and ``mode``, read as on its explainer."""
        if name.startswith(("_", "explain")):  # its other ways to explain would give lime's weights
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.explainer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_limes = name in getattr(vars(self).get("explainer"), "__dict__", ())
        if is_limes:
            setattr(self.explainer, name, value)
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> bytes:
        # The tables hold past calls' models, which are no part of the wrapper.
        return cloudpickle.dumps(vars(self) | {"_tables": {}})

    def _require_text_for(self, segments: Segments | None) -> None:
        if segments is not None and (self._kind is not TextInstance or self.imputer):
            raise TypeError(
                "segments= is for a LimeTextExplainer without an imputer. For an image, pass "
                "lime's segmentation_fn."
            )

    def _read_call(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Any, Any, dict[str, Any], set[str]]:
        """The instance, the model, the other arguments, and the names of those that were given."""
        call = signature(self._kind.lime_type.explain_instance).bind(None, *args, **kwargs)
        given = {name for name, value in call.arguments.items() if value is not None}
        call.apply_defaults()
        _, data, model = call.args[:3]
        options = dict(list(call.arguments.items())[3:])
        for name, least in (("num_samples", 2), ("num_features", 1)):
            value = options[name] = options[name] if name in given else None
            if value is not None and (not isinstance(value, Integral) or value < least):
                raise ValueError(f"{name} must be a whole number, {least} or more, got {value!r}.")
        for name in sorted(given & {"distance_metric", "model_regressor"}):
            warnings.warn(f"{name} has no effect: no weighted regression is fitted.", stacklevel=3)
        return data, model, self._kind.complete(data, options), given


def _warn_of_unused_settings(explainer: Any, kind: type[Instance]) -> None:
    kernel = explainer.base.kernel_fn
    usual = {
        "feature_selection": explainer.feature_selection == "auto",
        "kernel_width": kernel.keywords["kernel_width"] == kind.default_kernel_width(explainer),
        "kernel": kernel.func.__module__.startswith("lime."),
    }
    for name in (name for name, is_usual in usual.items() if not is_usual):
        warnings.warn(f"{name} has no effect: no weighted regression is fitted.", stacklevel=3)


def _choose_labels(
    instance: Instance, prediction: Floats, given: set[str]
) -> tuple[list[int], list[int] | None]:
    """The outputs to explain, and lime's ``top_labels``: the likeliest first, if asked for."""
    count = prediction.size
    if instance.is_regression:
        chosen = np.ravel(instance.options["labels"]).tolist() if "labels" in given else []
        if count > 1 and not (len(chosen) == 1 and chosen[0] in range(count)):
            raise ValueError(
                f"The lime explainer is in regression mode, but the model gives {count} outputs. "
                "Choose one by its position, as in labels=(0,), or use mode='classification'."
            )
        return [int(chosen[0]) if count > 1 else 0], None
    labels, top = instance.options["labels"], None
    several = np.iterable(labels) and not isinstance(labels, str)
    wanted = [] if labels is None else list(labels) if several else [labels]
    names = instance.class_names
    if unknown := [label for label in wanted if isinstance(label, str) and label not in names]:
        raise ValueError(f"No class {unknown[0]!r}. Pass a position, or one of {names}.")
    wanted = [names.index(label) if isinstance(label, str) else label for label in wanted]
    if how_many := instance.options["top_labels"]:
        top = np.argsort(prediction.ravel())[::-1][:how_many].tolist()
        # The image explainer asks for top labels by default, which must not drop given ones.
        wanted = [*top, *wanted] if "labels" in given and "top_labels" not in given else top
    if not wanted:
        raise ValueError("There is no label to explain. Pass labels or top_labels.")
    if missing := [label for label in wanted if label not in range(count)]:
        raise ValueError(
            f"No label {missing[0]!r}: the model gives {count} output(s). Return one probability "
            "per class, or pass labels=(0,). A tabular regressor needs lime's mode='regression'."
        )
    return sorted(set(map(int, wanted))), top
