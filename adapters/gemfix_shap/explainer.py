"""The explainer that ``shap.Explainer(..., algorithm="gemfix")`` becomes."""

import copy
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, BinaryIO, Literal

import pandas as pd
import shap
from shap._serializable import Deserializer, Serializer
from shap.utils import OpChain

from gemfix_plugins.backend import Backend, get_backend
from gemfix_plugins.files import Location
from gemfix_plugins.games.groups import Groups
from gemfix_plugins.pickling import Cloudpickled
from gemfix_plugins.tabular.rows import as_rows
from gemfix_plugins.tabular.setups import Setups
from gemfix_plugins.tabular.weights import Background
from gemfix_plugins.text.spans import for_each_text, is_listed
from gemfix_shap.arguments import require_fitting, wrapped
from gemfix_shap.assembly import assemble
from gemfix_shap.inputs import (
    read_inputs,
    read_labels,
    read_questions,
    with_labels_apart,
    with_questions_apart,
)
from gemfix_shap.masking import inner_masker
from gemfix_shap.older import OlderMethods
from gemfix_shap.options import Options, as_link, as_rule, pass_over
from gemfix_shap.problem import read_call
from gemfix_shap.several import are_tables
from gemfix_shap.tables import SETUPS, Call, as_conditional, is_table
from gemfix_shap.workers import threads_for

_SAVED_BLOCK = "gemfix_shap.Explainer"
_DEFINE_THE_GAME = ("model", "masker", "link", "feature_names", "output_names", "model_output")
_restore_rule = as_rule  # saved explainers name it


class _Rule(dict[str, Any]):
    """A rule for ``outputs=`` as its attributes, which pickle."""


class Explainer(Cloudpickled, OlderMethods, shap.Explainer):
    """What ``shap.Explainer(..., algorithm="gemfix")`` returns. Any registered back end will do.

    One-off work, such as a background's predictions or GBEx's fit, is kept for later calls, once
    for each choice of `outputs`. Assigning `model`, `masker`, `link` or the names takes effect on
    the next call. Arguments that steer shap's own algorithms, such as ``l1_reg``, warn that they
    have no effect.

    Parameters
    ----------
    model
        - A function of a batch. Further axes of its output are flattened, and a list with a table
          for each target is joined side by side.
        - A fitted estimator. A classifier is explained on its probabilities, or else its scores, or
          else membership of each class or cluster. With several targets, outputs are named like
          ``"target 0 = yes"``.
        - An XGBoost or LightGBM ``Booster``.
        - A ``torch.nn.Module``, which gets tensors on its device and in its precision.
        - A transformers pipeline, or a model whose tokenizer is the masker; see
          `gemfix_shap.language`.
    masker
        What stands in for absent features.

        - A background: an array with any number of axes, a DataFrame, a list, a dict or a sparse
          matrix. It is not cut to 100 rows, and reads back as an ``Independent`` masker. Frames
          keep their dtypes, and columns match by name. Dicts reach the model as pandas frames.
        - A polars frame, an Arrow table or a tensor. The model gets that kind of table, or if it
          fails on it pandas or NumPy, with a note. A polars column may have nulls or NaN, but not
          both.
        - A `~gemfix_plugins.Background` or a ``shap.kmeans`` summary, for a weighted mean.
        - A list with a background for each input of the model, whose rows go together. Call
          ``explainer(a, b)``, or ``explainer([a, b])`` for a model that takes a list, and get an
          explanation for each input.
        - A `~gemfix_plugins.Conditional`. ``{"mean": ..., "cov": ...}`` and ``Impute`` stand for
          its ``gaussian`` form.
        - ``Independent`` or ``Partition``, for exactly the rows that it kept. The clustering goes
          to ``e.clustering`` and changes no value: these are Shapley values, not Owen values. shap
          drops a frame's dtypes, so those of the explained rows are restored where no value
          changes, but floats are never narrowed.
        - ``Text`` or a tokenizer, for texts in a list or in a frame of one column. The players are
          tokens, named without the space and punctuation around them, and a repeated one carries
          its position, as in ``"very [1]"``. Special tokens get zero. A character that is split
          over tokens belongs to the first. Text that is not masked stays as it is, white space
          included.
        - ``Image``, with a constant, blurred or inpainted fill. The last two need OpenCV. Channels
          are last, unless the first axis has at most four entries and the last has more.
        - An `~gemfix_plugins.Imputer`.
        - A function ``masker(mask, *args)`` or any other ``Masker``, for the mean over the batch
          that it returns. It gets rows as arrays, and must leave present features as they are.
          Several arguments give a list of explanations, and terms across arguments are in their
          ``result``.
    link
        ``shap.links.logit``, ``"logit"``, or any function of one number. It is applied to the mean
        output over the background, as in ``KernelExplainer``.
    algorithm
        A registered name, or a configured back end whose settings hold unless overridden here.
    output_names, feature_names
        By default a classifier's classes or a pipeline's labels, and a DataFrame's columns.
    linearize_link
        Has no effect. shap's Exact and Permutation explainers play the same game with ``False``.
    seed
        Replaces the back end's seed, which is fixed by default.
    groups
        Names for sets of columns that join and leave together, as ``{"name": [columns]}``, by name
        or position. Each group gets one value.
    segments
        An image's players: a grid of about this many patches (64 by default), an integer array of
        height by width with a label for each region, or a function of one image that returns such
        an array. ``result`` and ``interaction_values`` are then by region, and the keys of
        ``interactions`` are the labels. For a text's players, see `gemfix_plugins.text`.
    confirm
        Whether to spend further evaluations on measuring each listed interaction outright.
    n_jobs
        Workers across rows, as joblib counts them. With fewer texts than that, or a text model that
        does not pickle, it is the number of threads that share each batch instead. ``batch_size=1``
        then gives each call one text. A torch or transformers model always gets processes.
    tolerance
        Stop evaluating a row once its error bars are this small relative to its values.
    max_evals, main_effects, error_bounds, batch_size, outputs, silent
        Defaults for each call.
    keep_index
        Give the model the explained row's label as the index of every frame. Each label does the
        one-off work anew.
    model_output
        What is taken of each input, before the mean over the background. ``result.context.scale``
        names it.

        - ``"probability"``, a classifier's default. It is refused for a model that gives none.
        - ``"raw"``: the margins of XGBoost and LightGBM, ``decision_function``, or else the
          log-odds of the probabilities, which must not be 0 or 1. Two classes have one margin, the
          second's. As in shap, a tree or forest has only probabilities. It needs the model object,
          not a function.
        - ``"log_loss"``, from ``explainer(X, y)``. A label is a class, an output's name, or else a
          position. Probabilities are clipped at 1e-15, and a regressor gets its squared error.
          One-off work is done for each distinct label.
        - ``"log_probability"``, for the tokens of a language model's answer, in place of log-odds.
        - The name of one of the model's methods.
    feature_perturbation
        As for ``TreeExplainer``, but a black box has only ``"interventional"``.
    mask_token
        What stands in for absent text, in place of the masker's. ``""`` deletes it. Pass that here,
        since shap's masker may fail on it. Without one here or on the masker, an absent segment is
        deleted, except that ``"words"`` get the masker's default.
    candidate_labels
        The labels of a zero-shot pipeline.
    model_kwargs
        Further arguments for a transformers pipeline, or for a language model's ``generate``.
    setups
        The one-off work that `save` wrote. `load` passes it.

    Examples
    --------
    >>> import numpy as np
    >>> explainer = Explainer(lambda x: x[:, 0] * x[:, 1], np.zeros((1, 2)))
    >>> explainer(np.array([2.0, 3.0])).interactions
    {(0, 1): 6}
    """

    mask_token: str | None = None
    model_kwargs: Mapping[str, Any] | None = None

    def __init__(
        self,
        model: Any,
        masker: Any = None,
        link: Any = shap.links.identity,
        algorithm: str | Backend = "gemfix",
        output_names: Sequence[Any] | None = None,
        feature_names: Sequence[Any] | None = None,
        linearize_link: bool = False,
        seed: int | None = None,
        # shap's `load` passes on positional parameters only.
        groups: Groups | None = None,
        segments: Any = None,
        confirm: bool | None = None,
        n_jobs: int | None = None,
        tolerance: float | None = None,
        max_evals: int | Literal["auto"] = "auto",
        main_effects: bool = False,
        error_bounds: bool = False,
        batch_size: int | Literal["auto"] = "auto",
        outputs: Any = None,
        silent: bool = False,
        keep_index: bool = False,
        model_output: str | None = None,
        feature_perturbation: str = "interventional",
        mask_token: str | None = None,
        candidate_labels: str | Sequence[str] | None = None,
        model_kwargs: Mapping[str, Any] | None = None,
        setups: Setups | None = None,
        **for_shaps_own: Any,
    ) -> None:
        pass_over(for_shaps_own)
        if feature_perturbation not in ("interventional", "auto"):
            raise ValueError(
                f"feature_perturbation={feature_perturbation!r} reads a model's insides. For "
                "dependent features, pass gemfix_plugins.Conditional(X) as the masker."
            )
        model, masker = wrapped(model, masker)
        if masker is None:
            raise TypeError(
                "Pass background data or a masker, to stand in for absent features: "
                'shap.Explainer(model, X_train, algorithm="gemfix"). A tree model needs it too, '
                "since only its predictions are used."
            )
        require_fitting(masker, segments, groups, mask_token)
        as_link(link)
        self.model, self.masker, self.link, self.linearize_link = model, masker, link, False
        self.output_names, self.feature_names = output_names, feature_names
        self.model_output, self.mask_token = model_output, mask_token
        labels = {} if candidate_labels is None else {"candidate_labels": candidate_labels}
        self.model_kwargs = {**(model_kwargs or {}), **labels} or None
        self._shared[SETUPS] = setups or Setups()
        self.backend = get_backend(
            algorithm,
            seed=seed,
            budget=_unless_auto(max_evals),
            confirm=confirm,
            tolerance=tolerance,
        )
        self.groups, self.segments, self.keep_index, self.n_jobs = (
            groups,
            segments,
            keep_index,
            n_jobs,
        )
        self._defaults = {
            "main_effects": main_effects,
            "error_bounds": error_bounds,
            "batch_size": batch_size,
            "outputs": _Rule(vars(outputs)) if isinstance(outputs, OpChain) else outputs,
            "silent": silent,
        }

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _DEFINE_THE_GAME:
            self._shared: dict[Any, Any] = {}
            self.__dict__.pop("expected_value", None)
        if name == "masker":
            self.__dict__.pop("masker", None)
        super().__setattr__("_masker" if name == "masker" else name, value)

    @cached_property
    def masker(self) -> Any:
        """As in shap, a background reads as a masker. Games use the table as it was given."""
        given = self._masker
        is_plain = Background.of(given).data is given and not are_tables(given)
        if callable(given) or not (is_plain and is_table(given)) or as_conditional(given):
            return given
        rows = as_rows(given)
        view = shap.maskers.Independent(rows.data, max_samples=len(rows))
        self._viewed = view.data
        return view

    def __call__(
        self,
        inputs: Any,
        *further_inputs: Any,
        max_evals: int | Literal["auto"] = "auto",
        main_effects: bool | None = None,
        error_bounds: bool | None = None,
        batch_size: int | Literal["auto"] | None = None,
        outputs: Any = None,
        silent: bool | None = None,
        interactions: bool = False,
        confirm: bool | None = None,
        n_jobs: int | None = None,
        tolerance: float | None = None,
        checkpoint: Location | None = None,
        y: Any = None,
        segments: Any = None,
        question: str | Sequence[str] | None = None,
        **for_shaps_own: Any,
    ) -> Any:
        """Explain each example, and return an `InteractionExplanation`.

        Parameters
        ----------
        inputs
            Rows, texts or images. One example (a Series, a dict, a flat array, a string, an image)
            gives an explanation without an axis for rows. As in shap, a lone output has no axis
            either.
        further_inputs
            The model's other arguments. For a language model, the answers to explain.
        max_evals
            The most coalitions to evaluate per example. ``"auto"`` leaves it to the back end.
        main_effects
            Also measure each feature alone. These evaluations come on top of `max_evals`, and count
            in ``result.confirmations``.
        error_bounds
            Also give 95% ``lower_bounds`` and ``upper_bounds``. ``error_std`` is always there.
        batch_size
            The most coalitions per model call. ``"auto"`` bounds a call's rows and cells.
        outputs
            A position, a name, a list of them, or a rule that each row's prediction decides, such
            as ``shap.Explanation.argsort.flip[:2]``. An integer is always a position, so the class
            labelled 3 is ``"3"``.
        silent
            Show no progress bar.
        interactions
            Give a plain explanation whose values are the ``interaction_values``. That is
            ``TreeExplainer``'s index. shap's Exact explainer gives Shapley-Taylor, which is the
            same if no term has more than two features.
        confirm, n_jobs, tolerance, segments
            For this call, in place of the explainer's.
        checkpoint
            A folder that keeps each finished batch. The same call resumes from it, and so does one
            with a larger budget or further rows.
        y
            The labels for ``model_output="log_loss"``. They may also be the last argument.
        question
            For a question-answering model, whose inputs are contexts: one for all, or one each.
        """
        pass_over(for_shaps_own)
        started = time.perf_counter()
        backend = self.backend.using(
            budget=_unless_auto(max_evals), confirm=confirm, tolerance=tolerance
        )
        view = vars(self).get("masker", self._masker)
        if view is not self._masker and view.data is not self._viewed:  # assigned through the view
            self.masker = view.data
        masker = as_conditional(self._masker) or self._masker
        require_fitting(masker, segments)
        if getattr(masker, "text_data", False):
            inputs, question = with_questions_apart(inputs, question)
        given, y = with_labels_apart(self.model_output, (inputs, *further_inputs), y)
        (batch, *further), single, container = read_inputs(masker, given)
        outputs = self._setting("outputs", outputs)
        n_jobs = self.n_jobs if n_jobs is None else n_jobs
        options = Options(
            link=as_link(self.link),
            outputs=as_rule(outputs) if isinstance(outputs, _Rule) else outputs,
            output_names=self.output_names,
            feature_names=self.feature_names,
            groups=self.groups,
            segments=self.segments if segments is None else segments,
            keep_index=self.keep_index,
            batch_size=_unless_auto(self._setting("batch_size", batch_size)),
            further_inputs=tuple(further),
            model_output=self.model_output,
            labels=None if y is None else read_labels(y, batch),
            container=container,
            shared=self._shared,
            checkpoint=checkpoint,
            mask_token=self.mask_token,
            model_kwargs=self.model_kwargs,
            questions=None if question is None else read_questions(question, len(batch)),
            threads=threads_for(n_jobs, self.model, masker, batch),
        )
        if self.keep_index and not hasattr(batch, "columns"):
            raise TypeError("keep_index=True needs a DataFrame or a Series to explain.")
        call = read_call(masker, self.model, batch, options)
        problem = call.problem.kept_in(checkpoint, backend, *_identity(call, options))
        results = backend.solve_all(
            problem,
            n_jobs=n_jobs if options.threads == 1 else 1,
            progress=not self._setting("silent", silent),
        )
        built = assemble(
            problem,
            results,
            call.layouts,
            batch.index if isinstance(batch, pd.DataFrame | pd.Series) else None,
            main_effects=self._setting("main_effects", main_effects),
            error_bounds=self._setting("error_bounds", error_bounds),
            seed=backend.seed,
        )
        explanations = [explanation[0] for explanation in built] if single else built
        if interactions:
            explanations = list(map(_of_pairs, explanations))
        for explanation in explanations:
            explanation.compute_time = time.perf_counter() - started
        return explanations[0] if len(explanations) == 1 else explanations

    def save(self, out_file: BinaryIO, *savers: Any, **named_savers: Any) -> None:
        """Write the explainer with its settings and one-off work, in shap's pickle-based format."""
        as_given = copy.copy(self)
        as_given.__dict__["masker"] = self._masker
        shap.Explainer.save(as_given, out_file, *savers, **named_savers)
        settings = {
            "link": as_link(self.link),
            "algorithm": self.backend,
            "output_names": self.output_names,
            "feature_names": self.feature_names,
            "groups": self.groups,
            "segments": self.segments,
            "keep_index": self.keep_index,
            "model_output": self.model_output,
            "mask_token": self.mask_token,
            "model_kwargs": self.model_kwargs,
            "n_jobs": self.n_jobs,
            "setups": self._shared.get(SETUPS),
            **self._defaults,
        }
        with Serializer(out_file, _SAVED_BLOCK, version=0) as block:
            block.save("settings", settings)

    @classmethod
    def load(
        cls,
        in_file: BinaryIO,
        model_loader: Any = None,
        masker_loader: Any = None,
        instantiate: bool = True,
    ) -> Any:
        """Read what `save` wrote. Like any pickle, the file must come from someone you trust."""
        loaded = super().load(in_file, model_loader, masker_loader, instantiate)
        if instantiate:
            return loaded
        with Deserializer(in_file, _SAVED_BLOCK, min_version=0, max_version=0) as block:
            return loaded | block.load("settings")

    def _setting(self, name: str, given: Any) -> Any:
        return self._defaults[name] if given is None else given


def _identity(call: Call, options: Options) -> tuple[dict[str, Any], Any]:
    """What a checkpoint compares, and its rows. A masker shows in the model's answers."""
    masker, batch = call.masker, call.inputs
    by_row = ("further_inputs", "labels", "questions")
    rows = batch, *map(vars(options).get, by_row), options.keep_index and list(batch.index)
    ignored = ("batch_size", "shared", "container", "checkpoint", "threads", *by_row)
    described: dict[str, Any] = {"outputs": repr(options.outputs), "link": options.link.outline()}
    if isinstance(inner_masker(masker), shap.maskers.Text) and is_listed(options.segments):
        rows += (for_each_text(options.segments, len(batch)),)
        described["segments"] = "listed"
    return vars(options) | dict.fromkeys(ignored) | described | {"background": masker}, rows


def _of_pairs(e: Any) -> Any:
    return shap.Explanation(
        e.interaction_values, e.base_values, e.data, feature_names=e.feature_names
    )


def _unless_auto(setting: Any) -> Any:
    return None if setting == "auto" else setting
