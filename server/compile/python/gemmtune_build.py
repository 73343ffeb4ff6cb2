"""Compiles one candidate, and says how Triton's own launcher would launch it."""

# mypy: disable-error-code="import-untyped"

import base64
import json
import re
from typing import Any

import triton
import triton.language as tl
from gemmtune_kernel import Kernel, Refusal
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompiledKernel

# Triton appends pointers to the kernel's scratch memory and to the profiler's.
HIDDEN_PARAMETER_BYTES = [8, 8]


def parameter_bytes_in(compiled: CompiledKernel) -> list[int]:
    """The size of each of the binary's parameters, as its assembly declares them."""
    if "ptx" in compiled.asm:
        declarations = compiled.asm["ptx"].partition(".entry ")[2].partition(")")[0]
        return [int(bits) // 8 for bits in re.findall(r"\.param\b.*?\.[bfsu](\d+)", declarations)]
    # HIP fills in the hidden arguments itself.
    declared = re.findall(r"\.size: +(\d+)\n +\.value_kind: +(\w+)", compiled.asm["amdgcn"])
    return [int(size) for size, kind in declared if not kind.startswith("hidden_")]


def check_parameters(compiled: CompiledKernel, signature: dict[str, str]) -> None:
    """A launch passes bare words, so a release of Triton that changed these would get garbage."""
    passed = [kind for kind in signature.values() if kind != "constexpr"]
    expected = [8 if kind.startswith("*") else int(kind[-2:]) // 8 for kind in passed]
    expected += HIDDEN_PARAMETER_BYTES
    if (found := parameter_bytes_in(compiled)) != expected:
        raise Refusal(
            f"Triton {triton.__version__} gave the binary parameters of {found} bytes, where a "
            f"plan would pass {expected}"
        )


def driver_version_for(compiled: CompiledKernel) -> int:
    """PTX 8 came with CUDA 12, and any driver of a major version loads that version's cubins."""
    found = re.search(r"^\.version (\d+)", compiled.asm.get("ptx", ""), re.MULTILINE)
    return (int(found[1]) + 4) * 1000 if found else 0


def launch_of(compiled: CompiledKernel, target: GPUTarget) -> dict[str, Any]:
    # Back ends and releases differ in which of these they have.
    metadata = compiled.metadata._asdict()
    if metadata["profile_scratch_size"]:
        raise Refusal("a plan cannot express the scratch memory of Triton's profiler")
    return {
        "entry": metadata["name"],
        "threads": metadata["num_warps"] * target.warp_size,  # It counts specialized warps too.
        "shared_bytes": metadata["shared"],
        "ctas": metadata["num_ctas"],
        "scratch_bytes": metadata.get("global_scratch_size") or 0,
        "tensor_memory_columns": metadata.get("tmem_size") or 0,
        "dependent": bool(metadata.get("launch_pdl")),
        "driver_version": driver_version_for(compiled),
    }


def build(kernel: Kernel, specialization: str, target: GPUTarget) -> dict[str, Any]:
    given = json.loads(specialization)
    constants, options = (
        {name: eval(text, {"tl": tl}) for name, text in given[part].items()}
        for part in ("constants", "options")
    )
    attributes = {
        (kernel.function.arg_names.index(name),): [["tt.divisibility", divisor]]
        for name, divisor in given["hints"].items()
    }
    source = ASTSource(kernel.function, given["signature"], constants, attributes)
    compiled = triton.compile(source, target, options)
    check_parameters(compiled, given["signature"])
    return {
        "code": base64.b64encode(compiled.kernel).decode(),
        "launch": launch_of(compiled, target),
    }
