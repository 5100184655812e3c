"""What every later release must keep: names, signatures, flags, fields, and what users store.

Add to these lists with each new feature. Never change or remove what they have.
"""

import dataclasses
import importlib.util
import inspect
import json
import pickle
import pkgutil
import re
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import pytest
import tomllib
import torch
from PIL import Image

import boxwright as bw
import boxwright.torch
from red_finder import red_cells, save_model
from version_1_models import PICTURE, RECIPES, save_model_for


def assert_pinned(actual, pinned):
    broken = [x for x in pinned if x not in actual]
    new = [x for x in actual if x not in pinned]
    assert not broken, f"users rely on {broken}, so restore that; there is now {new}"
    assert not new, (
        f"{new} is new; if it is to be supported for ever, list it in {Path(__file__).name}"
    )


# Python

PYTHON = """
bw.Detections()
bw.Detections(*, xyxy)
bw.Detections(*, confidence)
bw.Detections(*, class_id)
bw.Detections(*, labels)
bw.Detections(*, keypoints=None)
bw.Detections(*, keypoint_confidence=None)
bw.Detections(*, image_size)
bw.Detections(*, dropped_candidates=0)
bw.Detections.__eq__(other)
bw.Detections.__getitem__(index)
bw.Detections.__iter__()
bw.Detections.__len__()
bw.Detections.class_id
bw.Detections.confidence
bw.Detections.dropped_candidates
bw.Detections.image_size
bw.Detections.keypoint_confidence
bw.Detections.keypoints
bw.Detections.labels
bw.Detections.plot(image=None)
bw.Detections.plot(*, pixel_order=None)
bw.Detections.to_supervision()
bw.Detections.xyxy
bw.Detector(model=None)
bw.Detector(*, recipe=None)
bw.Detector(*, conf=None)
bw.Detector(*, iou=None)
bw.Detector(*, max_det=None)
bw.Detector(*, imgsz=None)
bw.Detector(*, classes=None)
bw.Detector(*, threads=0)
bw.Detector(*, float_head=False)
bw.Detector(*, reduced_decode=False)
bw.Detector(*, tile=None)
bw.Detector(*, tile_overlap=None)
bw.Detector(*, runner=None)
bw.Detector.__call__(source)
bw.Detector.__call__(*, pixel_order='rgb')
bw.Detector.labels
bw.Detector.stream(sources)
bw.Detector.stream(*, pixel_order='rgb')
bw.Error extends Exception
bw.GuessWarning extends UserWarning
bw.InferenceSession(path)
bw.InferenceSession(*, threads=0)
bw.InferenceSession(*, outputs=None)
bw.InferenceSession(*, inputs=None)
bw.InferenceSession.get_inputs()
bw.InferenceSession.get_outputs()
bw.InferenceSession.run(output_names, input_feed)
bw.OptimizeReport()
bw.OptimizeReport(*, fired)
bw.OptimizeReport(*, operators_before)
bw.OptimizeReport(*, operators_after)
bw.OptimizeReport(*, opset)
bw.OptimizeReport(*, verified)
bw.OptimizeReport(*, largest_difference)
bw.OptimizeReport(*, warnings)
bw.OptimizeReport(*, near_misses)
bw.OptimizeReport(*, data_file)
bw.OptimizeReport.__eq__(other)
bw.OptimizeReport.data_file
bw.OptimizeReport.fired
bw.OptimizeReport.largest_difference
bw.OptimizeReport.near_misses
bw.OptimizeReport.operators_after
bw.OptimizeReport.operators_before
bw.OptimizeReport.opset
bw.OptimizeReport.verified
bw.OptimizeReport.warnings
bw.Plot(pixels, /)
bw.Plot.__array__(dtype=None, copy=None)
bw.Plot._repr_png_()
bw.Plot.save(path)
bw.TensorInfo(name, type, shape)
bw.TensorInfo.__eq__(other)
bw.TensorInfo.name
bw.TensorInfo.shape
bw.TensorInfo.type
bw.ops.batched_nms(boxes, scores, idxs, iou_threshold)
bw.ops.border_align(input, boxes, pool_size)
bw.ops.border_align(*, threads=0)
bw.ops.nms(boxes, scores, iou_threshold)
bw.optimize(model, output)
bw.optimize(*, input_shapes=None)
bw.optimize(*, opset=None)
bw.optimize(*, verify=True)
bw.optimize(*, explain=False)
bw.optimize(*, inputs=None)
bw.optimize(*, outputs=None)
bw.optimize(*, recipe=None)
bw.optimize(*, end_to_end=False)
bw.read_image(source)
bw.ssd.FixedPointSsd()
bw.ssd.FixedPointSsd.detect(heads)
bw.ssd.FixedPointSsd.from_xml(path)
bw.ssd.FixedPointSsd.from_xml(*, detector=None)
bw.ssd.FixedPointSsd.rectangles(rows, image_size)
bw.ssd.detection_output(loc, conf, priors, variances=None)
bw.ssd.detection_output(*, num_classes=None)
bw.ssd.detection_output(*, share_location=True)
bw.ssd.detection_output(*, background_label_id=0)
bw.ssd.detection_output(*, code_type='CORNER')
bw.ssd.detection_output(*, variance_encoded_in_target=False)
bw.ssd.detection_output(*, confidence_threshold=None)
bw.ssd.detection_output(*, nms_threshold=0.3)
bw.ssd.detection_output(*, eta=1.0)
bw.ssd.detection_output(*, top_k=-1)
bw.ssd.detection_output(*, keep_top_k=-1)
bw.ssd.detection_output(*, softmax=False)
bw.ssd.detection_output(*, clip=False)
bw.ssd.prior_box()
bw.ssd.prior_box(*, grid_h)
bw.ssd.prior_box(*, grid_w)
bw.ssd.prior_box(*, img_h)
bw.ssd.prior_box(*, img_w)
bw.ssd.prior_box(*, min_size)
bw.ssd.prior_box(*, max_size=())
bw.ssd.prior_box(*, aspect_ratio=())
bw.ssd.prior_box(*, variance=0.1)
bw.ssd.prior_box(*, flip=True)
bw.ssd.prior_box(*, clip=False)
bw.ssd.prior_box(*, offset=0.5)
bw.ssd.prior_box(*, step_h=0)
bw.ssd.prior_box(*, step_w=0)
bw.ray.detect(dataset, detector)
bw.ray.detect(*, column='bytes')
bw.ray.detect(*, pixel_order='rgb')
bw.ray.detect(*, workers=None)
bw.ray.detect(*, batch_size=16)
bw.torch.BorderAlign extends Module
bw.torch.BorderAlign(pool_size)
bw.torch.BorderAlign.extra_repr()
bw.torch.BorderAlign.forward(input, boxes)
bw.torch.border_align(input=None, boxes=None, pool_size=None)
bw.torch.border_align(*, feature_map=None)
bw.torch.border_align(*, rois=None)
bw.torch.border_align(*, pooled_size=None)
NearMiss()
NearMiss(*, rule)
NearMiss(*, node)
NearMiss(*, reason)
NearMiss.__eq__(other)
NearMiss.node
NearMiss.reason
NearMiss.rule
"""
PROTOCOLS = {"__array__", "__call__", "__eq__", "__getitem__", "__iter__", "__len__", "_repr_png_"}


def public(names):
    return sorted(name for name in names if not name.startswith("_") or name in PROTOCOLS)


def describe_call(name, function):
    """The positional arguments in order, then a line for each that is only a keyword."""
    parameters = inspect.signature(function).parameters.values()
    plain = [x.replace(annotation=x.empty) for x in parameters if x.name != "self"]
    yield f"{name}{inspect.Signature([x for x in plain if x.kind is not x.KEYWORD_ONLY])}"
    yield from (f"{name}(*, {x})" for x in plain if x.kind is x.KEYWORD_ONLY)


def describe(name, thing):
    if inspect.ismodule(thing):
        for member in thing.__all__:
            yield from describe(f"{name}.{member}", getattr(thing, member))
    elif inspect.isclass(thing):
        yield from (f"{name} extends {x.__name__}" for x in thing.__bases__ if x is not object)
        if "__init__" in vars(thing):
            yield from describe_call(name, thing)
        fields = (
            {x.name for x in dataclasses.fields(thing)}
            if dataclasses.is_dataclass(thing)
            else set()
        )
        for member in public(vars(thing).keys() | fields):
            yield from describe(f"{name}.{member}", getattr(thing, member, None))
    elif inspect.isroutine(thing):
        yield from describe_call(name, thing)
    else:
        yield name


@pytest.fixture
def ray_stage(monkeypatch):
    """boxwright.ray, on stand-ins for Ray and Arrow, which need not be installed."""
    for name in ("pyarrow", "ray", "ray.data"):
        monkeypatch.setitem(sys.modules, name, mock.MagicMock())
    spec = importlib.util.find_spec("boxwright.ray")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "model.onnx")


def test_python_names_and_signatures(ray_stage):
    modules = public(x.name for x in pkgutil.iter_modules(bw.__path__))
    assert_pinned(modules, ["ops", "ray", "ssd", "torch"])
    assert re.match(r"\d+\.\d+\.\d+", bw.__version__)
    lines = [
        *describe("bw", bw),
        *describe("bw.ray", ray_stage),
        *describe("bw.torch", boxwright.torch),
        *describe("NearMiss", bw._optimize.NearMiss),
    ]
    assert_pinned(lines, PYTHON.strip().splitlines())


def test_objects_have_no_attributes_beyond_those(model):
    detector = bw.Detector(model)
    found = detector(pixels := red_cells())
    for thing in (detector, bw.InferenceSession(model), found.plot(pixels)):
        assert_pinned(public(vars(thing)), [])
    added = vars(boxwright.torch.BorderAlign(1)).keys() - vars(torch.nn.Module()).keys()
    assert_pinned(public(added), ["pool_size"])


def test_the_columns_of_the_ray_stage(ray_stage):
    pinned = "width height xyxy confidence class_id labels keypoints keypoint_confidence error"
    assert_pinned(list(ray_stage.pa.schema.call_args.args[0]), pinned.split())


# The command

DETECTOR_FLAGS = """-m --model= --recipe= --conf= --iou= --max-det= --imgsz= --classes= --float-head
    --reduced-decode --tile= --tile-overlap= --threads="""
# Those with "=" take a value.
FLAGS = {
    "detect": f"""{DETECTOR_FLAGS} --format= -o --output= --resume --annotations= --draw=
        --crops=""",
    "eval": f"{DETECTOR_FLAGS} --results= --annotations= --format= -o --output= --plot=",
    "optimize": """-o --output= --input-shape= --inputs= --outputs= --opset= --recipe= --end-to-end
        --explain --no-verify""",
    "inspect": "--images= -o --output= --threads=",
    "bench": "--threads= --imgsz= --runs= --profile",
}
BUILT_IN_RECIPES = """
blazeface-nms blazeface-tflite detr faceboxes fastestdet fcos mtcnn-caffe mtcnn-onnx mtcnn-onnx-abs
mtcnn-tf-abs mtcnn-tf-neg nanodet-m-320 palm-lite-tflite retinaface-mnet025 rt-detr scrfd-500m-kps
ssd-mobilenet-v1-uint8-tflite ssd300 ultraface-mask-640 ultraface-rfb-320 ultraface-slim-320-raw
yolov10 yolov3-raw yolov4-raw yolov5 yolov5-raw yolov8 yolov8-lite-t-face yolov8-pose yolov8-raw
yolox-nano yufacedetectnet-caffe yunet-n-320-int8 yunet-n-dynamic yunet-s-640
"""


def flags_in(help_text):
    flags = []
    for names, value in re.findall(r"(?m)^ +(-[\w-]+(?:, *-[\w-]+)*)( \S)?", help_text):
        flags += (names + ("=" if value else "")).replace(",", " ").split()
    return flags


def test_the_commands(command):
    text = command("--help").stdout
    assert_pinned(flags_in(text), ["-h", "--help", "--version"])
    section = re.search(r"(?is)subcommands:\n(.*?)\n\n", text)[1]
    assert_pinned(re.findall(r"(?m)^  (\w+)", section), FLAGS)


@pytest.mark.parametrize("name", FLAGS)
def test_flags(command, name):
    assert_pinned(flags_in(command(name, "--help").stdout), ["-h", "--help", *FLAGS[name].split()])


@pytest.mark.parametrize(
    ("name", "formats"), [("detect", "table jsonl csv coco yolo"), ("eval", "table json")]
)
def test_format_names(command, name, formats):
    listed = re.search(r"--format (\S+)", command(name, "--help").stdout)[1]
    assert_pinned(listed.split("|"), formats.split())


def test_names_of_built_in_recipes():
    with pytest.raises(bw.Error) as refusal:
        bw.Detector("absent.onnx", recipe=NONSENSE)
    assert_pinned(offered_by(refusal.value), BUILT_IN_RECIPES.split())


LINE = ["source", "width", "height", "detections"]
DETECTION = ["xyxy", "confidence", "class_id", "label"]
COLUMNS = "source,frame,time,width,height,x1,y1,x2,y2,confidence,class_id,label"


@pytest.mark.parametrize(
    ("name", "fields", "columns"),
    [
        ("yolo", [], ""),
        ("grid", ["keypoints"], ",keypoint0_x,keypoint0_y"),
        (
            "ssd",
            ["keypoints", "keypoint_confidence"],
            ",keypoint0_x,keypoint0_y,keypoint0_confidence",
        ),
    ],
)
def test_fields_and_columns_of_an_image(job, name, fields, columns):
    save_model_for(name, job.folder)
    Image.fromarray(PICTURE).save(job / "photo.png")
    arguments = ["photo.png", "--recipe", RECIPES / f"{name}.toml"]
    (line,) = job.lines(*arguments)
    assert_pinned(list(line), LINE)
    assert_pinned(list(line["detections"][0]), DETECTION + fields)
    assert job.succeed(*arguments, "--format", "csv").splitlines()[0] == COLUMNS + columns


def test_fields_of_a_frame_and_of_a_name_that_is_not_utf8(job):
    (line,) = job.lines(job.video("clip.mkv", count=1, options="-c:v ffv1"))
    assert_pinned(list(line), [*LINE, "frame", "time"])
    (line,) = job.lines(job.image("\udcff.png"))
    assert_pinned(list(line), [*LINE, "source_bytes"])


def test_coco_results_and_yolo_labels(job):
    red, _ = json.loads(job.succeed("photo.png", "--format", "coco"))
    assert_pinned(list(red), ["image_id", "category_id", "bbox", "score", "keypoints"])
    assert (red["image_id"], red["category_id"], red["bbox"]) == ("photo", 1, [16, 40, 8, 8])
    job.succeed("photo.png", "-o", "labels/")
    want = [0, 20 / 96, 44 / 64, 8 / 96, 8 / 64, 20 / 96, 44 / 64]
    np.testing.assert_allclose(np.loadtxt(job / "labels/photo.txt")[0], want, atol=1e-5)


def test_the_fields_of_an_evaluation(job):
    figures = "AP AP50 AP75 APs APm APl AR1 AR10 AR100 ARs ARm ARl objects"
    whole = """images conf iou max_det failed_images categories classes_without_category
        categories_without_class"""
    report = json.loads(job.run(*job.annotate(), "--format", "json").stdout)
    assert_pinned(list(report), f"{figures} {whole}".split())
    assert_pinned(list(report["categories"][0]), f"{figures} id name".split())


def test_environment_variables():
    limits = """ANNOTATION_BYTES ARENA_BYTES EXTERNAL_BYTES FOLDED_BYTES IMAGE_BYTES IMAGE_PIXELS
        IMAGE_SIDE JPEG_SCANS LOOP_ITERATIONS MODEL_BYTES NESTING NODES POOL_SIZE RANK
        SEEDED_ELEMENTS TENSOR_BYTES TEXT_BYTES"""
    sources = (Path(__file__).parents[2] / "src").rglob("*.[ch]*")
    read = {x for path in sources for x in re.findall(r'"BOXWRIGHT_(\w+)"', path.read_text())}
    assert_pinned(read, ["CACHE", *(f"MAX_{name}" for name in limits.split())])


# Recipes. Some keys exclude others, so it takes five to use them all.

# The count, the best detection and the mean of all: class, score, box, keypoints, their scores.
BOXES = {
    "ssd": (
        20,
        [0.0, 0.8532, 38.6515, 49.5604, 56.8684, 67.9191, 51.41, 43.3893, 0.2624],
        [0.1, 0.7362, 41.6351, 30.6214, 60.895, 52.3266, 46.363, 32.5759, 0.4384],
    ),
    "yolo": (
        7,
        [0.0, 0.7976, 0.0, 0.0, 47.0, 70.0],
        [0.0, 0.6448, 44.7143, 13.2857, 64.0, 60.8571],
    ),
    "grid": (
        64,
        [1.0, 0.9905, -9.4161, -5.4791, 13.1565, 19.9309, -33.7432, -19.4367],
        [0.8594, 0.8721, 28.0285, 17.5864, 55.6907, 50.6275, 16.3427, 13.7905],
    ),
    "chosen": (
        3,
        [17.0, 0.75, 50.5, 35.0, 90.9, 56.0],
        [6.3333, 0.6167, 26.9333, 18.6667, 60.6, 44.3333],
    ),
    "cascade": (
        5,
        [0.0, 0.7652, 14.8064, 0.0587, 27.7709, 18.889, 8.7649, -10.4831, 7.2334, 3.7418],
        [0.0, 0.7425, 12.0769, 22.6149, 25.3836, 41.6757, 7.9334, 12.4797, 3.7057, 28.139],
    ),
}
CHOICES = """
labels  coco coco-darknet coco-90 coco-91
input.resize  stretch letterbox shrink none pyramid
input.interpolation  linear area
input.align  top-left center
input.rounding  down nearest
input.back_scale  per-axis uniform height
input.channels  rgb bgr
input.layout  nchw nhwc
head.layout  rows channels-first channels-last flat
head.anchors.kind  grid ssd sizes
head.anchors.order  by-cell by-anchor
head.anchors.spacing  stride even even-whole
head.boxes.layout  rows channels-first channels-last flat
head.boxes.coding  corners distances center-size center-size-linear yolov3 yolov5 fastestdet
head.boxes.units  anchor cell pixels input
head.boxes.limit  none positive input
head.scores.layout  rows channels-first channels-last flat
head.scores.activation  none sigmoid softmax
head.scores.background  last
head.objectness.layout  rows channels-first channels-last flat
head.objectness.activation  none sigmoid
head.class_ids.layout  rows channels-first channels-last flat
head.keypoints.layout  rows channels-first channels-last flat
head.keypoints.units  anchor cell pixels input
head.keypoints.confidence  probability logit
nms.kind  hard weighted soft-linear soft-gaussian none
cascade.variant  original aittsmd
cascade.onet.keypoint_order  xxyy xyxy
"""
NONSENSE = "?" * 40


def rows_of(found):
    parts = found.class_id, found.confidence, found.xyxy, found.keypoints, found.keypoint_confidence
    return np.hstack([x.reshape(len(found), -1) for x in parts if x is not None])


def assert_pinned_boxes(found, name):
    count, best, mean = BOXES[name]
    assert len(found) == count
    np.testing.assert_allclose(rows_of(found)[0], best, rtol=0, atol=1e-3)
    np.testing.assert_allclose(rows_of(found).mean(0), mean, rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", BOXES)
def test_version_1_recipes_give_the_same_boxes(tmp_path, each_simd_target, name):
    model = save_model_for(name, tmp_path)
    for _ in each_simd_target:
        assert_pinned_boxes(bw.Detector(model, recipe=RECIPES / f"{name}.toml")(PICTURE), name)


def offered_by(error):
    return re.findall(r'"([^"]+)"', str(error).partition("expected one of")[2])


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {as_toml(x)}' for key, x in value.items()) + "}"
    return json.dumps(value)


def tables_in(table, prefix=""):
    yield prefix, table
    for key, value in table.items():
        if isinstance(value, dict) and key != "feeds":  # Whose keys are the model's.
            yield from tables_in(value, f"{prefix}{key}.")


def test_they_use_every_key_and_the_choices_remain(tmp_path):
    """The parser lists what it knows when it is given nonsense."""

    def offered(recipe, table, key):
        path = tmp_path / "recipe.toml"
        with mock.patch.dict(table, {key: NONSENSE}):
            path.write_text("".join(f'"{k}" = {as_toml(x)}\n' for k, x in recipe.items()))
        with pytest.raises(bw.Error) as refusal:
            bw.Detector(tmp_path / "absent.onnx", recipe=path)
        return offered_by(refusal.value)

    used, known, choices = set(), set(), set()
    for name in BOXES:
        recipe = tomllib.loads((RECIPES / f"{name}.toml").read_text())
        for prefix, table in tables_in(recipe):
            used |= {prefix + key for key in table}
            known |= {prefix + key for key in offered(recipe, table, NONSENSE)}
            for key in [key for key, value in table.items() if isinstance(value, str)]:
                choices |= {f"{prefix}{key}={x}" for x in offered(recipe, table, key)}
    assert used <= known
    assert not known - used, (
        f"use {known - used} in a new recipe in {RECIPES}, and list it in BOXES"
    )
    rows = [line.split() for line in CHOICES.strip().splitlines()]
    assert_pinned(sorted(choices), [f"{key}={x}" for key, *values in rows for x in values])


# What users store

EXPORTED_RECIPE = """
version = 1
input = { resize = "none", channels = "rgb", mean = 0, layout = "nhwc" }
nms = { kind = "none", max_candidates = 2147483647 }
built_in = { conf = 0.5, max_det = 2147483647, resize = true }

[head]
boxes = { output = "boxes", coding = "corners", units = "pixels" }
class_ids = { output = "classes", layout = "flat" }
scores = { output = "scores", layout = "flat" }
keypoints = { output = "keypoints", count = 1 }
"""


def metadata_of(path):
    return {entry.key: entry.value for entry in onnx.load(path).metadata_props}


def test_a_recipe_in_the_metadata(tmp_path):
    recipe, output = RECIPES / "ssd.toml", tmp_path / "out.onnx"
    bw.optimize(save_model_for("ssd", tmp_path), output, recipe=recipe)
    assert_pinned(list(metadata_of(output)), ["boxwright.recipe"])
    assert metadata_of(output)["boxwright.recipe"] == recipe.read_text()
    assert_pinned_boxes(bw.Detector(output)(PICTURE), "ssd")


def test_an_end_to_end_export(model, tmp_path):
    output, pixels = tmp_path / "out.onnx", red_cells((1, 2, 255))
    bw.optimize(model, output, end_to_end=True)
    metadata = metadata_of(output)
    assert_pinned(list(metadata), ["boxwright.recipe", "boxwright.source_recipe"])
    assert metadata["boxwright.source_recipe"] == model.with_suffix(".toml").read_text()
    assert tomllib.loads(metadata["boxwright.recipe"]) == tomllib.loads(EXPORTED_RECIPE)
    assert bw.Detector(output)(pixels).xyxy.tolist() == [[8, 16, 16, 24]]

    session = onnxruntime.InferenceSession(output)
    ports = [(x.name, x.type, x.shape) for x in session.get_inputs() + session.get_outputs()]
    assert ports == [
        ("image", "tensor(uint8)", [1, "height", "width", 3]),
        ("boxes", "tensor(float)", ["detections", 4]),
        ("scores", "tensor(float)", ["detections"]),
        ("classes", "tensor(int64)", ["detections"]),
        ("keypoints", "tensor(float)", ["detections", 2]),
    ]


def unpickle(module, name, state):
    """As pickle stores an object: its class by name, an empty instance, and then its state."""
    head = pickle.GLOBAL + f"{module}\n{name}\n".encode() + pickle.EMPTY_TUPLE + pickle.NEWOBJ
    body = pickle.dumps(state, 3)[2:-1]
    return pickle.loads(head + body + pickle.BUILD + pickle.STOP)


def test_pickles_of_the_first_release(model):
    recipe, pixels = model.with_suffix(".toml"), red_cells((1, 2, 255), (4, 4, 153))
    files = {"/gone/a.onnx": model.read_bytes(), "/gone/b.toml": recipe.read_bytes()}
    options = dict.fromkeys(["iou", "max_det", "classes", "tile", "tile_overlap", "runner"])
    options |= {"conf": 0.7, "imgsz": (64, 64), "threads": 1}
    options |= {"float_head": False, "reduced_decode": False}
    paths = {"model": "/gone/a.onnx", "recipe": "/gone/b.toml"}
    state = {"options": options, "paths": paths, "files": files, "added": {"tag": "door"}}
    detector = unpickle("boxwright._detector", "Detector", state)
    assert (detector(pixels).xyxy.tolist(), detector.tag) == ([[8, 16, 16, 24]], "door")
    written = bw.Detector(model).__getstate__()
    assert_pinned([*written, *written["options"], *written["paths"]], [*state, *options, *paths])

    options = {"threads": 1, "outputs": ["maps"], "inputs": None}
    state = {"options": options, "paths": {"path": "/gone/a.onnx"}, "files": files, "added": {}}
    session = unpickle("boxwright._session", "InferenceSession", state)
    assert session.run(None, {"image": np.zeros((1, 3, 64, 64), "f")})[0].shape == (1, 7, 8, 8)

    state = {"xyxy": np.float32([[8, 16, 16, 24]]), "keypoints": np.float32([[[12, 20]]])}
    state |= {"confidence": np.float32([1]), "class_id": np.int64([0]), "labels": ["0"]}
    state |= {"keypoint_confidence": None, "image_size": (64, 64), "dropped_candidates": 0}
    state["_source"] = bw._plot.SourceLink("/gone/c.png", "bgr")
    found = unpickle("boxwright._detections", "Detections", state)
    assert found == detector(pixels)
    with pytest.raises(FileNotFoundError, match=r"/gone/c\.png"):
        found.plot()


def test_what_torch_stores():
    """torch.save names the class, and torch.export the operators."""
    state = vars(torch.nn.Module()) | {"pool_size": 2}
    layer = unpickle("boxwright.torch._border_align", "BorderAlign", state)
    assert layer(torch.ones(1, 4, 2, 2), torch.zeros(1, 3, 4)).shape == (1, 1, 3, 4)
    operators = torch.ops.boxwright.border_align, torch.ops.boxwright.border_align_backward
    assert [str(x.default._schema) for x in operators] == [
        "boxwright::border_align(Tensor input, Tensor boxes, int pool_size) -> (Tensor, Tensor)",
        "boxwright::border_align_backward(Tensor grad_output, Tensor boxes, Tensor argmax, "
        "int pool_size, SymInt height, SymInt width, bool channels_last) -> Tensor",
    ]
