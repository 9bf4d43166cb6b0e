"""shap's Image masker as a game whose players are regions."""

import copy
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from shap import maskers

from gemfix_plugins.arrays import Indices, Masks
from gemfix_plugins.tabular.table import CELLS_IN_CACHE
from gemfix_shap.masking import MaskerGame
from gemfix_shap.options import Options

DEFAULT_PATCHES = 64
_MOST_CHANNELS = 4
_SHAPS_BATCH = 10


class ImageGame(MaskerGame):
    shows_inputs = False

    def __init__(self, masker: Any, model: Any, args: tuple[Any, ...], options: Options) -> None:
        (image,) = args
        self.image, self.shape = np.asarray(image), tuple(masker.input_shape)
        if self.image.shape not in (self.shape, (np.prod(self.shape),), self.shape[:2]) or (
            self.image.size != np.prod(self.shape)
        ):
            raise ValueError(
                f"The masker is for images of shape {self.shape}, got {self.image.shape}."
            )
        self.masks_its_own_way = type(masker).__call__ is not maskers.Image.__call__
        self.fill = None if self.masks_its_own_way else _fill(masker, self.image)
        super().__init__(masker, model, (self.image,), options)

    def _mask(self, masks: Masks) -> tuple[Sequence[Any], Indices]:
        if self.masks_its_own_way:
            return super()._mask(masks)
        fill = self._inpaint(masks) if self.fill is None else self.fill
        images = np.where(masks, self.image.ravel(), fill).reshape(-1, *self.image.shape)
        return [images], np.ones(len(masks), np.intp)

    def _inpaint(self, masks: Masks) -> np.ndarray:
        """OpenCV inpaints bytes, and shap's cast to them would turn an image in [0, 1] black."""
        low, high = float(self.image.min()), float(self.image.max())
        is_bytes = low >= 0 and high <= 255 and (high > 1 or self.image.dtype.kind in "iu")
        low, step = (0, 1) if is_bytes else (low, (high - low) / 255 or 1)
        scaled = self.image if is_bytes else np.rint((self.image - low) / step)
        filled = np.array([self.masker(mask, scaled)[0].ravel() for mask in masks])
        return (low + step * filled).astype(self.image.dtype)

    def _mask_shapes(self) -> list[tuple[int, ...]]:
        return [self.image.shape]

    def _assign_players(self, options: Options) -> tuple[Indices, Sequence[Any]]:
        channel_axis = 0 if self.shape[0] <= _MOST_CHANNELS < self.shape[2] else 2
        plane = self.shape[:channel_axis] + self.shape[channel_axis + 1 :]
        segments = DEFAULT_PATCHES if options.segments is None else options.segments
        if isinstance(segments, Integral):
            segments = patches(plane, int(segments))
        labels = np.asarray(segments(self.image) if callable(segments) else segments)
        if labels.shape not in (plane, self.shape) or labels.dtype.kind not in "biu":
            raise ValueError(
                f"segments must be a number of patches, whole-number labels of shape {plane}, or "
                f"a function that returns them. Got {labels.dtype} of shape {labels.shape}."
            )
        names, players = np.unique(labels, return_inverse=True)
        if labels.shape == plane:
            players = np.broadcast_to(np.expand_dims(players, channel_axis), self.shape)
        return players.ravel(), names.astype(int).tolist()

    def _varying(self) -> Masks:
        if self.fill is None:
            return np.ones(self.image.size, bool)
        return self.image.ravel() != self.fill

    def _default_batch_size(self) -> int:
        """Few enough for a processor's cache, but as many as shap sends if memory allows."""
        fitting = max(CELLS_IN_CACHE // self.image.size, _SHAPS_BATCH)
        return min(fitting, super()._default_batch_size())

    def _background(self) -> str:
        value = self.masker.input_mask_value
        return f"regions replaced by {value if np.ndim(value) == 0 else 'those of one image'}"


def patches(plane: tuple[int, ...], count: int) -> Indices:
    """Labels for a grid of about `count` nearly square patches, numbered row by row."""
    if count < 1:
        raise ValueError(f"segments must be at least 1, got {count}.")
    height, width = plane
    down = int(np.clip(round(np.sqrt(count * height / width)), 1, min(height, count)))
    across = int(np.clip(round(count / down), 1, width))
    return (np.arange(height) * down // height * across)[:, None] + np.arange(
        width
    ) * across // width


def _fill(masker: Any, image: np.ndarray) -> np.ndarray | None:
    """What a hidden pixel becomes, or ``None`` where that depends on which others are hidden."""
    if masker.blur_kernel is not None:
        masker = copy.copy(masker)
        masker.last_xid = None  # its cache goes by id(), which a new image can inherit
        return masker(np.zeros(image.size, bool), image)[0].ravel()
    if isinstance(masker.mask_value, str):
        if masker.mask_value not in ("inpaint_telea", "inpaint_ns"):
            raise ValueError(
                f"Unknown mask value {masker.mask_value!r}. Pass a number, an image, "
                "'blur(width, height)', 'inpaint_telea' or 'inpaint_ns'."
            )
        return None
    fill = masker.mask_value.astype(image.dtype)
    lossless = image.dtype.kind == "f" or (fill == masker.mask_value).all()
    return fill if lossless else masker.mask_value
