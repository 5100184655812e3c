"""Starts the `boxwright` program. It stands outside the package, whose import would load NumPy."""

import importlib.util
import os
import signal
import sys
from typing import NoReturn


def main() -> NoReturn:
    package = importlib.util.find_spec("boxwright")
    if package is None or package.origin is None:
        sys.exit("the boxwright package is missing; install it again")
    program = os.path.join(os.path.dirname(package.origin), "bin", "boxwright")
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, ["boxwright", *sys.argv[1:]])
