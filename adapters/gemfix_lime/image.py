"""Images: an absent segment is painted with its own mean colour, or with `hide_color`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from lime.lime_image import ImageExplanation, LimeImageExplainer
from lime.wrappers.scikit_image import SegmentationAlgorithm
from skimage.color import gray2rgb

from gemfix_lime.instance import Instance
from gemfix_plugins.arrays import Floats
from gemfix_plugins.games import Example, Model
from gemfix_plugins.games.imputer import Baseline


class ImageInstance(Instance):
    lime_type = LimeImageExplainer

    @classmethod
    def complete(cls, data: Any, options: Mapping[str, Any]) -> dict[str, Any]:
        segment = options["segmentation_fn"] or SegmentationAlgorithm(
            "quickshift",
            kernel_size=4,
            max_dist=200,
            ratio=0.2,
            random_seed=options["random_seed"] or 0,
        )
        return {**options, "segments": np.asarray(segment(_with_channels(data)))}

    def read(self, data: Any) -> None:
        self.example, self.segments = _with_channels(data), self.options["segments"]
        if self.segments.shape != self.example.shape[:2]:
            raise ValueError(
                f"segmentation_fn must give one id per pixel, of shape {self.example.shape[:2]}."
                f" It gave {self.segments.shape}."
            )
        ids, self._pixels = np.unique(self.segments, return_inverse=True)
        self.names = self.ids = ids.tolist()
        self.players = np.broadcast_to(self._pixels[..., None], self.example.shape)
        self.untouched = self.example[None]

    def own_example(self, model: Model) -> Example:
        hidden, colour = np.empty_like(self.example), self.options["hide_color"]
        hidden[:] = self._mean_colours()[self._pixels] if colour is None else colour
        background = "each segment's mean colour" if colour is None else "segments painted over"
        return self.example_with(model, Baseline(hidden), background)

    def explanation(self) -> ImageExplanation:
        return ImageExplanation(self.example, self.segments)

    def _mean_colours(self) -> Floats:
        players = self._pixels.ravel()
        channels = self.example.reshape(len(players), -1).T
        sums = np.column_stack([np.bincount(players, channel) for channel in channels])
        return sums / np.bincount(players)[:, None]


def _with_channels(data: Any) -> np.ndarray:
    image = np.asarray(data)
    if image.ndim not in (2, 3):
        raise ValueError(
            f"Expected one image, as (height, width) or (height, width, channels), got the "
            f"shape {image.shape}."
        )
    return gray2rgb(image) if image.ndim == 2 else image
