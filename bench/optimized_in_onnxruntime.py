"""Times MTCNN, as TensorFlow exports it, in ONNX Runtime before and after `boxwright optimize`."""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import boxwright as bw
import peers
from corpus import REFERENCE_MODELS
from peers import Array, Network, check
from turns import processor

FOLDER = REFERENCE_MODELS / "mtcnn-onnx-abs"
WARM_UP_RUNS = 5
RUNS = 200


def medians(networks: list[Network], x: Array) -> list[float]:
    """In milliseconds. The networks take turns, so that a noisy machine slows each alike."""
    times: list[list[float]] = [[] for _ in networks]
    for _ in range(WARM_UP_RUNS + RUNS):
        for network, runs in zip(networks, times, strict=True):
            start = time.perf_counter()
            network(x)
            runs.append(time.perf_counter() - start)
    return [1e3 * statistics.median(runs[WARM_UP_RUNS:]) for runs in times]


def measure(source: Path, target: Path, x: Array) -> str:
    report = bw.optimize(source, target)
    networks = [peers.open_onnxruntime(path.read_bytes(), 1) for path in (source, target)]
    check(
        "the optimized model",
        networks[1](x),
        peers.open_onnxruntime(source.read_bytes(), 1, optimize=False)(x),
    )
    before, after = medians(networks, x)
    nodes = [sum(counts.values()) for counts in (report.operators_before, report.operators_after)]
    return (
        f"| {source.stem} | {'x'.join(map(str, x.shape))} | {nodes[0]} | {nodes[1]} "
        f"| {before:.2f} | {after:.2f} | {before / after:.2f} |"
    )


def main() -> None:
    if not FOLDER.is_dir():
        sys.exit("../shared/models is absent")
    print(f"{processor()}; {peers.versions()}")
    print(f"\n{FOLDER.name} in ONNX Runtime on 1 thread, median milliseconds\n")
    print("| network | input | nodes before | nodes after | before | after | before / after |")
    print("|---|---|--:|--:|--:|--:|--:|")
    about = json.loads((FOLDER / "about.json").read_text())
    mean, divisor = (np.float32(about["preprocess"][key]) for key in ("mean", "divide_by"))
    reference = np.load(FOLDER / "reference.npz")
    with tempfile.TemporaryDirectory() as scratch:
        for network in about["networks"]:
            # A real photo, since the time of ONNX Runtime's PRelu may depend on the signs it meets.
            x = (reference[network["input"]["pixels_key"]] - mean) / divisor
            print(measure(FOLDER / network["file"], Path(scratch) / network["file"], x), flush=True)


if __name__ == "__main__":
    main()
