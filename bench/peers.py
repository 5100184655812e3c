"""Each runtime behind one call, set up to do its best."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

import boxwright as bw

# Both peers report usage over the network when imported. OpenVINO does so from its model converter,
# which it can do without.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino.tools.ovc"] = None

import onnxruntime as ort  # noqa: E402
import openvino as ov  # noqa: E402

Array = NDArray[np.float32]
Network = Callable[[Array], Sequence[Array]]


def cleaned(path: Path, shape: Sequence[int]) -> bytes:
    """The model with fixed shapes, and no weights listed as inputs: those block optimization."""
    model = onnx.load(path)
    weights = {tensor.name for tensor in model.graph.initializer}
    (image,) = [value for value in model.graph.input if value.name not in weights]
    for dim, size in zip(image.type.tensor_type.shape.dim, shape, strict=True):
        dim.dim_value = size
    del model.graph.input[:]
    model.graph.input.append(image)
    model.ir_version = max(model.ir_version, 4)
    return model.SerializeToString()


def open_boxwright(path: Path, threads: int) -> Network:
    session = bw.InferenceSession(path, threads=threads)
    name = session.get_inputs()[0].name
    return lambda x: session.run(None, {name: x})


def open_onnxruntime(model: bytes, threads: int, *, optimize: bool = True) -> Network:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda x: session.run(None, {name: x})


def open_openvino(model: bytes, threads: int) -> Network:
    core = ov.Core()
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # It picks bfloat16 where the CPU has it.
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return lambda x: request.infer([x], share_inputs=True, share_outputs=True).to_tuple()


def versions() -> str:
    return (
        f"boxwright {bw.__version__}, ONNX Runtime {ort.__version__}, "
        f"OpenVINO {ov.__version__.split('-')[0]}"
    )
