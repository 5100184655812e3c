"""The recipes of torchvision's and transformers' detectors, against those libraries' decoding."""

import cv2
import pytest
import torch

import boxwright as bw
from families_support import (
    assert_same_objects,
    calibrate,
    detect_every_way,
    export,
    planes,
    threshold_keeping,
)

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture
def photo(shared):
    torch.manual_seed(0)
    return bw.read_image(shared / "images" / "street_bus.jpg")


def run_head(model, images):
    return model.head(list(model.backbone(images).values()))


def check_torchvision(model, pixels, recipe, path, scores_of, background):
    """Exports the network from its normalized input to its head, and runs the original whole."""
    normalized = model.transform.normalize(planes(pixels)[0])[None]
    with torch.no_grad():
        raw = run_head(model, normalized)
        model.score_thresh = threshold_keeping(scores_of(raw), 80)
        (want,) = model(planes(pixels))
    export(path, model, lambda x: tuple(run_head(model, x).values()), normalized.shape, list(raw))
    for found in detect_every_way(path, recipe, pixels, conf=model.score_thresh):
        assert_same_objects(found, want["boxes"], want["scores"], want["labels"] - background)
    return want


def ssd_scores(raw):
    return raw["cls_logits"].softmax(-1)[..., 1:]


def test_fcos_where_the_last_maps_do_not_divide_the_input(photo, tmp_path):
    from torchvision.models.detection import fcos_resnet50_fpn

    model = fcos_resnet50_fpn(weights=None, weights_backbone=None, min_size=224, max_size=352)
    pixels = cv2.resize(photo, (352, 224))
    calibrate(model, lambda: model.backbone(model.transform.normalize(planes(pixels)[0])[None]))
    model.head.regression_head.bbox_reg.bias.data += 1.5

    def scores(raw):
        return (raw["cls_logits"].sigmoid() * raw["bbox_ctrness"].sigmoid()).sqrt()

    check_torchvision(model, pixels, "fcos", tmp_path / "fcos.onnx", scores, background=0)


def test_ssd300(photo, tmp_path):
    from torchvision.models.detection import ssd300_vgg16

    model = ssd300_vgg16(weights=None, weights_backbone=None).eval()
    pixels = cv2.resize(photo, (300, 300))
    with torch.no_grad():
        # Gives every level logits and offsets of an ordinary size, so that all have candidates.
        maps = model.backbone(model.transform.normalize(planes(pixels)[0])[None]).values()
        for head in (model.head.classification_head, model.head.regression_head):
            for layer, features in zip(head.module_list, maps, strict=True):
                layer.weight *= 4 / layer(features).abs().max()
    check_torchvision(model, pixels, "ssd300", tmp_path / "ssd.onnx", ssd_scores, background=1)


SSDLITE = """
version = 1
input = { resize = "stretch", channels = "rgb", mean = 127.5, divisor = 127.5 }
nms = { iou = 0.55, per_class = true }
[head]
boxes = { output = 0, coding = "center-size", variances = [0.1, 0.2], limit = "input" }
scores = { output = 1, activation = "softmax", background = 0, multi_label = true }
[head.anchors]
kind = "ssd"
strides = [16, 32, 64, 128, 256, 512]
spacing = "even"
min_sizes = [[64], [112], [160], [208], [256], [304]]
max_sizes = [[112], [160], [208], [256], [304], [320]]
aspect_ratios = [[2, 3], [2, 3], [2, 3], [2, 3], [2, 3], [2, 3]]
clip = true
"""
WHOLE = """
version = 1
input = { resize = "stretch", channels = "rgb", divisor = 255 }
nms = { kind = "none", conf = 0 }
head.boxes = { output = 0, coding = "corners", units = "pixels" }
head.scores = { output = 1, layout = "flat" }
head.class_ids = { output = 2, layout = "flat", background = 0 }
"""


def test_ssdlite_up_to_its_head_and_with_its_own_nms(photo, tmp_path):
    from torchvision.models.detection import ssdlite320_mobilenet_v3_large

    model = ssdlite320_mobilenet_v3_large(weights=None, weights_backbone=None, num_classes=5)
    pixels = cv2.resize(photo, (320, 320))
    x = planes(pixels) * 2 - 1
    calibrate(model, lambda: run_head(model, torch.cat([x, x.flip(1), x.flip(2), x.flip(3)])))
    (tmp_path / "raw.toml").write_text(SSDLITE)
    want = check_torchvision(
        model, pixels, tmp_path / "raw.toml", tmp_path / "raw.onnx", ssd_scores, background=1
    )

    (tmp_path / "whole.toml").write_text(WHOLE)
    torch.onnx.export(
        model, planes(pixels), tmp_path / "whole.onnx", dynamo=False, opset_version=17
    )
    for found in detect_every_way(tmp_path / "whole.onnx", None, pixels, conf=0):
        assert_same_objects(found, want["boxes"], want["scores"], want["labels"] - 1)


def check_transformers(model, processor, photo, x, recipe, path, conf):
    def run(images):
        result = model(pixel_values=images)
        return result.logits, result.pred_boxes

    with torch.no_grad():
        result = model(pixel_values=x)
    conf = conf(result.logits)
    (want,) = processor.post_process_object_detection(result, conf, [photo.shape[:2]])
    export(path, model, run, x.shape, ["logits", "pred_boxes"])
    for found in detect_every_way(path, recipe, photo, conf=conf):
        places = assert_same_objects(found, want["boxes"], want["scores"], want["labels"])
    return found, want, places


def test_detr_with_its_trained_weights(photo, tmp_path):
    from transformers import DetrForObjectDetection, DetrImageProcessor

    model = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
    processor = DetrImageProcessor(do_resize=False)
    x = processor(cv2.resize(photo, (416, 320)), return_tensors="pt").pixel_values
    found, want, places = check_transformers(
        model, processor, photo, x, "detr", tmp_path / "detr.onnx", lambda _: 0.5
    )
    names = [model.config.id2label[int(label)] for label in want["labels"]]
    assert [found.labels[i] for i in places] == names


def test_rt_detr(photo, tmp_path):
    from transformers import RTDetrConfig, RTDetrForObjectDetection, RTDetrImageProcessor

    model = RTDetrForObjectDetection(
        RTDetrConfig(
            num_labels=80, decoder_layers=1, num_queries=30, freeze_backbone_batch_norms=False
        )
    )
    processor = RTDetrImageProcessor(do_resize=False)
    x = processor(cv2.resize(photo, (320, 256)), return_tensors="pt").pixel_values
    calibrate(model, lambda: model(pixel_values=x))
    path = tmp_path / "rt.onnx"
    check_transformers(
        model,
        processor,
        photo,
        x,
        "rt-detr",
        path,
        lambda logits: threshold_keeping(logits.sigmoid(), 18),
    )
