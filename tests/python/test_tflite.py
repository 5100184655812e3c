"""TFLite import: generated one-operator files against LiteRT, and published models."""

import itertools
import json
import random

import flatbuffers
import numpy as np
import pytest

import boxwright as bw

SAME, VALID = 0, 1
NONE, RELU, RELU_N1_TO_1, RELU6 = range(4)
IMAGE = (2, 8, 7, 4)


def floats(*shape):
    return np.random.default_rng(shape).uniform(-3, 3, shape).astype(np.float32)


@pytest.fixture
def schema():
    return pytest.importorskip("ai_edge_litert.schema_py_generated")


@pytest.fixture
def write(schema, tmp_path):
    """Writes y = operator(x, *constants) with LiteRT's own schema, and returns the path."""

    def write(operator, constants=(), options=None, **settings):
        model, graph, op = schema.ModelT(), schema.SubGraphT(), schema.OperatorT()
        model.version, model.subgraphs, model.buffers = 3, [graph], [schema.BufferT()]
        graph.tensors, graph.operators, graph.inputs, graph.outputs = [], [op], [0], [1]

        def add_tensor(name, shape, data=None):
            tensor = schema.TensorT()
            tensor.name, tensor.shape = name, list(shape)
            if data is not None:
                tensor.type = getattr(schema.TensorType, data.dtype.name.upper())
                tensor.buffer = len(model.buffers)
                model.buffers.append(schema.BufferT())
                model.buffers[-1].data = np.frombuffer(data.tobytes(), np.uint8)
            graph.tensors.append(tensor)

        add_tensor("x", IMAGE)
        add_tensor("y", ())
        for index, constant in enumerate(constants):
            add_tensor(f"constant{index}", constant.shape, constant)
        op.inputs, op.outputs = [0, *range(2, len(graph.tensors))], [1]
        if options:
            op.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            op.builtinOptions = getattr(schema, options + "T")()
            for name, value in settings.items():
                assert hasattr(op.builtinOptions, name)
                setattr(op.builtinOptions, name, value)
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, operator)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        model.operatorCodes = [code]

        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        path = tmp_path / "model.tflite"
        path.write_bytes(builder.Output())
        return path

    return write


def assert_matches_litert(path):
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    interpreter = litert.Interpreter(
        model_content=path.read_bytes(),
        experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF,
    )
    x = floats(*IMAGE)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    (got,) = bw.InferenceSession(path, threads=1).run(["y"], {"x": x})
    np.testing.assert_allclose(got, interpreter.get_tensor(1), rtol=1e-5, atol=5e-5, strict=True)


def windows():
    strides = [(1, 1), (2, 2), (2, 3), (4, 1)]
    activations = itertools.cycle([NONE, RELU, NONE, RELU_N1_TO_1, NONE, RELU6])
    return [
        {"padding": padding, "strideH": h, "strideW": w, "fusedActivationFunction": activation}
        for (padding, (h, w)), activation in zip(
            itertools.product([SAME, VALID], strides), activations, strict=False
        )
    ]


@pytest.mark.parametrize("window", windows())
@pytest.mark.parametrize("dilation", [{}, {"dilationHFactor": 2, "dilationWFactor": 3}])
@pytest.mark.parametrize(
    ("operator", "options", "weights", "channels"),
    [
        ("CONV_2D", "Conv2DOptions", (5, 3, 2, 4), 5),
        ("CONV_2D", "Conv2DOptions", (6, 3, 2, 2), 6),
        ("DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions", (1, 3, 3, 4), 4),
        ("DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions", (1, 2, 3, 12), 12),
    ],
    ids=["dense", "grouped", "depthwise", "multiplier"],
)
def test_convolutions(write, operator, options, weights, channels, dilation, window):
    extra = {"depthMultiplier": channels // 4} if operator == "DEPTHWISE_CONV_2D" else {}
    constants = [floats(*weights), floats(channels)]
    assert_matches_litert(write(operator, constants, options, **window, **dilation, **extra))


@pytest.mark.parametrize("window", windows())
@pytest.mark.parametrize("operator", ["MAX_POOL_2D", "AVERAGE_POOL_2D"])
def test_pooling(write, operator, window):
    path = write(operator, [], "Pool2DOptions", filterHeight=3, filterWidth=2, **window)
    assert_matches_litert(path)


@pytest.mark.parametrize("size", [(16, 14), (4, 3), (15, 13), (11, 5), (1, 1)])
@pytest.mark.parametrize("mode", [{}, {"alignCorners": True}, {"halfPixelCenters": True}])
@pytest.mark.parametrize(
    ("operator", "options"),
    [
        ("RESIZE_BILINEAR", "ResizeBilinearOptions"),
        ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighborOptions"),
    ],
)
def test_resizing(write, operator, options, mode, size):
    assert_matches_litert(write(operator, [np.int32(size)], options, **mode))


@pytest.mark.parametrize(
    ("operator", "constants", "options", "settings"),
    [
        ("ADD", [floats(4)], "AddOptions", {"fusedActivationFunction": RELU}),
        ("ADD", [floats(*IMAGE)], None, {}),
        ("SUB", [floats(7, 1)], "SubOptions", {"fusedActivationFunction": RELU_N1_TO_1}),
        ("MUL", [floats(1, 1, 4)], "MulOptions", {"fusedActivationFunction": RELU6}),
        ("RELU", [], None, {}),
        ("RELU6", [], None, {}),
        ("LOGISTIC", [], None, {}),
        ("PRELU", [floats(1, 1, 4)], None, {}),
        ("PAD", [np.int32([[0, 0], [1, 2], [3, 0], [0, 4]])], None, {}),
        ("RESHAPE", [np.int32([2, -1, 2])], None, {}),
        ("RESHAPE", [], "ReshapeOptions", {"newShape": [-1, 14]}),
        ("CONCATENATION", [floats(2, 8, 7, 3)], "ConcatenationOptions", {"axis": -1}),
        ("CONCATENATION", [floats(2, 1, 7, 4)], "ConcatenationOptions", {"axis": 1}),
    ],
)
def test_other_operators(write, operator, constants, options, settings):
    assert_matches_litert(write(operator, constants, options, **settings))


def test_errors_name_operators_as_litert_does(write, schema):
    names = [name for name, code in vars(schema.BuiltinOperator).items() if code in range(162)]
    assert len(names) == 162
    supported = []
    for name in names:
        # A bool tensor is refused whatever the operator is; an unsupported one is named too.
        with pytest.raises(bw.Error, match="BOOL tensors") as caught:
            bw.InferenceSession(write(name, [np.array([True])]))
        listed = str(caught.value).split("TFLite models: ")[1].split("; ")[:-1]
        operators = {entry.split(" (")[0] for entry in listed} - {"BOOL tensors"}
        assert operators <= {name, "custom operator "}
        if not operators:
            supported.append(name)
    assert len(supported) == 17


def test_damage_gives_an_error_or_a_result(write):
    constants = [floats(2, 1, 1, 4), floats(2)]
    path = write("CONV_2D", constants, "Conv2DOptions", strideH=2, strideW=2)
    content = path.read_bytes()
    rng = random.Random(1)
    refused = 0
    for attempt in range(2000):
        damaged = bytearray(content)
        damaged[rng.randrange(len(damaged))] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged[: rng.randrange(len(damaged))] if attempt % 10 == 0 else damaged)
        try:
            bw.InferenceSession(path, threads=1).run(None, {"x": floats(*IMAGE)})
        except bw.Error:
            refused += 1
    assert 0 < refused < 2000


@pytest.mark.parametrize("name", ["blazeface-tflite", "palm-lite-tflite"])
def test_published_models_match_their_references(shared, name):
    folder = shared / "models" / name
    about = json.loads((folder / "about.json").read_text())
    (network,) = about["networks"]
    reference = np.load(folder / "reference.npz")
    mean, divisor = (np.float32(about["preprocess"][key]) for key in ("mean", "divide_by"))
    feeds = {network["input"]["name"]: (reference["pixels"] - mean) / divisor}

    names = [output["name"] for output in network["outputs"]]
    results = bw.InferenceSession(folder / network["file"]).run(names, feeds)
    for output, got in zip(network["outputs"], results, strict=True):
        want = reference[output["key"]]
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-3 * np.abs(want).max(), strict=True)


def test_a_quantized_model_is_refused_with_all_its_reasons(shared):
    (path,) = (shared / "models/ssd-mobilenet-v1-uint8-tflite").glob("*.tflite")
    with pytest.raises(bw.Error, match=r"TFLite_Detection_PostProcess.*quantized tensors"):
        bw.InferenceSession(path)
