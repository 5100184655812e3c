"""Times networks in boxwright, ONNX Runtime and OpenVINO. The method is in docs/performance.md."""

import argparse
import json
import platform
import statistics
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import boxwright as bw
import peers
from peers import Array, Network

REFERENCE_MODELS = Path(__file__).resolve().parents[2] / "shared" / "models"
DEFAULT_MODELS = [
    "ultraface-slim-320-raw",
    "ultraface-rfb-320",
    "yunet-n-dynamic",
    "yunet-s-640",
    "yolox-nano",
    "retinaface-mnet025",
]
DYNAMIC_SHAPE = (1, 3, 640, 640)
TOLERANCE = 1e-3  # Of each output's largest value.
RUNS_PER_TURN = 10
WARM_UP_RUNS = 2
PAUSE_SECONDS = 0.1  # Lets one runtime's threads stop spinning before the next one's turn.


@dataclass
class Case:
    name: str
    path: Path
    image: Array


def reference_case(name: str) -> Case:
    """A model of the reference corpus, with the photo that its reference outputs are for."""
    folder = REFERENCE_MODELS / name
    about = json.loads((folder / "about.json").read_text())
    mean, divisor = (np.float32(about["preprocess"][key]) for key in ("mean", "divide_by"))
    image = (np.load(folder / "reference.npz")["pixels"] - mean) / divisor
    return Case(name, folder / about["networks"][0]["file"], image.transpose(0, 3, 1, 2).copy())


def own_case(path: Path) -> Case:
    """Any model with one float32 input, on noise."""
    (image,) = bw.InferenceSession(path).get_inputs()
    shape = [
        size if isinstance(size, int) else DYNAMIC_SHAPE[i] for i, size in enumerate(image.shape)
    ]
    return Case(path.name, path, np.random.default_rng(0).random(shape, np.float32))


def check(runtime: str, got: Sequence[Array], want: Sequence[Array]) -> None:
    for index, (found, expected) in enumerate(zip(got, want, strict=True)):
        limit = TOLERANCE * np.abs(expected).max()
        if found.shape != expected.shape or not np.abs(found - expected).max() <= limit:
            sys.exit(f"{runtime}: output {index} differs from that of unoptimized ONNX Runtime")


def measure(case: Case, thread_counts: Sequence[int], rounds: int) -> dict[int, list[float]]:
    """For each thread count, the median milliseconds of boxwright, ONNX Runtime and OpenVINO."""
    model = peers.cleaned(case.path, case.image.shape)
    networks: dict[tuple[str, int], Network] = {}
    for threads in thread_counts:
        networks["boxwright", threads] = peers.open_boxwright(case.path, threads)
        networks["ONNX Runtime", threads] = peers.open_onnxruntime(model, threads)
        networks["OpenVINO", threads] = peers.open_openvino(model, threads)
    inputs = [case.image, case.image[..., ::-1].copy()]
    oracle = peers.open_onnxruntime(model, 1, optimize=False)
    expected = [oracle(x) for x in inputs]

    times: dict[tuple[str, int], list[float]] = {key: [] for key in networks}
    for turn in range(rounds):
        for (runtime, threads), network in networks.items():
            time.sleep(PAUSE_SECONDS)
            for run in range(-WARM_UP_RUNS, RUNS_PER_TURN):
                which = (turn + run) % len(inputs)
                start = time.perf_counter()
                outputs = network(inputs[which])
                if run >= 0:
                    times[runtime, threads].append(time.perf_counter() - start)
            check(runtime, outputs, expected[which])
    medians: dict[int, list[float]] = {threads: [] for threads in thread_counts}
    for (_, threads), runs in times.items():
        medians[threads].append(1e3 * statistics.median(runs))
    return medians


def print_table(results: dict[str, dict[int, list[float]]], threads: int, fewest: int) -> None:
    gain = [f"our gain over {fewest}"] if threads != fewest else []
    headings = ["boxwright", "ONNX Runtime", "OpenVINO", "faster peer / boxwright", *gain]
    print(f"\nNetwork alone on {threads} thread(s), median milliseconds\n")
    print(f"| model | {' | '.join(headings)} |\n|---|{'--:|' * len(headings)}")
    ratios = []
    for name, medians in results.items():
        ours, *others = medians[threads]
        ratios.append([min(others) / ours] + [medians[fewest][0] / ours] * len(gain))
        print(f"| {name} | {' | '.join(f'{x:.2f}' for x in [ours, *others, *ratios[-1]])} |")
    means = [f"**{statistics.geometric_mean(column):.2f}**" for column in zip(*ratios, strict=True)]
    print(f"| geometric mean | | | | {' | '.join(means)} |")


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.split(": ")[1] for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="ONNX files with one float32 input")
    parser.add_argument("--threads", type=int, action="append", help="default: 1, then 2")
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()
    if not arguments.models and not REFERENCE_MODELS.is_dir():
        sys.exit('../shared/models is absent; name your own: make bench BENCH="model.onnx"')
    cases = list(map(own_case, arguments.models)) or list(map(reference_case, DEFAULT_MODELS))

    print(f"{processor()}; {peers.versions()}")
    counts = sorted(set(arguments.threads or [1, 2]))
    results = {case.name: measure(case, counts, arguments.rounds) for case in cases}
    for threads in counts:
        print_table(results, threads, counts[0])


if __name__ == "__main__":
    main()
