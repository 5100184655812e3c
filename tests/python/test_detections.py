"""Detections as a value: indexing, plotting, pickling and supervision."""

import io
import pickle
import sys
import weakref

import numpy as np
import pytest
from PIL import Image

import boxwright as bw
from red_finder import red_cells, save_model

CELLS = (1, 1, 255), (5, 2, 204), (3, 6, 153)
BOXES = [[8, 8, 16, 16], [40, 16, 48, 24], [24, 48, 32, 56]]


@pytest.fixture
def detector(tmp_path):
    model = save_model(tmp_path / "model.onnx")
    recipe = model.with_suffix(".toml")
    recipe.write_text('labels = ["red"]' + recipe.read_text())
    return bw.Detector(model, threads=2)


@pytest.fixture
def found(detector):
    return detector(red_cells(*CELLS))


@pytest.mark.parametrize(
    ("index", "rows"),
    [
        (1, [1]),
        (np.int64(-1), [2]),
        (slice(None, None, -2), [2, 0]),
        ([2, 2, 0], [2, 2, 0]),
        ([], []),
        ([True, False, True], [0, 2]),
        (np.zeros(3, bool), []),
    ],
)
def test_indexing_selects_the_same_rows_of_everything(index, rows):
    fields = {
        "xyxy": np.float32(BOXES),
        "confidence": np.float32([0.9, 0.8, 0.7]),
        "class_id": np.arange(3),
        "keypoints": np.arange(12, dtype=np.float32).reshape(3, 2, 2),
        "keypoint_confidence": np.arange(6, dtype=np.float32).reshape(3, 2),
    }
    chosen = bw.Detections(**fields, labels=list("abc"), image_size=(64, 48))[index]
    for name, values in fields.items():
        np.testing.assert_array_equal(getattr(chosen, name), values[rows], strict=True)
    assert (chosen.labels, chosen.image_size) == (["abc"[row] for row in rows], (64, 48))


def test_filtering_iterating_comparing_and_printing(found):
    assert found[found.confidence > 0.7].xyxy.tolist() == BOXES[:2]
    assert [one.xyxy.tolist() for one in found] == [[box] for box in BOXES]
    assert found == found[:] != found[:2]
    assert repr(found) == "<Detections in 64x64: 3 'red'>"
    assert repr(found[[]][[]]) == "<Detections in 64x64: none>"


@pytest.mark.parametrize(
    ("index", "kind", "message"),
    [
        (3, IndexError, "there are 3 detections"),
        ([True], IndexError, "there are 3 detections"),
        (False, TypeError, "labels is a list"),
        ("red", TypeError, "got 'red'"),
        (0.5, TypeError, "got 0.5"),
    ],
)
def test_a_bad_index_is_refused(found, index, kind, message):
    with pytest.raises(kind, match=message) as raised:
        found[index]
    assert isinstance(raised.value, bw.Error)


def test_a_plot_is_what_the_command_draws_from_every_kind_of_source(
    detector, command, tmp_path, monkeypatch
):
    pixels = red_cells(*CELLS)
    picture, bgr = Image.fromarray(pixels), pixels[..., ::-1].copy()
    picture.save(tmp_path / "a.png")
    command("detect", "a.png", "-m", "model.onnx", "--draw", "drawn", cwd=tmp_path, check=True)
    expected = bw.read_image(tmp_path / "drawn" / "a.png")
    assert not np.array_equal(expected, pixels)

    encoded = (tmp_path / "a.png").read_bytes()
    monkeypatch.chdir(tmp_path)
    from_file = detector("a.png")
    monkeypatch.chdir(tmp_path / "drawn")
    for plot in [
        from_file.plot(),
        pickle.loads(pickle.dumps(from_file)).plot(),
        from_file.plot(bgr, pixel_order="bgr"),
        detector(pixels)[:].plot(),
        detector(picture).plot(),
        detector(bgr, pixel_order="bgr").plot(),
        pickle.loads(pickle.dumps(detector(bgr, pixel_order="bgr"))).plot(bgr),
        next(detector.stream([bgr], pixel_order="bgr")).plot(),
        detector(encoded).plot(encoded),
    ]:
        assert np.array_equal(plot, expected)
    assert np.array_equal(pixels, red_cells(*CELLS))
    assert np.array_equal(from_file[[]].plot(), pixels)


def test_a_plot_is_shown_and_saved_without_pillow(detector, tmp_path, monkeypatch):
    small, large = red_cells(*CELLS), red_cells(*CELLS, width=4000, height=100)
    with monkeypatch.context() as patch:
        for name in ("PIL", "PIL.Image"):
            patch.setitem(sys.modules, name, None)
        plot = detector(small).plot()
        shown, shown_large = plot._repr_png_(), detector(large).plot()._repr_png_()
        plot.save(tmp_path / "plot.png")
    assert np.array_equal(Image.open(io.BytesIO(shown)), plot)
    assert np.array_equal(Image.open(tmp_path / "plot.png"), plot)
    assert Image.open(io.BytesIO(shown_large)).size == (1600, 40)
    assert repr(plot) == "<Plot 64x64>"
    with pytest.raises(bw.Error, match=r"\.jpg or \.png"):
        plot.save(tmp_path / "plot.gif")


def test_detections_keep_no_frame_alive_and_say_so(detector):
    frame = red_cells(*CELLS)
    found, watch = detector(frame), weakref.ref(frame)
    assert len(pickle.dumps(found)) < frame.nbytes / 10
    assert pickle.loads(pickle.dumps(found)) == found
    del frame
    assert watch() is None
    with pytest.raises(bw.Error, match=r"plot\(image\)"):
        found.plot()
    with pytest.raises(bw.Error, match="is 32x64, but these detections are from one of 64x64"):
        found.plot(red_cells(width=32))


def test_without_supervision_the_error_says_how_to_get_it(found, monkeypatch):
    monkeypatch.setitem(sys.modules, "supervision", None)
    with pytest.raises(ImportError, match="pip install supervision"):
        found.to_supervision()


@pytest.mark.slow
def test_supervision_filters_merges_and_annotates_them(found):
    import supervision as sv

    theirs = found.to_supervision()
    assert theirs.xyxy.tolist() == BOXES
    assert theirs["class_name"].tolist() == found.labels
    assert np.array_equal(theirs["keypoints"], found.keypoints)
    for index in (1, slice(1, 3), [2, 0], found.confidence > 0.7):
        assert theirs[index] == found[index].to_supervision()
    empty = found[[]].to_supervision()
    assert empty.is_empty()
    assert len(sv.Detections.merge([theirs, empty, theirs]).with_nms()) == 3

    scene = sv.BoxAnnotator().annotate(red_cells(), theirs)
    assert scene[8, 8:16].any(axis=1).all()
    assert sv.LabelAnnotator().annotate(red_cells(), theirs).any()
    zone = sv.PolygonZone(np.array([[0, 0], [32, 0], [32, 32], [0, 32]]))
    assert zone.trigger(theirs).tolist() == [True, False, False]
    theirs.xyxy += 1
    assert found.xyxy.tolist() == BOXES
