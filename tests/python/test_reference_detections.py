"""Each built-in recipe on its real model, against detections computed without boxwright."""

import json
from pathlib import Path

import numpy as np
import pytest

import boxwright as bw

RECIPES = sorted(path.stem for path in (Path(__file__).parents[2] / "recipes").glob("*.toml"))
# These stand for families with no model in the corpus. test_families.py tests them.
FAMILIES = {"detr", "rt-detr", "fcos", "ssd300"} | {
    f"yolov{name}" for name in ("3-raw", "4-raw", "5", "5-raw", "8", "8-raw", "8-pose", "10")
}
# Cascades have a stricter test of their own.
RECIPES = [name for name in RECIPES if not name.startswith("mtcnn-")]
SCORE_TOLERANCE = 0.02
# Quantized keypoints come in steps, of up to this many pixels of the network's input, and one
# rounding that falls the other way moves them by a whole step.
KEYPOINT_STEPS = {"yunet-n-320-int8": 0.79}


def iou(box, others):
    shared = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = shared.clip(0).prod(axis=1)
    areas = np.prod(box[2:] - box[:2]) + (others[:, 2:] - others[:, :2]).prod(axis=1)
    return shared / (areas - shared)


@pytest.mark.parametrize("name", [name for name in RECIPES if name not in FAMILIES])
def test_recipe_reproduces_the_reference(shared, name):
    folder = shared / "models" / name
    about = json.loads((folder / "about.json").read_text())
    labels = about["decode"]["labels"]
    first_class = 1 if labels[0] == "background" else 0
    certain = about["decode"].get("score_threshold", 0) + SCORE_TOLERANCE
    detector = bw.Detector(folder / about["networks"][0]["file"], recipe=name)

    score_errors, keypoint_errors = [], [0.0]
    for photo in json.loads((folder / "detections.json").read_text())["images"]:
        found = detector(shared / "images" / photo["image"])
        unmatched = set(range(len(found.xyxy)))
        for want in photo["detections"]:
            score = want["score"] or 1
            overlap = iou(np.array(want["box"]), found.xyxy)
            i = max(unmatched, key=overlap.__getitem__, default=None)
            if i is None or overlap[i] < 0.9:
                assert score <= certain, f"{photo['image']}: missed {want}"
                continue
            unmatched.remove(i)
            assert found.labels[i] == want["label"]
            assert found.class_id[i] == want["class_id"] - first_class
            score_errors.append(abs(found.confidence[i] - score))
            assert (found.keypoints is not None) == ("landmarks" in want)
            if "landmarks" in want:
                step = KEYPOINT_STEPS.get(name, 0) / photo["scale"][0]
                keypoint_errors.append(np.abs(found.keypoints[i] - want["landmarks"]).max() - step)
        assert all(found.confidence[i] <= certain for i in unmatched), photo["image"]

    assert max(score_errors) <= SCORE_TOLERANCE
    assert max(keypoint_errors) <= 0.5
