"""What the assembler has made of the kernels, as the disassembler in Triton's package shows it."""

import contextlib
import re
import sqlite3
import subprocess

import pytest
from support import cli
from triton import knobs


def disassemble(folder, *flags):
    """The listings of all the binaries that the flags select, as one text."""
    db, cubin = folder / "winners.db", folder / "kernel.cubin"
    cli("compile", "--db", db, "--arch", "sm_90", *flags)
    listing = ""
    with contextlib.closing(sqlite3.connect(db)) as store:
        for (code,) in store.execute("SELECT code FROM binaries"):
            cubin.write_bytes(code)
            listing += subprocess.check_output([knobs.nvidia.nvdisasm.path, cubin], text=True)
    return listing


@pytest.mark.parametrize("weights", ["int4_zero", "fp8_block"])
@pytest.mark.parametrize("rows", [1, 16])
def test_copies_with_a_cache_policy_have_a_whole_descriptor(tmp_path, weights, rows):
    """A descriptor is a pair of registers. ptxas names an odd one when it miscompiles a copy."""
    problem = ["--shape", f"{rows}x4096x4096", "--weights", weights]
    scope = ["--family", "mixed_mma", "--set", "stages=2", "--set", "block_n=32"]
    registers = re.findall(r"LDGSTS.*desc\[UR(\d+)\]", disassemble(tmp_path, *problem, *scope))
    assert registers and all(int(number) % 2 == 0 for number in registers)


def test_lanes_at_a_ragged_edge_call_no_function(tmp_path):
    """A callee may overwrite uniform registers that the warp's other lanes are still using."""
    problem = ["--shape", "10x14x2688", "--dtype", "f16", "--weights", "int4_zero"]
    listing = disassemble(tmp_path, *problem, "--family", "hopper_few_rows", "--set", "split_k=4")
    assert "STG.E.U16" in listing
    assert not re.findall(r"CALL.*\$hopper_few_rows\$\w+", listing)
