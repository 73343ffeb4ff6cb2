"""Loads a user's module, and takes its kernel out of its decorators."""

# mypy: disable-error-code="import-untyped"

import ast
import functools
import importlib.util
import linecache
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from gemmtune_slice import slice_for
from triton.backends.compiler import GPUTarget
from triton.runtime import Autotuner, Config, Heuristics, JITFunction


class Refusal(Exception):
    """The kernel does not fit its manifest, or needs what a plan cannot express."""


@dataclass
class Kernel:
    module: ModuleType
    function: JITFunction
    configs: list[Config]
    heuristics: dict[str, Callable[[dict[str, Any]], Any]]  # They run in this order.


def run_module(file_name: str, source: bytes, entry: str) -> ModuleType:
    tree = slice_for(ast.parse(source, file_name), entry, file_name)
    # Triton reads a function's text through this cache, where an entry with no time stays.
    lines = [line + "\n" for line in importlib.util.decode_source(source).split("\n")]
    linecache.cache[file_name] = (len(source), None, lines, file_name)
    module = sys.modules["user_kernel"] = ModuleType("user_kernel")
    module.__file__ = file_name
    exec(compile(tree, file_name, "exec"), vars(module))
    return module


def check_autotuner(autotuner: Autotuner) -> None:
    for option, is_used in {
        "reset_to_zero": autotuner.reset_to_zero,
        "restore_value": autotuner.restore_value,
        "pre_hook": autotuner.user_defined_pre_hook,
        "post_hook": autotuner.user_defined_post_hook,
    }.items():
        if is_used:
            raise Refusal(
                f"a plan cannot express the {option} of @triton.autotune; it is one launch, "
                "which must write all of its result and nothing else"
            )


@functools.lru_cache(maxsize=1)
def load_kernel(file_name: str, source: bytes, entry: str, target: GPUTarget) -> Kernel:
    """`target` is part of the cache's key, since a module's configs may depend on it."""
    module = run_module(file_name, source, entry)
    if not hasattr(module, entry):
        raise Refusal(f"there is no function {entry}, which the manifest names as its entry")
    kernel = Kernel(module, getattr(module, entry), [], {})
    while isinstance(wrapper := kernel.function, Autotuner | Heuristics):
        if isinstance(wrapper, Autotuner):
            check_autotuner(wrapper)
            kernel.configs = wrapper.configs
        else:
            kernel.heuristics |= wrapper.values
        kernel.function = wrapper.fn
    if not isinstance(kernel.function, JITFunction) or kernel.function.is_gluon():
        raise Refusal(f"{entry} is not a @triton.jit function")
    return kernel
