"""Builds the CUDA extension, checks BorderAlign and SSD on a GPU through torch, and times them.

It needs only nvcc, CMake, nanobind and torch, and no network:

    python scripts/check_cuda.py
"""

import argparse
import importlib
import importlib.util
import itertools
import json
import statistics
import subprocess
import sys
import time
import types
from functools import partial
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
VECTORS = ROOT.parent / "shared" / "vectors"
LAYOUTS = [torch.contiguous_format, torch.channels_last]
SSD300 = {
    "num_classes": 21,
    "share_location": True,
    "background_label_id": 0,
    "code_type": 2,
    "variance_encoded_in_target": False,
    "confidence_threshold": 0.01,
    "nms_threshold": 0.45,
    "eta": 1.0,
    "top_k": 400,
    "keep_top_k": 200,
    "softmax": True,
    "clip": False,
}


def build(folder, device):
    """Returns boxwright.torch, with the CUDA extension but not the rest of the package."""
    capability = torch.cuda.get_device_capability() if device == "cuda" else (8, 0)
    options = [
        "-DCMAKE_BUILD_TYPE=Release",
        f"-DPython_EXECUTABLE={sys.executable}",
        "-DCMAKE_CUDA_ARCHITECTURES={}{}".format(*capability),
    ]
    subprocess.run(["cmake", "-S", ROOT / "python" / "cuda", "-B", folder, *options], check=True)
    subprocess.run(["cmake", "--build", folder], check=True)
    package = sys.modules["boxwright"] = types.ModuleType("boxwright")
    package.__path__ = [str(ROOT / "python" / "boxwright"), str(folder)]
    ours = importlib.import_module("boxwright.torch")
    importlib.import_module("boxwright.torch._ssd")
    if device == "cpu":
        ours._operator._extension = lambda name: importlib.import_module("boxwright._cuda")
        library = ours.rehearsal = torch.library.Library("boxwright", "IMPL")
        library.impl("border_align", ours._operator._forward_cuda, "CPU", allow_override=True)
        library.impl(
            "border_align_backward", ours._operator._backward_cuda, "CPU", allow_override=True
        )
    return ours


def both_ways(function, input, boxes, pool_size, gradient):
    input = input.detach().requires_grad_()
    output = function(input, boxes, pool_size)
    return output.detach(), torch.autograd.grad(output, input, gradient)[0]


def moved(case, device):
    return [x.to(device) if torch.is_tensor(x) else x for x in case]


def random_case(n, c, h, w, k, pool_size, dtype=torch.float32):
    boxes = (torch.rand(n, k, 5) * (max(h, w) + 4) - 2).to(torch.promote_types(dtype, torch.float))
    boxes[:, ::7, 2] = torch.nan
    boxes[:, ::11, 3] = torch.inf
    input, gradient = torch.randn(n, 4 * c, h, w), torch.randn(n, 4, c, k).permute(0, 2, 3, 1)
    return [input.to(dtype), boxes[..., 1:], pool_size, gradient.to(dtype)]


def expect_right(ours, got, case):
    """The composition on the CPU is the oracle. Only the order of a gradient's sum may differ."""
    output, grad_input = both_ways(ours._composition.border_align, *case)
    torch.testing.assert_close(got[0].cpu(), output, rtol=0, atol=0)
    torch.testing.assert_close(got[1].cpu(), grad_input)


def vectors(pattern, device):
    """Pairs of a file and its tensors; none for want of ../shared or NumPy."""
    if importlib.util.find_spec("numpy") is None:
        return []
    import numpy as np

    def convert(x):
        return str(x) if x.dtype.kind == "U" else torch.from_numpy(x).to(device)

    files = sorted(VECTORS.glob(pattern))
    return [(file, {key: convert(x) for key, x in np.load(file).items()}) for file in files]


def check_vectors(ours, device):
    if not (found := vectors("border-align/*.npz", device)):
        return "skipped, for want of ../shared or NumPy"
    for (file, v), layout in itertools.product(found, LAYOUTS):
        operands = v["input"].contiguous(memory_format=layout), v["boxes"], int(v["pool_size"])
        output, grad_input = both_ways(ours.border_align, *operands, v["grad_output"])
        assert (output - v["output"]).abs().max() <= 2e-5, file.name
        assert (grad_input - v["grad_input"]).abs().max() <= 5e-5, file.name
        assert (torch.ops.boxwright.border_align(*operands)[1] == v["argmax"]).all(), file.name


def check_shapes_types_and_layouts(ours, device):
    shapes = [(2, 33, 9, 14, 126, 10), (1, 1, 1, 1, 1, 1), (3, 5, 4, 3, 7, 300), (1, 2, 3, 3, 0, 2)]
    dtypes = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
    for shape, dtype, layout, ordered in itertools.product(shapes, dtypes, LAYOUTS, [False, True]):
        case = random_case(*shape, dtype)
        case[0] = case[0].contiguous(memory_format=layout)
        torch.use_deterministic_algorithms(ordered)
        got = both_ways(ours.border_align, *moved(case, device))
        torch.use_deterministic_algorithms(False)
        expect_right(ours, got, case)


def check_determinism(ours, device):
    case = moved(random_case(2, 16, 6, 6, 2000, 10), device)
    torch.use_deterministic_algorithms(True)
    first, *others = (both_ways(ours.border_align, *case)[1] for _ in range(5))
    torch.use_deterministic_algorithms(False)
    assert all(torch.equal(first, other) for other in others)


def check_autograd_and_tracing(ours, device):
    input, boxes, pool_size, _ = moved(random_case(2, 2, 4, 5, 9, 3, torch.float64), device)
    operands = input.requires_grad_(), boxes.nan_to_num(0, 0), pool_size
    torch.autograd.gradcheck(ours.border_align, operands, nondet_tol=1e-12)
    torch.library.opcheck(torch.ops.boxwright.border_align.default, operands)


def on_side_streams(function, case):
    """Yields the result on each GPU, while another may be the current one."""
    for index in range(torch.cuda.device_count()):
        input, *rest = moved(case, f"cuda:{index}")
        late = torch.zeros_like(input)
        torch.cuda.synchronize(index)
        # The input arrives late on a side stream, so a kernel on any other would read zeros.
        with torch.cuda.stream(torch.cuda.Stream(index)):
            torch.cuda._sleep(200_000_000)
            late.copy_(input)
            with torch.cuda.device(0):
                got = function(late, *rest)
                assert torch.cuda.current_device() == 0
        torch.cuda.synchronize(index)
        yield got


def check_streams_and_devices(ours, device):
    if device == "cpu":
        return "skipped, for want of a GPU"
    case = random_case(2, 8, 9, 9, 81, 10)
    for got in on_side_streams(partial(both_ways, ours.border_align), case):
        expect_right(ours, got, case)
    case = random_ssd_case(2, 500)
    detect = partial(ours._ssd.detection_output, **SSD300)
    for got in on_side_streams(detect, case):
        expect_same_rows(got, detect(*case))


def random_ssd_case(images, priors=8732):
    """Logits are rounded, so that many scores tie."""
    centres, sizes = torch.rand(priors, 2), torch.rand(priors, 2) * 0.4 + 0.02
    logits = (torch.randn(images, priors, 21) * 1.5).round()
    logits[..., 0] += 6
    logits[:, 1::2] = logits[:, ::2]
    loc = torch.randn(images, priors, 4)
    loc[:, ::97, 0] = logits[:, ::89, 3] = torch.nan
    corners = torch.cat([centres - sizes / 2, centres + sizes / 2], 1)
    return [loc, logits, corners, torch.tensor([0.1, 0.1, 0.2, 0.2]).repeat(priors, 1)]


def expect_same_rows(got, want):
    """Only a corner may differ, in its last place, where two libraries round an exponential."""
    torch.testing.assert_close(got[:, :3].cpu(), want[:, :3], rtol=0, atol=0)
    torch.testing.assert_close(got[:, 3:].cpu(), want[:, 3:], rtol=0, atol=3e-7)


def check_ssd_vectors(ours, device):
    if not (found := vectors("ssd/detout_*.npz", device)):
        return "skipped, for want of ../shared or NumPy"
    for file, v in found:
        config = SSD300 | json.loads(v["config"]) | {"softmax": False}
        config["code_type"] = ["CORNER", "CENTER_SIZE", "CORNER_SIZE"].index(
            config["code_type"]
        ) + 1
        operands = {name: v[name] for name in ("loc", "conf", "priors", "variances")}
        got = ours._ssd.detection_output(*ours._ssd.on_one_device(operands), **config)
        assert got.shape == v["detections"].shape, file.name
        assert (got - v["detections"]).abs().max() <= 2e-6, file.name


def check_ssd_against_the_host(ours, device):
    """On the host these kernels give the CPU code's bits, which the tests check."""
    case = random_ssd_case(3)
    unlimited = {"top_k": -1, "keep_top_k": -1, "confidence_threshold": 0.005}
    adaptive = {"nms_threshold": 0.9, "eta": 0.99}
    for change in ({}, unlimited, adaptive, {"confidence_threshold": 1.0}):
        want = ours._ssd.detection_output(*case, **SSD300 | change)
        for _ in range(20 if device == "cuda" else 1):  # A race need not show the first time.
            got = ours._ssd.detection_output(*moved(case, device), **SSD300 | change)
            expect_same_rows(got, want)


def milliseconds(device, runs, function, *arguments):
    times = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        function(*arguments)
        getattr(torch, device).synchronize()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def report_times(ours, device):
    sys.path.insert(0, str(ROOT / "bench"))
    bench = importlib.import_module("border_align")
    levels, runs = (bench.LEVELS, 20) if device == "cuda" else (bench.LEVELS[-1:], 1)
    print(f"\n{torch.cuda.get_device_name() if device == 'cuda' else 'No GPU'}, two images, ms\n")
    print("| level | direction | grid_sample | NCHW | channels last | deterministic |")
    print("|---|---|--:|--:|--:|--:|")
    for size, direction in itertools.product(levels, [bench.forward, bench.both_ways]):
        input, *rest = bench.make_case(*size, device, images=2)
        times = [milliseconds(device, runs, direction, bench.with_grid_sample, input, *rest)]
        for layout, ordered in ((LAYOUTS[0], False), (LAYOUTS[1], False), (LAYOUTS[0], True)):
            laid_out = input.contiguous(memory_format=layout)
            torch.use_deterministic_algorithms(ordered)
            times.append(milliseconds(device, runs, direction, ours.border_align, laid_out, *rest))
            torch.use_deterministic_algorithms(False)
        cells = " | ".join(f"{value:.3f}" for value in times)
        print(f"| {size[0]}x{size[1]} | {direction.__name__} | {cells} |", flush=True)


def report_ssd_times(ours, device):
    print("\n| SSD300 from logits, images | confidence | ms | only copying to the host |")
    print("|---|--:|--:|--:|")
    runs = 50 if device == "cuda" else 1
    for images, confidence in itertools.product([1, 8, 32] if runs > 1 else [1], [0.01, 0.5]):
        case = moved(random_ssd_case(images), device)
        settings = SSD300 | {"confidence_threshold": confidence}
        elapsed = milliseconds(device, runs, partial(ours._ssd.detection_output, **settings), *case)
        copying = milliseconds(device, runs, moved, case[:2], "cpu")
        print(f"| {images} | {confidence} | {elapsed:.3f} | {copying:.3f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--build", type=Path, default=ROOT / "build" / "cuda")
    parser.add_argument(
        "--rehearse", action="store_true", help="without a GPU: run the kernels' code on the CPU"
    )
    arguments = parser.parse_args()
    device = "cpu" if arguments.rehearse else "cuda"
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU; --rehearse runs this script without one")

    ours = build(arguments.build.resolve(), device)
    torch.manual_seed(0)
    for check in (
        check_vectors,
        check_shapes_types_and_layouts,
        check_determinism,
        check_autograd_and_tracing,
        check_ssd_vectors,
        check_ssd_against_the_host,
        check_streams_and_devices,
    ):
        print(f"{check.__name__}: {check(ours, device) or 'passed'}", flush=True)
    report_times(ours, device)
    report_ssd_times(ours, device)


if __name__ == "__main__":
    main()
