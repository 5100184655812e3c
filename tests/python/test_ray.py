"""The Ray Data stage, on a cluster of a head and two workers."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from programs import package_environment, run

# Ray looks up its outward address and asks cloud metadata services for accelerators. In here it
# reaches nothing, and no process of its outlives the test.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]


@pytest.mark.slow
def test_it_gives_the_single_process_results_and_survives_a_killed_worker(tmp_path):
    if subprocess.run([*ISOLATED, "true"]).returncode != 0:
        pytest.skip("this system allows no namespaces in which to keep Ray off the network")
    program = Path(__file__).with_name("ray_cluster.py")
    with tempfile.TemporaryDirectory() as short:  # The path of a socket has about 100 bytes.
        environment = package_environment() | {"RAY_TMPDIR": short}
        run(*ISOLATED, sys.executable, program, tmp_path, env=environment, timeout=900)


def test_without_ray_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r"pip install 'boxwright\[ray\]'"):
        import boxwright.ray  # noqa: F401
