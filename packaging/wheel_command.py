#!python
"""The wheel's `gemmtune` command. It does not import the package, which would import PyTorch."""

import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

package = find_spec("gemmtune")
if package is None or package.origin is None:
    sys.exit(f"gemmtune: {sys.executable} does not have the gemmtune package")
program = str(Path(package.origin).parent / "bin" / "gemmtune")

# Python ignores these, and the program would inherit that.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
os.execv(program, [program, *sys.argv[1:]])
