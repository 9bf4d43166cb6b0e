import pickle

import numpy as np
import pytest

pytest.importorskip("lime")

from lime.lime_image import ImageExplanation, LimeImageExplainer

from gemfix_lime import Explainer

IMAGE = np.random.default_rng(0).integers(1, 256, (8, 8, 3), dtype=np.uint8)
QUARTERS = np.kron([[0, 1], [2, 3]], np.ones((4, 4), int))


def quarter_means(images):
    return np.column_stack([images[:, k == QUARTERS].mean((1, 2)) for k in range(4)])


def explain(model, segments=QUARTERS, image=IMAGE, algorithm="gemfix", **options):
    explainer = Explainer(LimeImageExplainer(), algorithm)
    return explainer.explain_instance(image, model, segmentation_fn=lambda _: segments, **options)


@pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
@pytest.mark.parametrize("segments", [QUARTERS, QUARTERS + 1, QUARTERS * 50])
def test_every_segment_can_be_hidden(segments, algorithm):
    exp = explain(quarter_means, segments, algorithm=algorithm, hide_color=0)
    assert type(exp) is ImageExplanation
    last = pytest.approx(quarter_means(IMAGE[None])[0, 3], rel=0.02)
    assert exp.local_exp[3][0] == (segments.max(), last)
    _, mask = pickle.loads(pickle.dumps(exp)).get_image_and_mask(3, num_features=1)
    np.testing.assert_array_equal(mask, QUARTERS == 3)


@pytest.mark.parametrize(
    "image", [IMAGE, IMAGE / 256, IMAGE[..., 0]], ids=["8 bit", "float", "grey"]
)
@pytest.mark.parametrize("hide_color", [None, (1, 0, 1)])
def test_the_model_sees_the_images_that_lime_shows_it(image, hide_color):
    def shown_by(explainer):
        seen = set()

        def model(images):
            seen.update(one.tobytes() for one in images)
            return quarter_means(images)

        explainer.explain_instance(
            image, model, hide_color=hide_color, num_samples=200, segmentation_fn=lambda _: QUARTERS
        )
        return seen

    lime = LimeImageExplainer(random_state=0)
    assert shown_by(Explainer(lime)) == shown_by(lime)


def test_default_segments_are_limes():
    image = np.kron(IMAGE[:3, :3], np.ones((12, 12, 1), np.uint8))
    lime = LimeImageExplainer(random_state=0)
    ours, theirs = (
        explainer.explain_instance(image, lambda x: x.mean((1, 2)), num_samples=20, random_seed=1)
        for explainer in (Explainer(lime), lime)
    )
    np.testing.assert_array_equal(ours.segments, theirs.segments)
    assert ours.top_labels == theirs.top_labels


def test_two_regions_interact_under_their_ids():
    def model(images):
        return (quarter_means(images)[:, [0, 3]] > 0).all(1)

    exp = explain(model, QUARTERS + 1, hide_color=0)
    assert dict(exp.interactions[0]) == {(1, 4): pytest.approx(1)}


def test_given_labels_survive_the_default_top_five_and_batches_are_bounded():
    def model(images):
        assert len(images) <= 3
        return quarter_means(images)[:, :1] * np.arange(1000)

    exp = explain(model, labels=(7,), batch_size=3)
    assert exp.top_labels == [999, 998, 997, 996, 995]
    assert exp.local_exp.keys() == {7, *exp.top_labels}
