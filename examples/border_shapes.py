"""Trains a small BorderDet on generated shapes, exports it, and tests it with `boxwright detect`.

pip install torch onnxscript pillow
python examples/border_shapes.py build/shapes
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn
from torch.nn import functional

from boxwright.torch import BorderAlign

LABELS = ["rectangle", "ellipse", "triangle"]
SIZE = 96
STRIDE = 8
CELLS = SIZE // STRIDE
BATCH = 16
HELD_OUT = 200

RECIPE = f"""version = 1
labels = {json.dumps(LABELS)}

[input]
resize = "letterbox"
channels = "rgb"
divisor = 255

[head]
boxes = {{ output = "boxes", coding = "corners", units = "pixels" }}
scores = {{ output = "scores" }}

[nms]
conf = 0.4
iou = 0.4
"""


def overlap(a, b):
    """Intersection over union of boxes given as x1, y1, x2, y2."""
    common = (a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).clamp(min=0).prod(-1)
    areas = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1)
    return common / (areas - common)


def make_picture(random):
    """Up to three shapes on noise, with their boxes and classes."""
    picture = Image.fromarray(random.integers(0, 80, (SIZE, SIZE, 3), np.uint8))
    pen, boxes, classes = ImageDraw.Draw(picture), [], []
    for _ in range(3):
        size = random.integers(18, 48, 2)
        corner = random.integers(0, SIZE - size)
        box = torch.tensor([*corner, *(corner + size)], dtype=torch.float)
        if any(overlap(box, other) > 0 for other in boxes):
            continue
        (left, top), (right, bottom) = corner.tolist(), (corner + size - 1).tolist()
        kind, colour = random.integers(len(LABELS)), tuple(random.integers(90, 256, 3).tolist())
        if LABELS[kind] == "triangle":
            pen.polygon([(left, bottom), (right, bottom), ((left + right) / 2, top)], colour)
        else:
            getattr(pen, LABELS[kind])((left, top, right, bottom), colour)
        boxes.append(box)
        classes.append(kind)
    return picture, torch.stack(boxes), torch.tensor(classes)


def cell_centres():
    y, x = torch.meshgrid(torch.arange(CELLS), torch.arange(CELLS), indexing="ij")
    return (torch.stack([x, y], -1).flatten(0, 1) + 0.5) * STRIDE


def make_batch(random):
    """Pixels, and for each cell the box and class that it should predict."""
    pixels = torch.empty(BATCH, SIZE, SIZE, 3)
    targets = torch.zeros(BATCH, CELLS**2, 4)
    labels = torch.zeros(BATCH, CELLS**2, len(LABELS))
    for i in range(BATCH):
        picture, boxes, classes = make_picture(random)
        pixels[i] = torch.tensor(np.asarray(picture)) / 255
        for box, kind in zip(boxes, classes, strict=True):
            near = ((cell_centres() - (box[:2] + box[2:]) / 2).abs() <= STRIDE).all(-1)
            targets[i, near], labels[i, near, kind] = box, 1
    return pixels.permute(0, 3, 1, 2), targets, labels


def layer(inputs, outputs, kernel=3, stride=1):
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def per_cell(feature_map):
    return feature_map.flatten(2).transpose(1, 2)


class BorderDet(nn.Module):
    """Each cell guesses a box. Features from that box's borders then refine and classify it."""

    def __init__(self, width=48, border_width=16):
        super().__init__()
        self.backbone = nn.Sequential(
            layer(3, 16, stride=2),
            layer(16, 32, stride=2),
            layer(32, width, stride=2),
            layer(width, width),
            layer(width, width),
        )
        self.distances = nn.Conv2d(width, 4, 3, padding=1)
        self.border_features = layer(width, 4 * border_width, 1)
        self.align = BorderAlign(pool_size=10)
        self.merge = layer(4 * border_width + width, width, 1)
        self.deltas = nn.Conv2d(width, 4, 1)
        self.logits = nn.Conv2d(width, len(LABELS), 1)
        nn.init.zeros_(self.deltas.weight)
        nn.init.constant_(self.logits.bias, -4)
        self.register_buffer("centres", cell_centres())

    def stages(self, pixels):
        features = self.backbone(pixels)
        reach = per_cell(self.distances(features)).exp() * 2 * STRIDE
        coarse = torch.cat([self.centres - reach[..., :2], self.centres + reach[..., 2:]], -1)

        guess = coarse.detach()
        in_cells = (guess / STRIDE - 0.5).clamp(0, CELLS - 1)
        borders = self.align(self.border_features(features), in_cells)
        borders = borders.permute(0, 3, 1, 2).flatten(1, 2).unflatten(2, (CELLS, CELLS))
        merged = self.merge(torch.cat([borders, features], 1))

        size = guess[..., 2:] - guess[..., :2]
        refined = guess + per_cell(self.deltas(merged)) * 0.5 * torch.cat([size, size], -1)
        return coarse, refined, per_cell(self.logits(merged))

    def forward(self, pixels):
        _, boxes, logits = self.stages(pixels)
        return boxes, logits.sigmoid()


def train(model, steps):
    random = np.random.default_rng(0)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, steps)
    for step in range(1, steps + 1):
        pixels, targets, labels = make_batch(random)
        coarse, refined, logits = model.stages(pixels)
        positive = labels.any(-1)
        loss = functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum")
        loss = loss / positive.sum()
        for boxes in (coarse, refined):
            loss = loss + functional.l1_loss(boxes[positive], targets[positive]) / STRIDE
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)


def evaluate(program, model_file):
    """A shape is found if a detection has its class and overlaps it by more than a half."""
    folder = model_file.with_name("held-out")
    folder.mkdir(exist_ok=True)
    random, truth = np.random.default_rng(1), {}
    for i in range(HELD_OUT):
        path = str(folder / f"{i:03}.png")
        picture, *truth[path] = make_picture(random)
        picture.save(path)

    command = [program, "detect", *truth, "-m", model_file, "--format", "jsonl"]
    command += ["--draw", model_file.with_name("drawn")]
    shapes = found = detections = 0
    for line in subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines():
        result = json.loads(line)
        boxes, classes = truth[result["source"]]
        matched = torch.zeros(len(boxes), dtype=torch.bool)
        for detection in result["detections"]:
            fits = overlap(boxes, torch.tensor(detection["xyxy"])) > 0.5
            matched |= fits & (classes == detection["class_id"])
        shapes, found = shapes + len(boxes), found + int(matched.sum())
        detections += len(result["detections"])
    print(f"found {found} of {shapes} held-out shapes, with {detections - found} false detections")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for the model, its recipe and the pictures")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--boxwright", default="boxwright", help="the command, if not on PATH")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    model, start = BorderDet(), time.perf_counter()
    train(model, arguments.steps)
    print(f"trained in {time.perf_counter() - start:.0f} s")

    arguments.folder.mkdir(parents=True, exist_ok=True)
    model_file = arguments.folder / "shapes.onnx"
    example = (torch.zeros(1, 3, SIZE, SIZE),)
    torch.onnx.export(model.eval(), example, model_file, output_names=["boxes", "scores"])
    model_file.with_suffix(".toml").write_text(RECIPE)
    evaluate(arguments.boxwright, model_file)


if __name__ == "__main__":
    main()
