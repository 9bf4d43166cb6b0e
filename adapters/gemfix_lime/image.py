"""Images: an absent segment is painted with its own mean colour, or with `hide_color`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from lime.lime_image import ImageExplanation, LimeImageExplainer
from lime.wrappers.scikit_image import SegmentationAlgorithm
from skimage.color import gray2rgb

from gemfix_lime.instance import RenderedGame, RenderedInstance
from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games import Game


class ImageInstance(RenderedInstance):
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
        self.image, self.segments = _with_channels(data), self.options["segments"]
        if self.segments.shape != self.image.shape[:2]:
            raise ValueError(
                f"segmentation_fn must give one id per pixel, in the shape {self.image.shape[:2]}."
                f" It gave {self.segments.shape}."
            )
        ids, self.players = np.unique(self.segments, return_inverse=True)
        self.ids = ids.tolist()
        self.hidden = np.empty_like(self.image)
        colour = self.options["hide_color"]
        self.hidden[:] = self._mean_colours()[self.players] if colour is None else colour

    def render(self, coalitions: Masks) -> np.ndarray:
        return np.where(coalitions.take(self.players, axis=1)[..., None], self.image, self.hidden)

    def describe(self, coalition: Masks) -> str:
        return f"the image that shows only the segments {np.compress(coalition, self.ids).tolist()}"

    def game(self, labels: list[int]) -> Game:
        colour = self.options["hide_color"]
        changed = self.players[(self.image != self.hidden).any(2)]
        return RenderedGame(
            self,
            labels,
            "each segment's mean colour" if colour is None else "segments painted over",
            names=self.ids,
            batch_size=self.options["batch_size"],
            active=np.bincount(changed, minlength=len(self.ids)) > 0,
        )

    def explanation(self, prediction: Floats) -> ImageExplanation:
        return ImageExplanation(self.image, self.segments)

    def _mean_colours(self) -> Floats:
        players = self.players.ravel()
        channels = self.image.reshape(len(players), -1).T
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
