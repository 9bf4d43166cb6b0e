"""Long texts and photos at few evaluations: how far each method's top players move the model."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from gemfix_bench import data
from gemfix_bench.methods import OURS
from gemfix_bench.report import OK, Curves, Report
from gemfix_bench.session import Session
from gemfix_bench.suites._sentiment import MODEL as DISTILBERT
from gemfix_bench.timing import SOURCES
from gemfix_bench.timing.clock import seconds_of
from gemfix_bench.units import Record, Unit, missing
from gemfix_plugins.arrays import Floats, Indices, Masks

TITLE = "Removal of the top words and patches"
NEEDS = ("shap", "skimage", "torch", "transformers")
PEER = "Partition"
RESNET = "microsoft/resnet-50"
PHOTOS = ("chelsea", "coffee", "rocket", "astronaut", "immunohistochemistry", "hubble_deep_field")
SIDE, ACROSS, MOST_REMOVED, LONG = 224, 8, 15, 250
METHOD = """Each method gets {budget} evaluations through shap.Explainer, and explains the \
probability of the predicted class. A word's or a patch's value is the sum over its tokens or \
pixels. The top 1 to {most} are then masked, and the score is the mean fall in that class's \
log-odds. {distilbert} reads reviews of clothes, whose absent tokens become [MASK]; a long one \
joins three of like sentiment. {resnet} sees scikit-image's photos in {patches} patches, which \
become grey."""


class Case(NamedTuple):
    """One input. `units` has each cell's word or patch, or -1, and `masked` hides some cells."""

    example: Any
    masker: Any
    logits: Callable[[Any], Floats]
    units: Indices
    masked: Callable[[Masks], Any]


def run(session: Session) -> Report:
    if absent := missing(NEEDS):
        return Report(TITLE, [f"Nothing ran. It needs: pip install {' '.join(absent)}"], "", {})
    budget = session.pick(quick=64, default=256, full=256)
    units = [
        Unit(
            {"inputs": group, "example": number, "method": method},
            partial(removal_curve, partial(build, source), method, budget),
            (source, budget),
            NEEDS,
            SOURCES if method == OURS else (),
        )
        for group, build, sources in _inputs(session)
        for number, source in enumerate(sources)
        for method in (OURS, PEER)
    ]
    runs = session.run("Removal", units)
    curves = runs[runs["status"] == OK].reindex(columns=[*units[0].labels, "removed", "fall"])
    curves = curves.explode(["removed", "fall"]).infer_objects()
    each = curves.pivot_table("fall", ["inputs", "example"], "method", sort=False).dropna()
    means = each.groupby("inputs", sort=False).mean()
    means["ratio"] = means[OURS] / means[PEER]
    wins = (each[OURS] > each[PEER]).groupby("inputs", sort=False)
    means["ahead on"], means["of"] = wins.sum(), wins.size()
    return Report(
        TITLE,
        [
            f"{group}: {OURS}'s top players lower the log-odds {own['ratio']:.2f} times as much "
            f"as {PEER}'s, and more on {own['ahead on']:.0f} of {own['of']:.0f}."
            for group, own in means.iterrows()
        ],
        METHOD.format(
            budget=budget,
            most=MOST_REMOVED,
            distilbert=DISTILBERT,
            resnet=RESNET,
            patches=ACROSS**2,
        ),
        {
            "Mean fall in log-odds": means,
            "Fall against the number masked": Curves(
                curves, "removed", "fall", spread="example", panels="inputs", log=""
            ),
            "Each example": each,
        },
    )


def removal_curve(build: Callable[[], Case], method: str, budget: int) -> Record:
    import shap
    from scipy.special import logsumexp, softmax

    case, found = build(), []
    top = int(case.logits([case.example])[0].argmax())

    def explain() -> None:
        explainer = shap.Explainer(
            lambda inputs: softmax(case.logits(inputs), axis=1)[:, top],
            case.masker,
            algorithm="gemfix" if method == OURS else "partition",
        )
        found.append(explainer(np.array([case.example]), max_evals=budget, silent=True).values[0])

    seconds, inside = seconds_of(explain), case.units >= 0
    order = np.argsort(-np.bincount(case.units[inside], found[0][inside]), kind="stable")
    counts = np.arange(MOST_REMOVED + 1)
    logits = case.logits([case.masked(np.isin(case.units, order[:count])) for count in counts])
    log_odds = logits[:, top] - logsumexp(np.delete(logits, top, axis=1), axis=1)
    return {"removed": counts[1:], "fall": log_odds[0] - log_odds[1:], "seconds": seconds}


def review(text: str) -> Case:
    import shap

    tokenizer, network = _load(DISTILBERT, "AutoTokenizer", "AutoModelForSequenceClassification")
    masker, spans = shap.maskers.Text(tokenizer), tokenizer(text, return_offsets_mapping=True)
    words = [len(text[:end].split()) - 1 for _, end in spans["offset_mapping"]]

    def logits(texts: Any) -> Floats:
        return _logits(network, tokenizer(list(map(str, texts)), padding=True, return_tensors="pt"))

    return Case(text, masker, logits, np.array(words), lambda cut: masker(~cut, text)[0][0])


def photo(name: str) -> Case:
    import shap
    import skimage
    import torch

    (network,) = _load(RESNET, "AutoModelForImageClassification")
    pixels = skimage.transform.resize(getattr(skimage.data, name)(), (SIDE, SIDE))
    image = ((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).astype(np.float32)
    steps = np.arange(SIDE) * ACROSS // SIDE
    patches = np.broadcast_to((steps[:, None] * ACROSS + steps)[..., None], image.shape)

    def logits(images: Any) -> Floats:
        batch = torch.tensor(np.array(images), dtype=torch.float32).permute(0, 3, 1, 2)
        return _logits(network, {"pixel_values": batch})

    masker = shap.maskers.Image(0, image.shape)
    return Case(image, masker, logits, patches, lambda cut: np.where(cut, 0, image))


def _inputs(session: Session) -> Iterator[tuple[str, Callable[[str], Case], list[str]]]:
    """Equally many of each label. The estimator was tuned on each label's reviews 20 to 24."""
    count = session.pick(quick=1, default=5, full=20)
    reviews = data.table("reviews_long", session.data).groupby("label")["text"]
    yield "Reviews of about 100 words", review, reviews.head(count).tolist()
    joined = [
        " ".join(" ".join(own.iloc[start : start + 3]).split()[:LONG])
        for start in range(25, 47, 3)[: count // 3]
        for _, own in reviews
    ]
    yield f"Texts of {LONG} words", review, [text for text in joined if text]
    yield "Photos", photo, list(PHOTOS[:count])


@cache
def _load(name: str, *kinds: str) -> list[Any]:
    import transformers

    return [getattr(transformers, kind).from_pretrained(name) for kind in kinds]


def _logits(network: Any, inputs: Any) -> Floats:
    import torch

    with torch.inference_mode():
        return network(**inputs).logits.double().numpy()
