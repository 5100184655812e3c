"""`boxwright detect` and `boxwright bench`, on a model that finds bright 8x8 cells."""

import json
import re

import numpy as np
import onnx
import pytest
from PIL import Image

NETWORK = """
<ir_version: 8, opset_import: ["" : 17]>
network (float[1, 3, height, width] image) => (float[1, ?, 8] cells) <int64[3] rows = {1, -1, 8}> {
    maps = Conv <strides = [8, 8]> (image, weights)
    pixels = Transpose <perm = [0, 2, 3, 1]> (maps)
    cells = Reshape (pixels, rows)
}
"""
RECIPE = """
version = 1
labels = ["red", 'say "green"']
input = { resize = "none", multiple = 8, channels = "rgb", divisor = 255 }

[head]
anchors = { kind = "grid", strides = [8] }
boxes = { output = 0, columns = [0, 4], coding = "center-size" }
keypoints = { output = 0, columns = [4, 6], count = 1 }
scores = { output = 0, columns = [6, 8] }
"""


@pytest.fixture
def run(command, tmp_path):
    """Runs the command in a folder that holds model.onnx with its recipe, and photo.png."""
    weights = np.zeros((8, 3, 8, 8), np.float32)
    weights[6, 0] = weights[7, 1] = 1 / 64
    model = onnx.parser.parse_model(NETWORK)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    onnx.save(model, tmp_path / "model.onnx")
    (tmp_path / "model.toml").write_text(RECIPE)
    photo = np.zeros((64, 96, 3), np.uint8)
    photo[40:48, 16:24, 0] = 255
    photo[48:56, 80:88, 1] = 153
    Image.fromarray(photo).save(tmp_path / "photo.png")
    return lambda *arguments, **options: command(*arguments, cwd=tmp_path, **options)


@pytest.fixture
def detect(run):
    return lambda *arguments, **options: run("detect", "-m", "model.onnx", *arguments, **options)


def test_table(detect):
    result = detect("photo.png")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [
        "photo.png (96x64): 2 detections",
        "  label        confidence       x1       y1       x2       y2",
        "  red               1.000     16.0     40.0     24.0     48.0",
        '  say "green"       0.600     80.0     48.0     88.0     56.0',
    ]


def test_jsonl_to_a_file(detect, tmp_path):
    result = detect("--classes", "1", "photo.png", "--format", "jsonl", "-o", "found.jsonl")
    assert (result.returncode, result.stdout) == (0, "")
    box = {
        "xyxy": [80, 48, 88, 56],
        "confidence": pytest.approx(0.6, abs=1e-5),
        "class_id": 1,
        "label": 'say "green"',
        "keypoints": [[84, 52]],
    }
    assert json.loads((tmp_path / "found.jsonl").read_text()) == {
        "source": "photo.png",
        "width": 96,
        "height": 64,
        "detections": [box],
    }


@pytest.mark.parametrize(
    "option", [("--conf", 0.7), ("--max-det", 1), ("--classes", "red"), ("--imgsz", "48x32")]
)
def test_options_reach_the_detector(detect, option):
    found = json.loads(detect("photo.png", "--format", "jsonl", "--conf", 0.2).stdout)["detections"]
    assert len(found) == 2
    conf = () if option[0] == "--conf" else ("--conf", 0.2)
    found = json.loads(detect("photo.png", "--format", "jsonl", *conf, *option).stdout)[
        "detections"
    ]
    assert [box["label"] for box in found] == ["red"]


def test_a_bad_source_is_reported_and_the_rest_go_on(detect):
    result = detect("absent.jpg", "model.toml", "photo.png", "--format", "jsonl")
    assert result.returncode == 1
    assert json.loads(result.stdout)["source"] == "photo.png"
    assert [line.split(": ")[2] for line in result.stderr.splitlines()] == [
        "absent.jpg",
        "model.toml",
    ]


def test_names_stay_text(detect, tmp_path):
    name = "\x1b[2J\n\udcff.png"
    (tmp_path / "photo.png").rename(tmp_path / name)
    assert json.loads(detect(name, "--format", "jsonl").stdout)["source"] == "\x1b[2J\n\ufffd.png"
    assert detect(name, errors="replace").stdout.startswith("\\x1b[2J\\x0a")


def test_drawing_overwrites_neither_a_source_nor_another_drawing(detect, tmp_path):
    original = (tmp_path / "photo.png").read_bytes()
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "photo.png").write_bytes(original)
    assert detect("other/photo.png", "photo.png", "--draw", ".").returncode == 0
    assert (tmp_path / "photo.png").read_bytes() == original
    before = np.asarray(Image.open(tmp_path / "photo.png"))
    for name in ("photo-2.png", "photo-3.png"):
        changed = (np.asarray(Image.open(tmp_path / name)) != before).any(axis=2)
        assert changed[38:50, 14:26].any()
        assert not changed[:10].any()


@pytest.mark.parametrize("victim", ["./photo.png", "model.onnx"])
def test_results_are_not_written_over_an_input(detect, tmp_path, victim):
    original = (tmp_path / victim).read_bytes()
    assert "is an input" in detect("photo.png", "-o", victim).stderr
    assert (tmp_path / victim).read_bytes() == original


def test_a_full_disk_is_an_error(detect):
    result = detect("photo.png", "-o", "/dev/full")
    assert result.returncode == 1
    assert "No space left" in result.stderr


@pytest.mark.parametrize(
    "arguments",
    ["", "detect", "bench", "frobnicate"]
    + [
        f"detect photo.png {flag}" for flag in ("--conf 2", "--imgsz 64x", "--format xml", "--what")
    ],
)
def test_wrong_usage_exits_with_2(run, arguments):
    result = run(*arguments.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr


def test_bench_profiles_each_step(run):
    result = run(
        "bench", "model.onnx", "--imgsz", "96x64", "--threads", 1, "--runs", 3, "--profile"
    )
    assert result.returncode == 0, result.stderr
    assert "image float32[1, 3, 64, 96]" in result.stdout
    assert "median of 3" in result.stdout
    assert re.search(r"100.0% +[\d.]+ +dense 8x8/8 +\[1, 8, 8, 12\] +maps", result.stdout)
