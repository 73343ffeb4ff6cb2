"""Turns what Triton raises into FILE:LINE: error: MESSAGE. It quotes none of the source."""

# mypy: disable-error-code="import-untyped"

import traceback
from collections.abc import Iterator

from gemmtune_kernel import Kernel, Refusal
from triton.compiler.errors import CompilationError
from triton.runtime import JITFunction
from triton.runtime.errors import PTXASError


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    """The outermost comes first."""
    while error is not None:
        yield error
        error = error.__cause__


def is_accident(error: BaseException) -> bool:
    """Whether the same source may compile another time. A killed tool's code is below 0."""
    return any(
        isinstance(cause, OSError | MemoryError)
        or getattr(cause, "returncode", 0) < 0
        or (isinstance(cause, PTXASError) and "error code -" in str(cause))
        for cause in causes_of(error)
    )


def line_of_def(function: JITFunction) -> int:
    """Triton counts a function's lines from here, and Python from its first decorator."""
    lines = (line.split()[:1] for line in function.raw_src)
    return int(function.starting_line_number) + list(lines).index(["def"])


def lines_of(error: BaseException, file_name: str, kernel: Kernel | None) -> Iterator[int]:
    """The lines of the user's file that led to the error, the innermost last."""
    functions = {}
    if kernel is not None and kernel.function.fn.__code__.co_filename == file_name:
        yield line_of_def(kernel.function)
        functions[kernel.function.src] = kernel.function
    for each in vars(kernel.module).values() if kernel else ():
        if isinstance(each, JITFunction) and each.fn.__code__.co_filename == file_name:
            functions[each.src] = each
    for cause in causes_of(error):
        for frame, line in traceback.walk_tb(cause.__traceback__):
            if frame.f_code.co_filename == file_name:
                yield line
        if isinstance(cause, SyntaxError) and cause.filename == file_name and cause.lineno:
            yield cause.lineno
        if isinstance(cause, CompilationError) and cause.src in functions:
            yield line_of_def(functions[cause.src]) + getattr(cause.node, "lineno", 1) - 1


def message_of(error: BaseException) -> str:
    if isinstance(error, Refusal):
        return str(error)
    if isinstance(error, CompilationError):
        return str(error.error_message or type(error).__name__)
    return f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"


def explain(error: BaseException, file_name: str, kernel: Kernel | None, log: str) -> str:
    # A pass of the compiler prints its own message, and raises one that says nothing.
    printed = [
        line for line in log.splitlines() if line.startswith(f"{file_name}:") and " error: " in line
    ]
    if printed:
        return "\n".join(printed)
    place = [file_name, *map(str, list(lines_of(error, file_name, kernel))[-1:])]
    return f"{':'.join(place)}: error: {message_of(list(causes_of(error))[-1])}"
