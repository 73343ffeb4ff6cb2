"""What the assembler has made of the kernels, as the disassembler in Triton's package shows it."""

import contextlib
import re
import sqlite3
import subprocess

import pytest
from support import cli
from triton import knobs


@pytest.mark.parametrize("weights", ["int4_zero", "fp8_block"])
@pytest.mark.parametrize("rows", [1, 16])
def test_copies_with_a_cache_policy_have_a_whole_descriptor(tmp_path, weights, rows):
    """A descriptor is a pair of registers. ptxas names an odd one when it miscompiles a copy."""
    db, cubin = tmp_path / "winners.db", tmp_path / "kernel.cubin"
    problem = ["--shape", f"{rows}x4096x4096", "--weights", weights]
    scope = ["--family", "mixed_mma", "--set", "stages=2", "--set", "block_n=32"]
    cli("compile", "--db", db, "--arch", "sm_90", *problem, *scope)
    registers = []
    with contextlib.closing(sqlite3.connect(db)) as store:
        for (code,) in store.execute("SELECT code FROM binaries"):
            cubin.write_bytes(code)
            listing = subprocess.check_output([knobs.nvidia.nvdisasm.path, cubin], text=True)
            registers += re.findall(r"LDGSTS.*desc\[UR(\d+)\]", listing)
    assert registers and all(int(number) % 2 == 0 for number in registers)
