"""The Captum attribution method."""

from collections.abc import Callable, Sequence
from traceback import walk_stack
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import torch
from captum.attr import InterpretableInput, LLMAttribution, ShapleyValueSampling
from captum.log import log_usage
from torch import Tensor
from tqdm.auto import tqdm

from gemfix_captum import device
from gemfix_captum.arguments import Players, Tensors, read_inputs, read_players
from gemfix_captum.interpretable import Prompts
from gemfix_captum.problem import read_call
from gemfix_plugins.backend import Backend, get_backend
from gemfix_plugins.files import Location
from gemfix_plugins.games import Example
from gemfix_plugins.games.calls import count_threads
from gemfix_plugins.pickling import Cloudpickled
from gemfix_plugins.results import Results
from gemfix_plugins.runs import Run
from gemfix_plugins.tabular.weights import Background, is_summary


# LLMAttribution gives per-token scores only to the classes that it lists, and their subclasses.
class Explainer(Cloudpickled, ShapleyValueSampling):
    """Shapley values from any back end, called as Captum's ``KernelShap`` is.

    ``NoiseTunnel``, ``infidelity``, ``sensitivity_max`` and ``visualize_image_attr`` take it, or
    its output, as they take ``KernelShap``'s.

    Parameters
    ----------
    forward_func
        The model, or any function of its inputs. It runs without gradients, and a module whose
        BatchNorm layers are in training mode gets a warning. A function of one ``text: str`` gets
        one text per call, and may be an ``async def``.
    algorithm
        A back end's name, or a configured back end; by default GEM-FIX.
    seed
        Replaces the back end's seed.
    perturb_func
        A function or generator written for Captum's ``Lime``, which draws the coalitions in the
        back end's place. It gets the example with ``baselines``, ``feature_mask`` and
        ``num_interp_features``, and gives a ``(1, num_interp_features)`` tensor of zeros and ones.
        The empty and the full coalition are added. It is not called if the budget covers every
        coalition. Torch's generator is seeded for the draws, and restored afterwards.
    tolerance
        Stop evaluating an example once its error bars are this small relative to its values.
    n_jobs
        Workers across examples, as joblib counts them. For a text input, calls under way at once.

    Notes
    -----
    Masked copies are built on the input's device and in its dtype. On a CPU a call holds up to
    1,024 copies and 2**18 cells, where an integer cell counts as 512, since larger batches are
    slower there. If memory runs out, the batch is halved.

    On an accelerator a call holds up to 65,536 copies and 2**24 cells. Unless `n_jobs` is given,
    four examples are solved at a time on threads, while your own thread calls the model on their
    joined batches. Rounding can then depend on which batches were joined, and ``n_jobs=1`` keeps
    them apart. This logic is tested on a CPU only.

    Rows that are parts of one input, such as the nodes of a graph, are masked together, as
    ``ShapleyValues`` masks them. They count as such if a row cannot be run alone, or if
    ``feature_mask`` has a row for each and they change each other's outputs. To see that, a batch
    of several examples is run once as it is.

    Examples
    --------
    >>> Explainer(lambda x: x.prod(1)).attribute(torch.tensor([[2.0, 3.0]]))
    tensor([[3., 3.]])
    """

    default_algorithm = "gemfix"

    def __init__(
        self,
        forward_func: Callable[..., Any],
        algorithm: str | Backend | None = None,
        *,
        seed: int | None = None,
        perturb_func: Callable[..., Any] | None = None,
        tolerance: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(forward_func)
        chosen = self.default_algorithm if algorithm is None else algorithm
        self.backend = get_backend(chosen, seed=seed, tolerance=tolerance)
        self.perturb_func, self.n_jobs = perturb_func, n_jobs

    @log_usage()
    def attribute(
        self,
        inputs: Tensor | Tensors | InterpretableInput,
        baselines: Any = None,
        target: Any = None,
        additional_forward_args: Any = None,
        feature_mask: Tensor | Tensors | None = None,
        n_samples: int | None = None,
        perturbations_per_eval: int | None = None,
        return_input_shape: bool = True,
        show_progress: bool = False,
        *,
        background: Any = None,
        n_draws: int | None = None,
        tolerance: float | None = None,
        n_jobs: int | None = None,
        checkpoint: Location | None = None,
    ) -> Tensor | Tensors:
        """The values of `explain` as tensors, laid out as ``KernelShap`` lays them out.

        With `return_input_shape` every cell holds its group's value. Without it there is one
        column for each id from the lowest to the highest. Several outputs add an axis after the
        first. The dtype is float64 for float64 inputs and float32 otherwise. A text input has one
        column for each of its values, or without `return_input_shape` for each group.

        A forward function that returns one number for the whole batch, such as a loss, gives one
        attribution with a first axis of 1, or with the input's own if `feature_mask` has a row per
        example.
        """
        results = self.explain(
            inputs,
            baselines,
            target,
            additional_forward_args,
            feature_mask,
            n_samples,
            perturbations_per_eval,
            show_progress=show_progress,
            background=background,
            n_draws=n_draws,
            tolerance=tolerance,
            n_jobs=n_jobs,
            checkpoint=checkpoint,
        )
        values = torch.tensor(np.moveaxis(results.values, 1, -1))
        if isinstance(inputs, InterpretableInput):
            return inputs.format_attr(values.float()) if return_input_shape else values.float()
        tensors = read_inputs(inputs)
        players = read_players(feature_mask, tensors)
        if not return_input_shape:
            return _by_id(values, players, tensors)
        if any(len(cells) > len(values) for cells in players.cells):  # one output for the batch
            values = values.expand(len(tensors[0]), *values.shape[1:])
        spread = tuple(_by_cell(values, *pair) for pair in zip(players.cells, tensors, strict=True))
        return spread if isinstance(inputs, tuple) else spread[0]

    def explain(
        self,
        inputs: Tensor | Tensors | InterpretableInput,
        baselines: Any = None,
        target: Any = None,
        additional_forward_args: Any = None,
        feature_mask: Tensor | Tensors | None = None,
        n_samples: int | None = None,
        perturbations_per_eval: int | None = None,
        *,
        show_progress: bool = False,
        background: Any = None,
        n_draws: int | None = None,
        feature_names: Sequence[str] | None = None,
        tolerance: float | None = None,
        n_jobs: int | None = None,
        checkpoint: Location | None = None,
    ) -> Results:
        """One result per example, with error bars, interactions and a graph.

        Parameters
        ----------
        inputs
            A tensor or a tuple of tensors, of any dtype. Or a ``TextTemplateInput``, for which the
            forward function gets a list of texts, or a ``TextTokenInput``, for which it gets token
            ids. Those two bring their own baselines, groups and names. Text outside a template's
            fields, and a token in ``skip_tokens``, always stays.
        baselines
            A number, one row, or a row per example, or a tuple of those; zero by default. Any other
            number of rows is refused. It is cast to the input's dtype, and a fraction for an
            integer input is an error.
        target
            An integer, a tuple, or a list, array or tensor with one per example. Without it, every
            output is explained.
        additional_forward_args
            A tensor or list with a row per example is split among the examples, and such a tensor
            is repeated for each masked copy. Anything else passes unchanged.
        feature_mask
            Whole-number ids, shared across a tuple. The players are the distinct ids in order, so
            gaps cost nothing. By default every cell is a player, so give images a mask.
        n_samples
            The most coalitions to evaluate per example, each one forward row per baseline. By
            default the back end's own budget.
        perturbations_per_eval
            The most masked copies per forward call; by default as many as is safe.
        show_progress
            Show a bar that counts coalitions, or with workers, examples.
        background
            A set of baselines, over which every example's values are averaged; a weighted
            `~gemfix_plugins.Background` or a ``shap.kmeans`` summary; or an
            `~gemfix_plugins.Imputer`. GBEx fits one surrogate per call and target to such a set.
        n_draws
            For a template whose baselines are callable, how many to draw before the model runs; 16
            by default. Every coalition is averaged over the same draws, at one text each, and the
            error bars count that sampling. A ``ProductBaselines`` with no more combinations is used
            whole.
        feature_names
            One per distinct id. By default the ids, a template's keys or else its values, or the
            decoded tokens.
        tolerance, n_jobs
            For this call, in place of the explainer's.
        checkpoint
            A folder that keeps each finished batch. The same call resumes from it, and so does one
            with a larger budget or further examples.

        Examples
        --------
        >>> (result,) = GemFix(lambda x: x.prod(1)).explain(torch.tensor([[2.0, 3.0]]))
        >>> result.values, result.interactions
        (array([3., 3.]), {(0, 1): 6})
        """
        if baselines is not None and background is not None:
            raise ValueError("Pass baselines or background, not both.")
        seed = self.backend.seed + _trial(self.forward_func)
        backend = self.backend.using(budget=n_samples, tolerance=tolerance, seed=seed)
        n_jobs = self.n_jobs if n_jobs is None else n_jobs
        remover = baselines if background is None else background
        remover = Background.of(remover) if is_summary(remover) else remover
        examples, set_of_rows = (inputs, baselines), None if background is None else remover
        if is_text := isinstance(inputs, InterpretableInput):
            if remover is not None or feature_mask is not None:
                raise ValueError(
                    f"A {type(inputs).__name__} has its own baselines and groups. Pass them when "
                    "you make it, in place of baselines, background or feature_mask."
                )
            remover = Prompts.of(inputs, n_draws, seed)
            examples = remover.contents, None
        elif n_draws is not None:
            raise ValueError("n_draws needs a TextTemplateInput whose baselines are callable.")
        options = {
            "is_set": background is not None,
            "target": target,
            "additional_forward_args": additional_forward_args,
            "feature_mask": feature_mask,
            "feature_names": feature_names,
            "perturb_func": self.perturb_func,
        }
        threads, n_jobs = (count_threads(n_jobs), None) if is_text else (1, n_jobs)
        title = f"{type(backend).__name__} attribution"
        with tqdm(
            desc=title, unit=" coalitions", unit_scale=True, disable=not show_progress
        ) as bar:
            # A bar cannot go to a worker. The one for examples still moves.
            on_batch = (lambda count: None) if Run(n_jobs).is_parallel else bar.update
            batching = {"perturbations_per_eval": perturbations_per_eval, "on_batch": on_batch}
            running = {"checkpoint": checkpoint, "threads": threads}
            calls = device.Device(self.forward_func)
            problem = read_call(remover, calls, inputs, options | batching | running)
            bar.total = backend.budget and backend.budget * len(problem)
            by_example = ("target", "additional_forward_args", "feature_mask")
            rows = examples, *(options[name] for name in by_example)
            identity = options | dict.fromkeys(by_example) | {"background": set_of_rows}
            problem = problem.kept_in(checkpoint, backend, identity, rows)

            def solve(n_jobs: int | None) -> Results:
                progress = show_progress and len(problem) > 1
                return backend.solve_all(problem, n_jobs=n_jobs, progress=progress)

            first, is_alone = problem.example(0), len(problem) == 1 or n_jobs is not None
            on_accelerator = not is_text and device.is_accelerated(read_inputs(inputs)[0])
            if on_accelerator and isinstance(first, Example) and not is_alone:
                results = calls.serving(solve, first.model.rows_per_call or 1)
            else:
                results = solve(n_jobs)
            bar.total = bar.n = sum(result.evaluations for result in results)
        if (
            isinstance(inputs, Tensor)
            and inputs.ndim == 2
            and inputs.is_floating_point()
            and feature_mask is None
        ):  # a table
            return results.with_rows(
                pd.DataFrame(inputs.detach().cpu().double().numpy(), copy=True)
            )
        return results

    def attribute_future(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            "As with KernelShap, there is no attribute_future: use attribute."
        )

    @classmethod
    def get_name(cls) -> str:
        return cls.__name__


class GemFix(Explainer):
    """Short for ``Explainer(forward_func, algorithm="gemfix")``."""


class GBEx(Explainer):
    """Short for ``Explainer(forward_func, algorithm="gbex")``."""

    default_algorithm = "gbex"


def _trial(forward: Any) -> int:
    """Which of its ``num_trials`` an ``LLMAttribution`` is in. It says so only in its own loop."""
    caller = getattr(forward, "__self__", None)
    for frame, _ in walk_stack(None) if isinstance(caller, LLMAttribution) else ():
        if frame.f_locals.get("self") is caller and "num_trials" in frame.f_locals:
            return frame.f_locals["_"]
    return 0


def _float_type(*inputs: Tensor) -> torch.dtype:
    return torch.float64 if any(x.dtype == torch.float64 for x in inputs) else torch.float32


def _by_id(values: Tensor, players: Players, inputs: Tensors) -> Tensor:
    columns = values.new_zeros((*values.shape[:-1], players.span))
    columns[..., players.ids - players.ids[:1]] = values
    return columns.to(_float_type(*inputs)).to(inputs[0].device)


def _by_cell(values: Tensor, cells: Tensor, like: Tensor) -> Tensor:
    rows = zip(values.to(_float_type(like)).to(like.device), cells.expand_as(like), strict=False)
    return torch.stack([row[..., ids] for row, ids in rows])
