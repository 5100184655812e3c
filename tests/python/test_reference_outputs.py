"""Real detectors against the tensors that ONNX Runtime computed for a real photo."""

import json

import numpy as np
import pytest

import boxwright as bw
from optimize_support import open_in_onnxruntime, optimize_checked

# Models that need no step on a slow reference operator.
TUNED = [
    "ultraface-rfb-320",
    "ultraface-slim-320-raw",
    "ultraface-mask-640",
    "retinaface-mnet025",
    "yunet-n-dynamic",
    "yunet-s-640",
    "yolox-nano",
    "faceboxes",
    "nanodet-m-320",
    "scrfd-500m-kps",
    "yolov8-lite-t-face",
]
OTHERS = ["blazeface-nms", "fastestdet", "mtcnn-onnx", "mtcnn-onnx-abs"]
TFLITE = ["blazeface-tflite", "palm-lite-tflite"]


def networks_of(folder):
    """Each network's file, its inputs, and its expected outputs with their descriptions."""
    about = json.loads((folder / "about.json").read_text())
    reference = np.load(folder / "reference.npz")
    mean, divisor = (np.float32(about["preprocess"][key]) for key in ("mean", "divide_by"))
    for network in about["networks"]:
        x = (reference[network["input"]["pixels_key"]].astype(np.float32) - mean) / divisor
        if network["input"]["layout"] == "NCHW":
            x = x.transpose(0, 3, 1, 2)
        feeds = {network["input"]["name"]: x}
        for name, other in network.get("other_inputs", {}).items():
            feeds[name] = np.array(other["value"], other["dtype"])
        outputs = [(output, reference[output["key"]]) for output in network["outputs"]]
        yield folder / network["file"], feeds, outputs


def run_and_check(session, feeds, outputs):
    results = session.run([output["name"] for output, _ in outputs], feeds)
    for got, (output, want) in zip(results, outputs, strict=True):
        assert list(got.shape) == output["reference_shape"]
        sampled = got.ravel()[:: output["stride"]]
        assert np.abs(sampled - want.ravel()).max() <= 1e-4 * np.abs(want).max()
    return results


@pytest.mark.parametrize("model", TUNED + OTHERS)
def test_outputs_match_in_any_input_layout_and_at_any_thread_count(shared, model):
    for path, feeds, outputs in networks_of(shared / "models" / model):
        row_major = {name: x.copy(order="C") for name, x in feeds.items()}
        results = run_and_check(bw.InferenceSession(path, threads=1), row_major, outputs)
        threaded = run_and_check(bw.InferenceSession(path, threads=3), feeds, outputs)
        for got, want in zip(threaded, results, strict=True):
            np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    ("model", "opset"),
    [(model, None) for model in TUNED + OTHERS + TFLITE]
    + [("palm-lite-tflite", 11), ("palm-lite-tflite", 18), ("ultraface-rfb-320", 21)],
)
def test_outputs_match_after_optimize(shared, tmp_path, model, opset):
    optimized = tmp_path / "optimized.onnx"
    for path, feeds, outputs in networks_of(shared / "models" / model):
        report = optimize_checked(path, optimized, opset=opset)
        assert report.verified
        assert all("listed as inputs" in warning for warning in report.warnings)
        run_and_check(open_in_onnxruntime(optimized), feeds, outputs)
        run_and_check(bw.InferenceSession(optimized), feeds, outputs)


def test_a_tflite_file_is_not_overwritten_with_onnx(shared, tmp_path):
    (original,) = (shared / "models" / TFLITE[0]).glob("*.tflite")
    copy = tmp_path / original.name
    copy.write_bytes(original.read_bytes())
    with pytest.raises(bw.Error, match="in place"):
        bw.optimize(copy, copy)


@pytest.mark.parametrize("model", TUNED)
def test_every_step_has_a_tuned_kernel(shared, command, model):
    (path,) = (shared / "models" / model).glob("*.onnx")
    result = command("bench", path, "--profile", "--runs", 1)
    assert result.returncode == 0, result.stderr
    assert "pointwise" in result.stdout
    assert "reference " not in result.stdout
