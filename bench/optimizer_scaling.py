"""Times `boxwright optimize` on chains of 10,000 and 100,000 nodes that are full of rewrites.

Usage: python bench/optimizer_scaling.py path/to/boxwright [options for optimize]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

CHANNELS = 4
REPEATS = 3


def chain(node_count):
    """Blocks as TensorFlow exports them: Conv between transposes, a bias, a spelled-out PReLU."""
    random = np.random.default_rng(0)
    nodes, constants = [], []

    def op(op_type, *inputs, **attributes):
        nodes.append(helper.make_node(op_type, inputs, [f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(values):
        constants.append(numpy_helper.from_array(np.float32(values), f"c{len(constants)}"))
        return constants[-1].name

    x = "x"
    while len(nodes) < node_count:
        weights = constant(random.uniform(-0.3, 0.3, (CHANNELS, CHANNELS, 1, 1)))
        x = op("Conv", op("Transpose", x, perm=[0, 3, 1, 2]), weights)
        x = op("Add", op("Transpose", x, perm=[0, 2, 3, 1]), constant(random.normal(size=CHANNELS)))
        below = op("Mul", constant(random.random(CHANNELS)), op("Sub", x, op("Abs", x)))
        x = op("Add", op("Relu", x), op("Mul", below, constant(0.5)))

    shape = [1, 2, 3, CHANNELS]
    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name in ("x", x)]
    graph = helper.make_graph(nodes, "chain", *ports, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def seconds_of(command):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main(program, *options):
    times = []
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "chain.onnx"), Path(folder, "optimized.onnx")
        for count in (10_000, 100_000):
            onnx.save(chain(count), source)
            command = [program, "optimize", source, "-o", target, *options]
            times.append(min(seconds_of(command) for _ in range(REPEATS)))
            print(f"{count:,} nodes to {len(onnx.load(target).graph.node):,} in {times[-1]:.2f} s")
    print(f"ten times the nodes took {times[1] / times[0]:.1f} times as long")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
