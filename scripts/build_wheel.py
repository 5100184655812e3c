"""Builds a wheel that carries its libraries and their licences: `make wheel` runs this.

The wheel is built from the source distribution, which shows that to be complete. The notices are
those of the Debian packages that the build used.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]


def run(*command: str | Path) -> None:
    # auditwheel looks for patchelf on the path.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run([sys.executable, "-m", *command], env=os.environ | {"PATH": path})
    if done.returncode != 0:
        sys.exit(done.returncode)


def only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def owner_of(pattern: str) -> str:
    """The Debian package that installed a file."""
    found = subprocess.run(["dpkg-query", "--search", pattern], capture_output=True, text=True)
    if found.returncode != 0:
        sys.exit(f"no system package holds {pattern}, so its licence is unknown")
    return found.stdout.split(":")[0]


def third_party_packages(unpacked: Path) -> set[str]:
    """Those whose headers are compiled in, and those whose libraries auditwheel has copied."""
    table = (REPOSITORY / "scripts" / "install-packages").read_text()
    headers = re.findall(r"^build +(\S+\.h(?:pp)?) ", table, re.MULTILINE)
    copies = (unpacked / "boxwright.libs").iterdir()
    libraries = [re.sub(r"-[0-9a-f]{8}(?=\.)", "", copy.name) for copy in copies]
    patterns = [f"/usr/include/*{x}" for x in headers] + [f"*/lib/*/{x}" for x in libraries]
    return set(map(owner_of, patterns))


def add_notices(unpacked: Path) -> None:
    folder = only(unpacked, "*.dist-info") / "licenses" / "third-party"
    folder.mkdir(exist_ok=True)
    for package in third_party_packages(unpacked):
        notice = Path("/usr/share/doc", package, "copyright")
        shutil.copyfile(notice, folder / f"{package}.txt")
        # Debian's notices refer to the long licences instead of repeating them.
        for name in re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", notice.read_text()):
            if (text := Path("/usr/share/common-licenses", name)).exists():
                shutil.copyfile(text, folder / f"{name}.txt")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="receives the wheel and the source distribution")
    folder = parser.parse_args().folder
    if shutil.which("dpkg-query") is None:
        sys.exit("this needs Debian or Ubuntu; `pip wheel .` builds a wheel for this system alone")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        plain, repaired, unpacked = (Path(name, x) for x in ("plain", "repaired", "unpacked"))
        run("build", "--outdir", plain, REPOSITORY)
        run("auditwheel", "repair", "--wheel-dir", repaired, only(plain, "*.whl"))
        run("wheel", "unpack", "--dest", unpacked, only(repaired, "*.whl"))
        add_notices(only(unpacked, "*"))
        run("wheel", "pack", "--dest-dir", folder, only(unpacked, "*"))
        shutil.copy(only(plain, "*.tar.gz"), folder)


if __name__ == "__main__":
    main()
