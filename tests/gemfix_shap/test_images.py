import matplotlib.pyplot as plt
import numpy as np
import pytest
import shap
from numpy.testing import assert_allclose, assert_array_equal

import gemfix_plugins as gf
import truth
from gemfix_shap.images import patches

IMAGES = np.random.default_rng(0).integers(1, 256, (2, 6, 8, 3), dtype=np.uint8)
QUARTERS = np.kron([[0, 1], [2, 3]], np.ones((3, 4), int))


def model(images):
    means = images.reshape(len(images), 2, 3, 2, 4, 3).mean((2, 4, 5)).reshape(-1, 4)
    return np.c_[means[:, 0] * means[:, 3] / 100, means[:, 1]]


def explain(value, images=IMAGES, segments=QUARTERS, model=model, **call):
    masker = shap.maskers.Image(value, IMAGES.shape[1:])
    return shap.Explainer(model, masker, algorithm="gemfix", segments=segments)(images, **call)


@pytest.mark.parametrize("value", [0, IMAGES[1] // 2, "blur(5,5)", "inpaint_telea"], ids=type)
def test_regions_equal_enumeration_with_shaps_masker(value):
    if isinstance(value, str):
        pytest.importorskip("cv2")
    e = explain(value)
    for image, values in zip(IMAGES, e.values, strict=True):
        masker = shap.maskers.Image(value, image.shape)
        pixels = truth.coalitions(4)[:, np.repeat(QUARTERS.ravel(), 3)]
        outputs = model(np.concatenate([masker(mask, image)[0] for mask in pixels]))
        exact = truth.shapley(truth.table_game(outputs), 4)
        assert_allclose(values, np.stack([exact[QUARTERS] / 36] * 3, axis=2), atol=1e-9)


def test_inpainting_leaves_an_image_in_the_unit_range_intact():
    pytest.importorskip("cv2")
    scaled = explain("inpaint_ns", IMAGES / 255, model=lambda images: model(255 * images))
    assert_allclose(scaled.values.sum((1, 2, 3)) + scaled.base_values, model(IMAGES))
    assert_allclose(scaled.base_values, explain("inpaint_ns").base_values, rtol=0.05)


def test_the_model_gets_the_images_dtype_unless_the_fill_needs_more():
    def checked(images):
        assert images.dtype == np.uint8
        return model(images)

    assert_allclose(explain(10, model=checked).base_values[0], [1, 10])
    assert_allclose(explain(0.5).base_values[0], [0.0025, 0.5])


@pytest.mark.parametrize("segments", [4, QUARTERS + 1, lambda image: 50 * QUARTERS])
def test_every_way_to_give_segments_can_hide_them_all(segments):
    e = explain(0, IMAGES[0], segments)[..., 0]
    assert_array_equal(e.segments[..., 0], QUARTERS)
    assert e.base_values == 0
    first, *_, last = e.result.names
    assert dict(e.interactions) == pytest.approx({(first, last): model(IMAGES)[0, 0]})
    assert e.interaction_values.shape == (4, 4)


def test_patches_cover_both_axes_when_channels_come_first():
    masker = shap.maskers.Image(0, (3, 16, 16))
    e = shap.Explainer(lambda x: x.sum((1, 2, 3)), masker, algorithm="gemfix")(np.ones((3, 16, 16)))
    assert_array_equal(e.segments[0], np.kron(np.arange(64).reshape(8, 8), np.ones((2, 2))))
    assert_allclose(e.values, 1, atol=1e-6)


def test_a_subclass_masks_in_its_own_way_by_region():
    class Halving(shap.maskers.Image):
        def __call__(self, mask, image):
            return (np.where(mask.reshape(image.shape), image, image / 2)[None],)

    masker = Halving(0, IMAGES.shape[1:])
    e = shap.Explainer(model, masker, algorithm="gemfix", segments=4)(IMAGES[0], outputs=1)
    assert_allclose(e.result.values, [0, model(IMAGES)[0, 1] / 2, 0, 0], atol=1e-9)


def test_patches_are_never_empty():
    for height, width, count in np.random.default_rng(0).integers(1, 70, (50, 3)):
        sizes = np.bincount(patches((height, width), count).ravel())
        assert 0 < sizes.min() <= sizes.max() <= 4 * sizes.min()
        assert len(sizes) <= 1.5 * count


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match=r"labels of shape \(6, 8\)"):
        explain(0, segments=QUARTERS.T)
    with pytest.raises(ValueError, match=r"images of shape \(6, 8, 3\)"):
        explain(0, IMAGES.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("count", [1, 2])
def test_plots_take_the_top_outputs(count):
    plt.switch_backend("agg")
    e = explain(0, outputs=shap.Explanation.argsort.flip[:count])
    for part in (e, e[1]):
        shap.plots.image(part, show=False)
        titles = [ax.get_title() for ax in plt.gcf().axes]
        assert np.ravel(part.output_names)[0] in titles
    one = e[0] if count == 1 else e[0, ..., 0]
    assert gf.plots.image(one, one.data, one.segments).images
    plt.close("all")
