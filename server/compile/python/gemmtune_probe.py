"""Prints Triton's version, what tells its builds apart, and this Python. It does not import Triton,
which takes ten times as long."""

import importlib.util
import os
import re
import sys
from pathlib import Path

# Earlier releases launch their kernels in other ways.
OLDEST = (3, 6)


def main() -> None:
    spec = importlib.util.find_spec("triton")
    if spec is None or spec.origin is None:
        sys.exit("it has no triton")
    package = Path(spec.origin)
    found = re.search(r"__version__ = ['\"]((\d+)\.(\d+).*?)['\"]", package.read_text("utf-8"))
    if found is None:
        sys.exit(f"{package} is not Triton")
    if (int(found[2]), int(found[3])) < OLDEST:
        sys.exit(f"its Triton {found[1]} is older than {OLDEST[0]}.{OLDEST[1]}")
    # Nightly builds share a version, and a variable such as TRITON_PTXAS_PATH replaces a tool.
    build = [str(library.stat().st_size) for library in package.parent.glob("_C/libtriton*.so")]
    build += [path for name, path in os.environ.items() if re.fullmatch("TRITON_.*_PATH", name)]
    print(found[1], repr(sorted(build)), sys.executable, sep="\t")


if __name__ == "__main__":
    main()
