"""What every test of the optimizer asks of the file that it writes."""

import onnx
import onnxruntime

import boxwright as bw


def open_in_onnxruntime(path):
    """With its own rewrites off, since some of them change results."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def optimize_checked(source, target, **options):
    report = bw.optimize(source, target, **options)
    onnx.checker.check_model(target, full_check=True)
    return report
