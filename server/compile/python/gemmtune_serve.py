"""A compile worker's Python. It answers each TritonJob with a TritonReply, both as JSON.

Descriptor 3 is the channel, on which a message follows its length in four bytes. What a job prints
goes to the file `log`, beside this script.
"""

import json
import os
import shutil
import socket
import struct
import sys
from pathlib import Path

HOME = Path(__file__).parent
LENGTH = struct.Struct("=I")


def prepare_process() -> None:
    # The server ends a worker by killing its group, even while Triton is stuck in native code.
    os.setpgid(0, os.getpgid(os.getppid()))
    os.set_inheritable(3, False)
    log = os.open(HOME / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(log, stream.fileno())
    # A binary must depend on nothing but its key in the compile cache. The paths are part of that.
    for name in list(os.environ):
        if name.startswith(("TRITON_", "MLIR_", "AMDGCN_")) and not name.endswith("_PATH"):
            del os.environ[name]
    os.environ.update(TRITON_CACHE_DIR=str(HOME / "cache"), TRITON_DUMP_PTXAS_LOG="1")


def main() -> None:
    prepare_process()
    # Triton reads some of the environment as it is imported.
    from gemmtune_jobs import answer

    with socket.socket(fileno=3) as channel, channel.makefile("rb") as requests:
        while header := requests.read(LENGTH.size):
            job = json.loads(requests.read(*LENGTH.unpack(header)))
            os.ftruncate(sys.stderr.fileno(), 0)
            reply = json.dumps(answer(job, HOME / "log")).encode()
            sys.stdout.flush()
            channel.sendall(LENGTH.pack(len(reply)) + reply)
            shutil.rmtree(HOME / "cache", ignore_errors=True)


if __name__ == "__main__":
    main()
