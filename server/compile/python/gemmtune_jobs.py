"""Carries out a TritonJob, with no GPU."""

# mypy: disable-error-code="import-untyped"

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import triton
from gemmtune_build import build
from gemmtune_describe import describe
from gemmtune_errors import explain, is_accident
from gemmtune_kernel import Kernel, load_kernel
from triton.backends.compiler import GPUTarget
from triton.runtime import cache

# For its own cache's sake, Triton would hash half a gigabyte of its files in every process.
cache.triton_key = lambda: triton.__version__


@dataclass
class OfflineDriver:
    """Modules and kernels ask Triton's driver what they are compiled for."""

    target: GPUTarget

    def get_current_target(self) -> GPUTarget:
        return self.target


def target_of(job: dict[str, Any]) -> GPUTarget:
    arch = job["arch"]
    if arch.startswith("sm_"):
        return GPUTarget("cuda", int(arch.removeprefix("sm_")), job["warp_size"])
    return GPUTarget("hip", arch, job["warp_size"])


def answer(job: dict[str, Any], log: Path) -> dict[str, Any]:
    target = target_of(job)
    triton.runtime.driver.set_active(OfflineDriver(target))
    kernel: Kernel | None = None
    try:
        source = base64.b64decode(job["source"])
        kernel = load_kernel(job["file_name"], source, job["entry"], target)
        if "describe" in job:
            return {"description": describe(kernel, job["describe"], target)}
        return build(kernel, job["compile"], target)
    except (Exception, SystemExit) as error:
        text = explain(error, job["file_name"], kernel, log.read_text("utf-8", "replace"))
        text = text.encode("ascii", "replace").decode()
        return {"accident" if "compile" in job and is_accident(error) else "rejection": text}
