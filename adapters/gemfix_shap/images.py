"""shap's Image masker as an imputer, and the regions that are an image's players."""

import copy
from numbers import Integral
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Indices, Masks
from gemfix_plugins.games.imputer import CELLS_IN_CACHE, Baseline

DEFAULT_PATCHES = 64
_MOST_CHANNELS = 4
_SHAPS_BATCH = 10


class ImageImputer(Baseline):
    """A hidden pixel takes a constant, its blurred value, or one inpainted from those in view."""

    def __init__(self, masker: Any, image: np.ndarray) -> None:
        shape = tuple(masker.input_shape)
        if image.shape not in (shape, (np.prod(shape),), shape[:2]) or image.size != np.prod(shape):
            raise ValueError(f"The masker is for images of shape {shape}, got {image.shape}.")
        self.masker, fill = copy.copy(masker), masker.mask_value
        self._inpaints = masker.blur_kernel is None and isinstance(fill, str)
        if masker.blur_kernel is not None:
            self.masker.last_xid = None  # its cache goes by id(), which a new image can inherit
            fill = self.masker(np.zeros(image.size, bool), image)[0]
        elif self._inpaints and fill not in ("inpaint_telea", "inpaint_ns"):
            raise ValueError(
                f"Unknown mask value {fill!r}. Pass a number, an image, "
                "'blur(width, height)', 'inpaint_telea' or 'inpaint_ns'."
            )
        elif self._inpaints:
            fill = np.full(image.shape, np.nan)  # differs from every pixel
        elif image.dtype.kind == "f" or (fill.astype(image.dtype) == fill).all():
            fill = fill.astype(image.dtype)
        super().__init__(fill.reshape(image.shape))

    @property
    def description(self) -> str:
        value = self.masker.input_mask_value
        return f"regions replaced by {value if np.ndim(value) == 0 else 'those of one image'}"

    def impute(self, example: np.ndarray, coalitions: Masks, draws: Indices) -> np.ndarray:
        if not self._inpaints:
            return super().impute(example, coalitions, draws)
        # OpenCV inpaints bytes, and shap's cast to them would turn an image in [0, 1] black.
        low, high = float(example.min()), float(example.max())
        is_bytes = low >= 0 and high <= 255 and (high > 1 or example.dtype.kind in "iu")
        low, step = (0, 1) if is_bytes else (low, (high - low) / 255 or 1)
        scaled = example if is_bytes else np.rint((example - low) / step)
        filled = np.array([self.masker(mask.ravel(), scaled)[0] for mask in coalitions])
        filled = (low + step * filled).astype(example.dtype).reshape(coalitions.shape)
        return np.where(coalitions, example, filled)

    def rows_per_call(self, example: np.ndarray) -> int:
        """Few enough for a processor's cache, but as many as shap sends if memory allows."""
        fitting = max(CELLS_IN_CACHE // example.size, _SHAPS_BATCH)
        return min(fitting, super().rows_per_call(example))


def regions(image: np.ndarray, shape: tuple[int, ...], segments: Any) -> tuple[Indices, list[int]]:
    """Each cell's player, and the players' labels. `shape` is the image's, with three axes."""
    channel_axis = 0 if shape[0] <= _MOST_CHANNELS < shape[2] else 2
    plane = shape[:channel_axis] + shape[channel_axis + 1 :]
    segments = DEFAULT_PATCHES if segments is None else segments
    if isinstance(segments, Integral):
        segments = patches(plane, int(segments))
    labels = np.asarray(segments(image) if callable(segments) else segments)
    if labels.shape not in (plane, shape) or labels.dtype.kind not in "biu":
        raise ValueError(
            f"segments must be a number of patches, whole-number labels of shape {plane}, or "
            f"a function that returns them. Got {labels.dtype} of shape {labels.shape}."
        )
    names, players = np.unique(labels, return_inverse=True)
    if labels.shape == plane:
        players = np.broadcast_to(np.expand_dims(players, channel_axis), shape)
    return players.reshape(image.shape), names.astype(int).tolist()


def patches(plane: tuple[int, ...], count: int) -> Indices:
    """Labels for a grid of about `count` nearly square patches, numbered row by row."""
    if count < 1:
        raise ValueError(f"segments must be at least 1, got {count}.")
    height, width = plane
    down = int(np.clip(round(np.sqrt(count * height / width)), 1, min(height, count)))
    across = int(np.clip(round(count / down), 1, width))
    rows, columns = np.arange(height) * down // height, np.arange(width) * across // width
    return rows[:, None] * across + columns
