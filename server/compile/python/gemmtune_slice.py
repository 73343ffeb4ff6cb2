"""Picks the top-level statements of a module that one name depends on.

A kernel's file often imports PyTorch, makes tensors and runs a benchmark. None of that is needed to
compile the kernel, and most of it needs a GPU.
"""

import ast
import dis
from collections.abc import Iterator
from types import CodeType

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def instructions_in(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions_in(constant)


def root_of(node: ast.expr) -> set[str]:
    """The x of `x.y[0]`, if there is one."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return {node.id} if isinstance(node, ast.Name) else set()


def changed_by(node: ast.AST, functions: dict[str, ast.FunctionDef]) -> set[str]:
    """The names whose objects a statement may change in place, as `x.append(1)` does."""
    names: set[str] = set()
    if isinstance(node, Definition):
        return names
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        names |= root_of(node)
    elif isinstance(node, ast.Global):
        names.update(node.names)
    elif isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
        if isinstance(call.func, ast.Attribute):
            names |= root_of(call.func)
        elif isinstance(call.func, ast.Name) and (callee := functions.get(call.func.id)):
            others = {name: each for name, each in functions.items() if each is not callee}
            inside = set().union(*(changed_by(line, others) for line in callee.body))
            parameters = {each.arg for each in ast.walk(callee.args) if isinstance(each, ast.arg)}
            names |= inside - parameters
            if inside & parameters:
                given = [*call.args, *(keyword.value for keyword in call.keywords)]
                names = names.union(*map(root_of, given))
    return names.union(*(changed_by(child, functions) for child in ast.iter_child_nodes(node)))


def is_always_needed(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and (
        statement.module == "__future__" or statement.names[0].name == "*"
    )


def slice_for(module: ast.Module, entry: str, file_name: str) -> ast.Module:
    body = module.body
    functions = {each.name: each for each in body if isinstance(each, ast.FunctionDef)}
    imported = {
        (alias.asname or alias.name).partition(".")[0]
        for each in ast.walk(module)
        if isinstance(each, ast.Import)
        for alias in each.names
    }
    reads: list[set[str]] = []
    writers: dict[str, list[int]] = {}
    end = 0  # The last statement that binds the entry.
    for index, statement in enumerate(body):
        code = compile(ast.Module([statement], []), file_name, "exec")
        loads = ("LOAD_NAME", "LOAD_GLOBAL")
        reads.append({each.argval for each in instructions_in(code) if each.opname in loads})
        stores = ("STORE_NAME", "STORE_GLOBAL")
        bound = {each.argval for each in dis.get_instructions(code) if each.opname in stores}
        if entry in bound:
            end = index
        for name in bound | (changed_by(statement, functions) - imported):
            writers.setdefault(name, []).append(index)

    # What follows the kernel counts only for names that have no value yet, such as its helpers.
    kept = {index for index, statement in enumerate(body) if is_always_needed(statement)}
    wanted = [entry]
    while wanted:
        indices = writers.pop(wanted.pop(), [])
        for index in [each for each in indices if each <= end] or indices:
            kept.add(index)
            wanted += reads[index]
    return ast.Module([body[index] for index in sorted(kept)], [])
