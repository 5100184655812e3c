"""Real detectors against the tensors that ONNX Runtime computed for a real photo."""

import json

import numpy as np
import pytest

import boxwright as bw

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
OTHERS = ["fastestdet", "mtcnn-onnx", "mtcnn-onnx-abs"]


def networks_of(folder):
    """Each network's file, its input, and its expected outputs with their descriptions."""
    about = json.loads((folder / "about.json").read_text())
    reference = np.load(folder / "reference.npz")
    mean, divisor = (np.float32(about["preprocess"][key]) for key in ("mean", "divide_by"))
    for network in about["networks"]:
        x = (reference[network["input"]["pixels_key"]].astype(np.float32) - mean) / divisor
        if network["input"]["layout"] == "NCHW":
            x = x.transpose(0, 3, 1, 2)
        outputs = [(output, reference[output["key"]]) for output in network["outputs"]]
        yield folder / network["file"], network["input"]["name"], x, outputs


@pytest.mark.parametrize("model", TUNED + OTHERS)
def test_outputs_match_in_any_input_layout_and_at_any_thread_count(shared, model):
    for path, name, x, outputs in networks_of(shared / "models" / model):
        names = [output["name"] for output, _ in outputs]
        results = bw.InferenceSession(path, threads=1).run(names, {name: x.copy(order="C")})
        for got, (output, want) in zip(results, outputs, strict=True):
            assert list(got.shape) == output["reference_shape"]
            sampled = got.ravel()[:: output["stride"]]
            assert np.abs(sampled - want.ravel()).max() <= 1e-4 * np.abs(want).max()

        threaded = bw.InferenceSession(path, threads=3).run(names, {name: x})
        for got, want in zip(threaded, results, strict=True):
            np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("model", TUNED)
def test_every_step_has_a_tuned_kernel(shared, command, model):
    (path,) = (shared / "models" / model).glob("*.onnx")
    result = command("bench", path, "--profile", "--runs", 1)
    assert result.returncode == 0, result.stderr
    assert "pointwise" in result.stdout
    assert "reference " not in result.stdout
