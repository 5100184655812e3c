"""An image in, boxes out."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from boxwright import _native
from boxwright._errors import InputError, checking_types
from boxwright._images import PixelOrder, Source, pixels_of
from boxwright._runner import Runner, SupportsRun

AnySource = TypeVar("AnySource", bound=Source)


@dataclass(frozen=True, eq=False, kw_only=True)
class Detections:
    """The objects in one image, best score first, in pixels of the upright image."""

    xyxy: NDArray[np.float32]
    """(N, 4): left, top, right, bottom."""
    confidence: NDArray[np.float32]
    """(N,)"""
    class_id: NDArray[np.int64]
    """(N,), counting real classes from 0: background is not a class."""
    labels: list[str]
    keypoints: NDArray[np.float32] | None = None
    """(N, K, 2), if the model has keypoints."""
    keypoint_confidence: NDArray[np.float32] | None = None
    """(N, K), if the model scores its keypoints."""
    image_size: tuple[int, int]
    """Width and height."""
    dropped_candidates: int = 0
    """Boxes that passed `conf` but exceeded the recipe's `max_candidates`, so never met NMS."""

    def __len__(self) -> int:
        return len(self.xyxy)


class Detector:
    """A model with its preprocessing and head. Many threads may share one.

    Args:
        model: A model file, a folder with a cascade's networks, or the name of a published model,
            which is fetched on first use. Without one, the default face detector runs.
        recipe: A built-in recipe's name, or a TOML file. Without one, the recipe comes from the
            model's metadata or from MODEL.toml beside it. The options below override it.
        conf: Boxes must score above this.
        iou: A box that overlaps a better one by more than this is suppressed.
        max_det: The most boxes to return per image.
        imgsz: The network's input size, as a side or as (width, height), where the model leaves
            it open.
        classes: Keeps only these labels or class ids.
        threads: Threads that share one image; 0 means one per CPU.
        float_head: Computes the head in float where the recipe, an SSD's XML file, means fixed
            point.
        runner: Runs the network in place of boxwright: an ONNX Runtime session, or any object with
            its `run`. Preprocessing and the head stay ours.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        recipe: str | os.PathLike[str] | None = None,
        conf: float | None = None,
        iou: float | None = None,
        max_det: int | None = None,
        imgsz: int | tuple[int, int] | None = None,
        classes: Iterable[str | int] | str | int | None = None,
        threads: int = 0,
        float_head: bool = False,
        runner: SupportsRun | None = None,
    ) -> None:
        if isinstance(imgsz, int | np.integer):
            imgsz = (imgsz, imgsz)
        if isinstance(classes, str | int | np.integer):
            classes = [classes]
        wanted = [] if classes is None else [str(name) for name in classes]
        if classes is not None and not wanted:
            raise InputError("classes is empty; pass None to keep every class")
        # The native detector only borrows it.
        self._runner = None if runner is None else Runner(runner)
        with checking_types(
            model=model,
            recipe=recipe,
            conf=conf,
            iou=iou,
            max_det=max_det,
            imgsz=imgsz,
            threads=threads,
        ):
            self._native = _native.Detector(
                model or "",
                recipe or "",
                conf,
                iou,
                max_det,
                imgsz,
                wanted,
                threads,
                bool(float_head),
                self._runner,
            )

    @property
    def labels(self) -> list[str]:
        """Class names by class id; empty if the recipe names none."""
        return self._native.labels()

    @overload
    def __call__(self, source: Source, *, pixel_order: PixelOrder = "rgb") -> Detections: ...

    @overload
    def __call__(
        self, source: list[AnySource] | tuple[Source, ...], *, pixel_order: PixelOrder = "rgb"
    ) -> list[Detections]: ...

    def __call__(
        self,
        source: Source | list[AnySource] | tuple[Source, ...],
        *,
        pixel_order: PixelOrder = "rgb",
    ) -> Detections | list[Detections]:
        """Detects objects in an image, or in each of a list.

        Args:
            source: A path, encoded bytes, a PIL image, or a uint8 array of height x width, with
                1, 3 or 4 channels.
            pixel_order: The order of an array's colour channels; OpenCV's arrays are "bgr".
        """
        if isinstance(source, list | tuple):
            return [self._detect(image, pixel_order) for image in source]
        return self._detect(source, pixel_order)

    def _detect(self, source: Source, pixel_order: PixelOrder) -> Detections:
        return Detections(**self._native.detect(*pixels_of(source, pixel_order)))
