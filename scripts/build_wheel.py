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


def query(*arguments: str) -> str:
    return subprocess.run(["dpkg-query", *arguments], capture_output=True, text=True).stdout


def owner_of(*patterns: str) -> str:
    """The Debian package that installed a file which matches one of these."""
    found = query("--search", *patterns)
    if not found:
        sys.exit(f"no system package holds {patterns[0]}, so its licence is unknown")
    return found.split(": ")[0].split(", ")[0]


def third_party_packages(unpacked: Path) -> set[str]:
    """Those whose headers are compiled in, and those whose libraries auditwheel has copied."""
    table = (REPOSITORY / "scripts" / "install-packages").read_text()
    packages = {
        owner_of(f"/usr/include/{header}", f"/usr/include/*-linux-gnu/{header}")
        for header in re.findall(r"^build +(\S+\.h(?:pp)?) ", table, re.MULTILINE)
    }
    for copy in (unpacked / "boxwright.libs").iterdir():
        packages.add(owner_of("*-linux-gnu/" + re.sub(r"-[0-9a-f]{8}(?=\.)", "", copy.name)))
    return packages


def add_notices(unpacked: Path) -> None:
    folder = only(unpacked, "*.dist-info") / "licenses" / "third-party"
    folder.mkdir(exist_ok=True)
    for package in third_party_packages(unpacked):
        notice = Path("/usr/share/doc", package.split(":")[0], "copyright")
        project = query("--show", "--showformat=${source:Package}", package)
        shutil.copyfile(notice, folder / f"{project}.txt")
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
