#!/usr/bin/env python3
"""Packs a bundle's Python package, library, server and worker into one wheel.

scripts/bundle /tmp/bundle && python client/python/build_wheel.py /tmp/bundle dist
"""

import argparse
import ctypes
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

PROGRAMS = ("gemmtune-server", "gemmtune-worker")
LIBRARY = "lib/libgemmtune.so.0"

METADATA = """\
Metadata-Version: 2.1
Name: gemmtune
Version: {version}
Summary: Tuned matrix kernels for PyTorch
Requires-Python: >=3.10
Provides-Extra: torch
Requires-Dist: torch; extra == "torch"
Classifier: Typing :: Typed
"""

WHEEL = """\
Wheel-Version: 1.0
Generator: gemmtune
Root-Is-Purelib: false
Tag: py3-none-{platform}
"""


def version_of(bundle: Path) -> str:
    function = ctypes.CDLL(str(bundle / LIBRARY)).gemmtune_version
    function.restype = ctypes.c_char_p
    return str(function().decode())


def stage(bundle: Path, root: Path) -> None:
    """The package becomes the prefix, so the library finds the programs as in any install."""
    package = root / "gemmtune"
    left_out = shutil.ignore_patterns("__pycache__", "cmake", "libgemmtune.so")
    shutil.copytree(bundle / "python" / "gemmtune", package, ignore=left_out)
    shutil.copytree(bundle / "lib", package / "lib", ignore=left_out)
    (package / "bin").mkdir()
    for program in PROGRAMS:
        shutil.copy(bundle / "bin" / program, package / "bin")

    version = version_of(bundle)
    info = root / f"gemmtune-{version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(METADATA.format(version=version))
    (info / "WHEEL").write_text(WHEEL.format(platform=sysconfig.get_platform().replace("-", "_")))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, help="a directory that scripts/bundle made")
    parser.add_argument("output", type=Path, help="the directory to write the wheel to")
    arguments = parser.parse_args()
    bundle = arguments.bundle.resolve()
    if not (bundle / LIBRARY).exists():
        parser.error(f"{bundle} has no {LIBRARY}; make it with scripts/bundle")

    arguments.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as root:
        stage(bundle, Path(root))
        pack = [sys.executable, "-m", "wheel", "pack", root, "--dest-dir", arguments.output]
        return subprocess.run(pack).returncode


if __name__ == "__main__":
    sys.exit(main())
