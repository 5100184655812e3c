"""Another runtime, as the native detector sees it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from boxwright._arguments import aligned_array
from boxwright._errors import InputError, InputTypeError

# ONNX's numbers for the element types, under ONNX Runtime's names.
_TYPES = {
    "tensor(float)": 1,
    "tensor(uint8)": 2,
    "tensor(int8)": 3,
    "tensor(uint16)": 4,
    "tensor(int16)": 5,
    "tensor(int32)": 6,
    "tensor(int64)": 7,
    "tensor(bool)": 9,
    "tensor(float16)": 10,
    "tensor(double)": 11,
    "tensor(uint32)": 12,
    "tensor(uint64)": 13,
}

_Port = tuple[str, int, list[int] | None]


class SupportsRun(Protocol):
    """Anything with the `run` of `onnxruntime.InferenceSession`."""

    def run(self, output_names: None, input_feed: dict[str, Any], /) -> Any: ...


class Runner:
    """Asks a session for what it can tell about its model, and checks what it returns."""

    def __init__(self, session: SupportsRun) -> None:
        if not callable(getattr(session, "run", None)):
            raise InputTypeError(
                "runner must have a run(output_names, input_feed) method, as an ONNX Runtime "
                f"session does; got {type(session).__name__}"
            )
        self._session = session
        self.inputs = _describe(getattr(session, "get_inputs", list)())
        self.outputs = _describe(getattr(session, "get_outputs", list)())
        self.metadata: dict[str, str] | None = None
        if hasattr(session, "get_modelmeta"):
            self.metadata = dict(session.get_modelmeta().custom_metadata_map)

    def run(self, feed: dict[str, NDArray[Any]]) -> list[NDArray[Any]]:
        results = self._session.run(None, feed)
        if not isinstance(results, list | tuple):
            raise InputTypeError(
                f"the runner must return a list of arrays, not {type(results).__name__}"
            )
        arrays = [aligned_array(x, f"the runner's output {i}") for i, x in enumerate(results)]
        for position, array in enumerate(arrays):
            if array.dtype.kind not in "fiub" or array.itemsize > 8 or not array.dtype.isnative:
                raise InputError(f"the runner's output {position} holds {array.dtype}, not numbers")
        return arrays


def _describe(ports: Iterable[Any]) -> list[_Port]:
    return [(str(port.name), _TYPES.get(port.type, 0), _shape(port.shape)) for port in ports]


def _shape(dims: Iterable[Any] | None) -> list[int] | None:
    if dims is None:
        return None
    # ONNX Runtime gives an unknown rank as it gives a scalar.
    return [int(d) if isinstance(d, int | np.integer) and d > 0 else -1 for d in dims] or None
