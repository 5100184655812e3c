"""The networks that the benchmarks run, and their inputs."""

import json
import os
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import boxwright as bw
from peers import Array

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / "build" / "bench"
REFERENCE_MODELS = ROOT.parent / "shared" / "models"
PHOTOS = ROOT.parent / "shared" / "images"

CASCADE = "mtcnn-onnx-abs"  # Its first network stands for it.
ONNX_MODELS = [
    "ultraface-slim-320-raw",
    "ultraface-rfb-320",
    CASCADE,
    "fastestdet",
    "faceboxes",
    "nanodet-m-320",
    "yunet-s-640",
    "yolox-nano",
    "scrfd-500m-kps",
    "retinaface-mnet025",
    "yolov8-lite-t-face",
]
TFLITE_MODELS = ["blazeface-tflite", "palm-lite-tflite"]
LARGE_MODEL = "detr-resnet-50"
LARGE_MODEL_SIZE = (640, 480)
DYNAMIC_SHAPE = (1, 3, 640, 640)  # For the sizes that a user's model leaves open.


@dataclass
class Case:
    name: str
    path: Path
    image: Array

    def inputs(self) -> list[Array]:
        """Two, so that a stale result cannot pass for a right one."""
        return [self.image, np.flip(self.image, 2).copy()]


def load(name: str) -> Case:
    """A model file, or a model of the reference corpus by name."""
    if Path(name).is_file():
        return own_case(Path(name))
    return detr_case() if name == LARGE_MODEL else reference_case(name)


def about(name: str) -> dict[str, Any]:
    if not REFERENCE_MODELS.is_dir():
        sys.exit('../shared/models is absent; name your own file: make bench BENCH="model.onnx"')
    path = REFERENCE_MODELS / name / "about.json"
    if not path.is_file():
        sys.exit(f"there is no model {name}; the names are those in ../shared/models")
    return json.loads(path.read_text())


def photo(name: str, size: tuple[int, int]) -> np.ndarray:
    """In BGR, scaled to (width, height)."""
    if not (PHOTOS / name).is_file():
        sys.exit(f"../shared/images/{name} is absent")
    return cv2.resize(cv2.imread(str(PHOTOS / name)), size)


def reference_case(name: str) -> Case:
    """With the photo that the model's reference outputs are for."""
    facts = about(name)
    network = facts["networks"][0]
    pixels = np.load(REFERENCE_MODELS / name / "reference.npz")[network["input"]["pixels_key"]]
    mean, divisor = (np.float32(facts["preprocess"][key]) for key in ("mean", "divide_by"))
    image = (pixels - mean) / divisor
    if network["input"]["layout"] == "NCHW":
        image = image.transpose(0, 3, 1, 2)
    return Case(name, REFERENCE_MODELS / name / network["file"], image.copy())


def own_case(path: Path) -> Case:
    """Any model with one float32 input, on noise."""
    inputs = bw.InferenceSession(path).get_inputs()
    if len(inputs) != 1 or inputs[0].type != "tensor(float)" or len(inputs[0].shape or []) != 4:
        sys.exit(f"{path}: the benchmarks need a model with one float32 input of four axes")
    shape = inputs[0].shape
    usual = np.take(DYNAMIC_SHAPE, [0, 2, 3, 1]) if shape[3] == 3 else DYNAMIC_SHAPE
    shape = [size if isinstance(size, int) else usual[axis] for axis, size in enumerate(shape)]
    return Case(path.name, path, np.random.default_rng(0).random(shape, np.float32))


def detr_case() -> Case:
    rgb = photo("street_bus.jpg", LARGE_MODEL_SIZE)[np.newaxis, ..., ::-1] / np.float32(255)
    image = (rgb - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    case = Case(LARGE_MODEL, CACHE / f"{LARGE_MODEL}.onnx", image.transpose(0, 3, 1, 2).copy())
    if not case.path.exists():
        export_detr(case.path, case.image)
    return case


def export_detr(path: Path, image: Array) -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import torch
    from transformers import DetrForObjectDetection

    class Detr(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = DetrForObjectDetection.from_pretrained(f"facebook/{LARGE_MODEL}")

        def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            result = self.model(pixel_values=images)
            return result.logits, result.pred_boxes

    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".partial")
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Detr().eval(),
            (torch.from_numpy(image),),
            unfinished,
            input_names=["images"],
            output_names=["logits", "boxes"],
            dynamo=False,
            opset_version=17,
        )
    unfinished.rename(path)
