"""What users do with an explanation once they have it, beside shap's way where it has one."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import shap
from matplotlib import pyplot

import gemfix_plugins as gf
from gemfix_bench.timing.paths import EVALUATIONS, Case, Work, toys


def interactions(large: bool) -> Case:
    return _after(lambda e: e.interactions, large, searched=False)


def interaction_values(large: bool) -> Case:
    return _after(lambda e: e.interaction_values, large, searched=False)


def graphs(large: bool) -> Case:
    return _after(lambda e: (e.graph, e[0].graph), large)


def slices(large: bool) -> Case:
    def use(explanation: Any) -> Any:
        return [explanation[at % len(explanation)][:3] for at in range(100)]

    return _after(use, large, "Explanation", use)


def saving_and_loading(large: bool) -> Case:
    def use(explanation: Any) -> Any:
        with TemporaryDirectory() as folder:
            explanation.result.save(Path(folder, "saved.gemfix"))
            return gf.load(Path(folder, "saved.gemfix"))

    return _after(use, large, "pickle", lambda e: pickle.loads(pickle.dumps(e)))


def bar_plots(large: bool) -> Case:
    return _drawing(gf.plots.bar, large, "shap.plots.bar", partial(shap.plots.bar, show=False))


def waterfall_plots(large: bool) -> Case:
    return _drawing(
        lambda e: gf.plots.waterfall(e[0]),
        large,
        "shap.plots.waterfall",
        lambda e: shap.plots.waterfall(e[0], show=False),
    )


def heatmaps(large: bool) -> Case:
    host = partial(shap.plots.heatmap, show=False)
    return _drawing(gf.plots.heatmap, large, "shap.plots.heatmap", host)


def graph_plots(large: bool) -> Case:
    return _drawing(gf.plots.graph, large)


def text_plots(large: bool) -> Case:
    text = toys.sentence(words := 200 if large else 15)
    explain = partial(_of_one, toys.read_texts, shap.maskers.Text(r"\W"), text)
    host = partial(shap.plots.text, explain("gbex"), display=False)
    ours = partial(_to_draw, gf.plots.text, explain)
    return Case(f"{words} words", ours, "shap.plots.text, as HTML", host)


def image_plots(large: bool) -> Case:
    image = toys.normal(*[224 if large else 32] * 2, 3)
    explain = partial(_of_one, toys.read_images, shap.maskers.Image(0, image.shape), image)
    host = partial(_drawn, partial(shap.plots.image, show=False), explain("gbex"))
    size = " × ".join(map(str, image.shape))
    ours = partial(_to_draw, lambda e: gf.plots.image(e, image, e.segments), explain)
    return Case(size, ours, "shap.plots.image", host)


def interactive_views(large: bool) -> Case:
    return _after(lambda e: gf.plots.interactive(e)._repr_html_(), large)


def imports(large: bool) -> Case:
    """A new process: shap's import alone, or up to the first explanation."""

    def start(algorithm: str) -> None:
        code = "import shap, numpy" + ", gemfix_plugins" * (algorithm != "permutation")
        first = f"shap.Explainer(lambda x: x.prod(1), numpy.eye(12), algorithm={algorithm!r})"
        code += f"; {first}(numpy.ones((1, 12)), max_evals=100)" * large
        subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)

    size = "to the first explanation" if large else "with shap"
    return Case.of_call(size, start, "shap", partial(start, "permutation"))


def _explain(algorithm: str, large: bool) -> Any:
    rows, width = (10, 50) if large else (2, 12)
    table = toys.normal(100 + rows, width)
    explainer = shap.Explainer(toys.small_network(width), table[:100], algorithm=algorithm)
    return explainer(table[100:], max_evals=EVALUATIONS, silent=True)


@cache
def _searched(algorithm: str, large: bool) -> Any:
    explanation = _explain(algorithm, large)
    _ = explanation.interactions, explanation.interaction_values
    return explanation


def _after(
    use: Callable[[Any], object],
    large: bool,
    peer: str = "",
    host: Callable[[Any], object] | None = None,
    *,
    searched: bool = True,
) -> Case:
    """`use` of an explanation, and `host` of shap's own with the same numbers."""

    def prepare(algorithm: str) -> Work:
        return partial(use, (_searched if searched else _explain)(algorithm, large))

    ours = _searched("gbex", large)
    names = list(ours.feature_names)
    plain = shap.Explanation(
        ours.values, np.array(ours.base_values), ours.data, feature_names=names
    )
    return Case(" × ".join(map(str, ours.shape)), prepare, peer, host and partial(host, plain))


def _drawing(
    plot: Callable[[Any], object],
    large: bool,
    peer: str = "",
    host: Callable[[Any], object] | None = None,
) -> Case:
    return _after(partial(_drawn, plot), large, peer, host and partial(_drawn, host))


def _drawn(plot: Callable[[Any], object], explanation: Any) -> None:
    plot(explanation)
    pyplot.gcf().savefig(BytesIO())
    pyplot.close()


def _of_one(model: Any, masker: Any, example: Any, algorithm: str) -> Any:
    explainer = shap.Explainer(model, masker, algorithm=algorithm)
    return explainer(example, max_evals=EVALUATIONS, outputs=1, silent=True)


def _to_draw(plot: Callable[[Any], object], explain: Callable[[str], Any], algorithm: str) -> Work:
    explanation = explain(algorithm)
    _ = explanation.interactions
    return partial(_drawn, plot, explanation)


PATHS = (
    interactions,
    interaction_values,
    graphs,
    slices,
    saving_and_loading,
    bar_plots,
    waterfall_plots,
    heatmaps,
    graph_plots,
    text_plots,
    image_plots,
    interactive_views,
    imports,
)
