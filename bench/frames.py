"""Times a decoded 1080p frame to boxes: bw.Detector beside a runtime with OpenCV and NumPy glue.

The method is in docs/performance.md.
"""

import sys
from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np

import boxwright as bw
import corpus
import peers
import turns
from glue import Found, Glue
from peers import Network
from turns import Cell, Run, Times

FRAME_SIZE = (1920, 1080)
FACE_PHOTO, OBJECT_PHOTO = "apollo1_crew.jpg", "street_bus.jpg"
# OpenCV rounds resized pixels in its own way, which moves the results a little.
SCORE_TOLERANCE = 0.02
POSITION_TOLERANCE = 0.03  # Of a box's longer side.
GLUE = "glue alone"


def open_networks(peer: str, model: bytes, threads: int) -> list[Network]:
    """Each setting that may be the peer's best."""
    if peer == "openvino":
        return [peers.open_openvino(model, threads)]
    # Threads that spin between runs start sooner, but take cores from OpenCV's.
    spins = [True, False] if threads > 1 else [True]
    return [peers.open_onnxruntime(model, threads, spin_between_runs=spin) for spin in spins]


def with_glue(glue: Glue, network: Network) -> Run:
    return lambda frame: glue.postprocess(network(glue.preprocess(frame)))


def has_match(one: Found, index: int, other: Found) -> bool:
    box = one.xyxy[index]
    reach = POSITION_TOLERANCE * max(box[2:] - box[:2])
    same = (
        (other.class_id == one.class_id[index])
        & (np.abs(other.confidence - one.confidence[index]) <= SCORE_TOLERANCE)
        & (np.abs(other.xyxy - box) <= reach).all(1)
    )
    if one.keypoints is not None:
        same &= (np.abs(other.keypoints - one.keypoints[index]) <= reach).all((1, 2))
    return same.any()


def agree(got: Found, want: Found, threshold: float) -> bool:
    """Only a box whose score is at the threshold may be missing on one side."""
    return all(
        has_match(one, index, other)
        for one, other in ((got, want), (want, got))
        for index in np.flatnonzero(one.confidence > threshold + SCORE_TOLERANCE)
    )


def measure(name: str, wanted: Sequence[str], threads: int, rounds: int) -> dict[str, Cell]:
    about, path = corpus.about(name), corpus.load(name).path
    photo = FACE_PHOTO if "face" in about["decode"]["labels"] else OBJECT_PHOTO
    frame = corpus.photo(photo, FRAME_SIZE)
    frames = [frame, cv2.flip(frame, 1)]
    cv2.setNumThreads(threads)
    glue = Glue(about, FRAME_SIZE)
    model = peers.cleaned(path, glue.preprocess.blob.shape)
    oracle = peers.open_onnxruntime(model, 1, optimize=False)
    outputs = {id(frame): oracle(glue.preprocess(frame)) for frame in frames}
    expected = [glue.postprocess(found) for found in outputs.values()]
    if not all(len(found.xyxy) for found in expected):
        sys.exit(f"{name} finds nothing in {photo}, so there is nothing to compare")

    def glue_alone(frame: np.ndarray) -> Found:
        glue.preprocess(frame)
        return glue.postprocess(outputs[id(frame)])

    def check(key: tuple[str, int], found: Found, which: int) -> None:
        if not agree(found, expected[which], about["decode"]["score_threshold"]):
            sys.exit(f"{name}: {key[0]} found\n{found}\nbut the reference is\n{expected[which]}")

    detector = bw.Detector(path, recipe=name, threads=threads)
    runs = {("boxwright", 0): partial(detector, pixel_order="bgr"), (GLUE, 0): glue_alone}
    for peer in wanted:
        for setting, network in enumerate(open_networks(peer, model, threads)):
            runs[peer, setting] = with_glue(glue, network)
    times = turns.take_turns(runs, frames, check, rounds)
    ours = times["boxwright", 0]

    def best_of(peer: str) -> Times:
        settings = [found for (runtime, _), found in times.items() if runtime == peer]
        return min(settings, key=lambda found: turns.ratio(found, ours))

    return {
        "boxes": str(len(expected[0].xyxy)),
        "boxwright": turns.median(ours),
        **{peers.TITLES[peer]: turns.median(best_of(peer)) for peer in wanted},
        GLUE: turns.median(times[GLUE, 0]),
        "faster peer / boxwright": turns.lead(ours, map(best_of, wanted)),
    }


def main() -> None:
    models = [name for name in corpus.ONNX_MODELS if name != corpus.CASCADE]
    arguments = turns.parse_arguments(__doc__, models, ["onnxruntime", "openvino"], rounds=20)
    if unknown := set(arguments.models) - set(models):
        sys.exit(f"there is no glue for {', '.join(unknown)}; choose from {', '.join(models)}")
    tables: dict[int, dict[str, dict[str, Cell]]] = {threads: {} for threads in arguments.threads}
    for name in turns.with_progress(arguments.models):
        for threads, rows in tables.items():
            rows[name] = measure(name, arguments.peers, threads, arguments.rounds)
    print(f"\n{turns.processor()}; {peers.versions(arguments.peers)}, OpenCV {cv2.__version__}")
    print(
        "\nA decoded 1080p frame to boxes, in median milliseconds. Peers' times include the glue."
    )
    for threads, rows in tables.items():
        turns.print_table(f"frame to boxes, {turns.on_threads(threads)}", rows)


if __name__ == "__main__":
    main()
