"""Opens a model and runs it once, for footprint.py, with only the runtime and NumPy imported.

Usage: first_result.py RUNTIME MODEL THREADS INPUT.npy RESULT.npz
"""

import os
import sys
import time
from pathlib import Path

import numpy as np


def megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def main(runtime: str, model: str, threads: str, source: str, target: str) -> None:
    if runtime == "boxwright":
        from boxwright import InferenceSession

        settings = {"threads": int(threads)}
    else:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        from onnxruntime import InferenceSession, SessionOptions

        options = SessionOptions()
        options.intra_op_num_threads = int(threads)
        options.log_severity_level = 3
        settings = {"sess_options": options, "providers": ["CPUExecutionProvider"]}
    image = np.load(source)
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before, start = megabytes("VmRSS"), time.perf_counter()
    session = InferenceSession(model, **settings)
    outputs = session.run(None, {session.get_inputs()[0].name: image})
    milliseconds = 1e3 * (time.perf_counter() - start)
    added = megabytes("VmHWM") - before
    np.savez(target, *outputs, figures=[milliseconds, added])


if __name__ == "__main__":
    main(*sys.argv[1:])
