"""Quantized ONNX models, as ONNX Runtime's quantizer writes them, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import boxwright as bw
from optimize_support import open_in_onnxruntime, operators_of, optimize_checked, parse

NETWORK = """
net (float[2, 3, 12, 10] x) => (float[2, 5] y, float[2, 8, 3, 4] z)
    <int64[2] flat = {2, 8}> {
  a = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, w, b)
  leaky = LeakyRelu<alpha = 0.1>(a)
  depthwise = Conv<group = 4, pads = [1, 1, 1, 1]>(leaky, dw)
  gate = Sigmoid(depthwise)
  gated = Mul(gate, leaky)
  sum = Add(gated, a)
  largest = MaxPool<kernel_shape = [2, 2], strides = [2, 1]>(sum)
  mean = AveragePool<kernel_shape = [2, 2], strides = [2, 1]>(gated)
  both = Concat<axis = 1>(largest, mean)
  positive = Greater(both, zero)
  z = Where(positive, both, other)
  pooled = GlobalAveragePool(both)
  rows = Reshape(pooled, flat)
  hidden = MatMul(rows, m)
  logits = Gemm<transB = 1, alpha = 0.5>(hidden, g, c)
  y = Softmax(logits)
}"""
WEIGHTS = {"w": (4, 3, 3, 3), "b": (4,), "dw": (4, 1, 3, 3), "m": (8, 6), "g": (5, 6), "c": (5,)}
WEIGHTS |= {"zero": (1,), "other": (2, 8, 3, 4)}


def floats(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


FEEDS = {"x": floats(2, 3, 12, 10)}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.samples = iter([FEEDS])

    def get_next(self):
        return next(self.samples, None)


def float_model():
    model = parse(NETWORK)
    del model.opset_import[1]
    for name, shape in WEIGHTS.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(floats(*shape), name))
    return model


def assert_each_step_matches(path, feeds, folder):
    """Feeds each layer ONNX Runtime's integers, since one tipped rounding changes all that follows.

    Returns the share of integers that differ.
    """
    model = onnx.load(path)
    names = [name for node in model.graph.node for name in node.output]
    probe = onnx.ModelProto.FromString(model.SerializeToString())
    probe.graph.ClearField("output")
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    expected = dict(
        zip(names, open_in_onnxruntime(probe.SerializeToString()).run(names, feeds), strict=True)
    )
    rounded = [name for name in names if expected[name].dtype in (np.int8, np.uint8)]

    for node in probe.graph.node:
        node.input[:] = [name + "/fed" if name in rounded else name for name in node.input]
    for name in rounded:
        element = onnx.helper.np_dtype_to_tensor_dtype(expected[name].dtype)
        port = onnx.helper.make_tensor_value_info(name + "/fed", element, expected[name].shape)
        probe.graph.input.append(port)
    onnx.save(probe, folder / "probe.onnx")
    compared = rounded + [port.name for port in model.graph.output]
    session = bw.InferenceSession(folder / "probe.onnx", outputs=compared)
    known = feeds | {name + "/fed": expected[name] for name in rounded}
    results = session.run(None, {port.name: known[port.name] for port in session.get_inputs()})

    tipped = 0
    for name, got in zip(compared, results, strict=True):
        assert (got.dtype, got.shape) == (expected[name].dtype, expected[name].shape)
        difference = np.abs(np.float64(got) - expected[name])
        assert difference.max() <= (1 if name in rounded else 1e-5), name
        tipped += np.count_nonzero(difference) if name in rounded else 0
    return tipped / sum(expected[name].size for name in rounded)


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8])
def test_static_quantization(tmp_path, form, per_channel, activations):
    path = tmp_path / "model.onnx"
    quantization.quantize_static(
        float_model(), path, Calibration(), form, None, per_channel, True, activations
    )
    assert assert_each_step_matches(path, FEEDS, tmp_path) < 0.02

    report = optimize_checked(path, tmp_path / "optimized.onnx")
    assert report.verified
    for name, count in report.operators_before.items():
        assert "Q" not in name or report.operators_after[name] == count
    if form == QuantFormat.QOperator:
        kinds = "Add AveragePool Concat Conv GlobalAveragePool LeakyRelu MatMul Mul Sigmoid Softmax"
        expected = {"QLinear" + kind for kind in kinds.split()}
        assert expected <= set(operators_of(onnx.load(path)))


def test_dynamic_quantization(tmp_path):
    path = tmp_path / "model.onnx"
    quantization.quantize_dynamic(float_model(), path, weight_type=QuantType.QUInt8)
    assert {"ConvInteger", "MatMulInteger"} <= set(operators_of(onnx.load(path)))
    assert assert_each_step_matches(path, FEEDS, tmp_path) < 0.02


def test_int8_yunet_differs_from_onnxruntime_only_by_tipped_roundings(shared, tmp_path):
    (path,) = (shared / "models" / "yunet-n-320-int8").glob("*.onnx")
    feeds = {"input": (floats(1, 3, 320, 320) + 1) * 127}
    assert assert_each_step_matches(path, feeds, tmp_path) < 1e-3
