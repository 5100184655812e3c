"""A picture with its boxes, and how detections find their picture again."""

from __future__ import annotations

import os
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from boxwright import _native
from boxwright._arguments import path_text
from boxwright._images import PixelOrder, Pixels, Source

# A notebook stores what it shows, and a camera's picture would add tens of megabytes to it.
_LONGEST_SHOWN_SIDE = 1600


class Plot:
    """What `Detections.plot` draws. A notebook shows it, and `np.asarray` gives its RGB pixels."""

    def __init__(self, pixels: Pixels, /) -> None:
        self._pixels = pixels

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a JPEG or PNG, chosen by the extension."""
        _native.write_image(path_text(path, "path"), self._pixels)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._pixels, dtype) if copy else np.asarray(self._pixels, dtype)

    def __repr__(self) -> str:
        height, width, _ = self._pixels.shape
        return f"<Plot {width}x{height}>"

    def _repr_png_(self) -> bytes:
        height, width, _ = self._pixels.shape
        scale = _LONGEST_SHOWN_SIDE / max(width, height)
        if scale >= 1:
            return _native.encode_png(self._pixels)
        size = max(1, round(width * scale)), max(1, round(height * scale))
        return _native.encode_png(_native.resize(self._pixels, *size, area=True))


class SourceLink:
    """Leads back to an image without keeping its pixels alive: a path, or a weak reference."""

    def __init__(self, source: Source | None = None, pixel_order: PixelOrder = "rgb") -> None:
        self.pixel_order = pixel_order
        self._target: Path | weakref.ref[Any] | None = None
        if isinstance(source, str | os.PathLike):
            self._target = Path(os.fsdecode(source)).absolute()
        elif not isinstance(source, bytes | bytearray | memoryview | None):
            self._target = weakref.ref(source)

    def follow(self) -> Source | None:
        return self._target() if isinstance(self._target, weakref.ref) else self._target

    def __reduce__(self) -> tuple[Any, ...]:
        path = str(self._target) if isinstance(self._target, Path) else None
        return SourceLink, (path, self.pixel_order)
