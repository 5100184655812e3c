"""Detectors, sessions and errors in other processes."""

import copy
import inspect
import multiprocessing
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import boxwright as bw
from boxwright import _errors
from red_finder import red_cells, save_model

PICTURE = red_cells((1, 1, 255), (5, 2, 204), (3, 6, 153))


@pytest.fixture
def model(tmp_path, monkeypatch):
    """A relative path, in a folder that a test may remove."""
    (tmp_path / "models").mkdir()
    monkeypatch.chdir(tmp_path)
    return save_model(Path("models/model.onnx"))


def test_a_spawned_pool_gives_the_same_detections_and_errors_after_a_chdir(model):
    detector = bw.Detector(model, conf=0.7, classes=iter([0]), threads=2)
    pictures = [PICTURE, PICTURE[::-1], red_cells()]
    expected = detector(pictures)
    assert list(map(len, expected)) == [2, 2, 0]
    os.chdir("models")
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        assert pool.map(detector, pictures) == expected
        with pytest.raises(FileNotFoundError, match=r"absent\.jpg") as raised:
            pool.apply(detector, ["absent.jpg"])
    assert isinstance(raised.value, bw.Error)


def test_a_pickle_needs_no_file_and_can_be_pickled_again(model):
    onnx.save(onnx.load(model), model, save_as_external_data=True, size_threshold=0, location="w")
    shutil.move(model.with_suffix(".toml"), "other.toml")
    detector = bw.Detector(model, recipe="other.toml", max_det=2)
    session = bw.InferenceSession(model, outputs=("maps",), threads=1)
    pickled = pickle.dumps((detector, session))
    shutil.rmtree("models")
    os.remove("other.toml")

    new_detector, new_session = copy.deepcopy(pickle.loads(pickled))
    assert new_detector(PICTURE) == detector(PICTURE)
    feed = {"image": np.float32(PICTURE.transpose(2, 0, 1)[None])}
    np.testing.assert_array_equal(new_session.run(["maps"], feed), session.run(None, feed))
    path, recipe = os.path.abspath(model), os.path.abspath("other.toml")
    assert repr(new_detector) == f"Detector({path!r}, recipe={recipe!r}, max_det=2)"
    assert repr(new_session) == f"InferenceSession({path!r}, threads=1, outputs=['maps'])"


@pytest.mark.parametrize("suffix", [".onnx", ".toml"])
def test_a_file_that_has_changed_since_the_load_is_not_used(model, suffix):
    detector = bw.Detector(model)
    pickled = pickle.dumps(detector)
    file = model.with_suffix(suffix)
    file.write_bytes(file.read_bytes() + b"\n")
    assert pickle.loads(pickled)(PICTURE) == detector(PICTURE)
    with pytest.raises(bw.Error, match=f"model{suffix}: has changed since it was loaded"):
        pickle.dumps(detector)
    file.unlink()
    with pytest.raises(bw.Error, match=f"model{suffix}: cannot read it"):
        pickle.dumps(detector)


class Tagged(bw.Detector):
    def __init__(self, tag, model):
        super().__init__(model, max_det=1)
        self.tag = tag


class Wrapped:
    """A runner that can be pickled."""

    def __init__(self, model):
        session = bw.InferenceSession(model)
        self.run, self.get_inputs = session.run, session.get_inputs
        self.get_outputs = session.get_outputs


def test_subclasses_and_runners_come_along(model):
    tagged = pickle.loads(pickle.dumps(Tagged("door", model)))
    assert (type(tagged), tagged.tag, len(tagged(PICTURE))) == (Tagged, "door", 1)
    behind = bw.Detector(recipe=model.with_suffix(".toml"), runner=Wrapped(model))
    assert pickle.loads(pickle.dumps(behind))(PICTURE) == bw.Detector(model)(PICTURE)


@pytest.mark.parametrize("name", ["mtcnn-onnx", "mtcnn-caffe"])
def test_models_of_several_files(shared, tmp_path, name):
    folder = shutil.copytree(shared / "models" / name, tmp_path / name)
    detector = bw.Detector(folder, recipe=name)
    pickled = pickle.dumps(detector)
    shutil.rmtree(folder)
    face = bw.read_image(shared / "images" / "astronaut.png")[:200, 170:330]
    assert len(detector(face)) == 1
    assert pickle.loads(pickled)(face) == detector(face)


def test_every_error_keeps_its_class_and_message():
    kinds = [kind for _, kind in inspect.getmembers(_errors, inspect.isclass)]
    errors = [kind("why") for kind in kinds if issubclass(kind, bw.Error)]
    assert len(errors) > 5
    for error in errors:
        other = pickle.loads(pickle.dumps(error))
        assert (type(other), str(other)) == (type(error), "why")
