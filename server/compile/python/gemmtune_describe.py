"""Finds a kernel's candidates, and all that each is compiled with: a TritonDescription."""

# mypy: disable-error-code="import-untyped"

import ast
import itertools
import json
import math
from typing import Any, NoReturn

import triton
import triton.language as tl
from gemmtune_kernel import Kernel, Refusal
from triton.backends.compiler import GPUTarget
from triton.compiler import make_backend
from triton.runtime.jit import KernelParam

Settings = dict[str, Any]
Message = dict[str, Any]

# A plan has no counterpart of these settings.
INEXPRESSIBLE = ("pre_hook", "launch_cooperative_grid", "ir_override", "extern_libs", "clc")


class ChangesWithEachCall(Exception):
    pass


class Unknown:
    """Stands for the row count, a stride or a tensor, of which one may only ask `is None`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _refuse(self, *unused: object) -> NoReturn:
        raise ChangesWithEachCall(self._name)

    __getattr__ = __bool__ = __index__ = __float__ = __neg__ = __hash__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __and__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rand__ = _refuse


def value_of(argument: Message) -> Any:
    return ast.literal_eval(argument["value"]) if argument["value"] else Unknown(argument["name"])


def whole_numbers_in(settings: Settings) -> dict[str, int]:
    return {
        name: int(value)
        for name, value in settings.items()
        if isinstance(value, int) and -(2**31) <= value < 2**31
    }


def list_settings(kernel: Kernel, request: Message) -> list[Settings]:
    """Each config with each combination of [params]. Those stand alone if they leave no constant of
    the configs' open."""
    params = {each["name"]: each["values"] for each in request["params"]}
    fixed = {each["name"] for each in request["constexprs"]}
    in_configs = {name for config in kernel.configs for name in config.kwargs}
    configs = [{**each.all_kwargs(), "pre_hook": each.pre_hook} for each in kernel.configs]
    if not configs or (params and in_configs <= params.keys() | fixed):
        configs = [{}]
    count = len(configs) * math.prod(map(len, params.values()))
    if count > request["most_candidates"]:
        raise Refusal(
            f"there are {count} candidates, and the limit is {request['most_candidates']}"
        )

    distinct: dict[str, Settings] = {}
    for config, *values in itertools.product(configs, *params.values()):
        settings = {**config, **dict(zip(params, values, strict=True))}
        settings = {name: value for name, value in settings.items() if name not in fixed}
        distinct.setdefault(repr(sorted(settings.items())), settings)
    return list(distinct.values())


def name_candidates(all_settings: list[Settings]) -> list[dict[str, int]]:
    """A trial's parameters are whole numbers. Candidates that differ in others are numbered."""
    names = [whole_numbers_in(settings) for settings in all_settings]
    if all(name.get("num_ctas", 1) == 1 for name in names):
        names = [{key: value for key, value in name.items() if key != "num_ctas"} for name in names]
    if len({frozenset(name.items()) for name in names}) < len(names):
        names = [{**name, "config": index} for index, name in enumerate(names)]
    return names


def type_of(parameter: KernelParam, argument: Message) -> str:
    """As Triton's launcher would type it."""
    given: str = argument["type"]
    declared: str = parameter.annotation_type
    if given.startswith("*"):
        if not declared or declared.replace("*k", "*") == given:
            return f"*k{given[1:]}" if parameter.is_const else given
    elif not declared:
        is_one = given == "i32" and argument["value"] == "1" and not parameter.do_not_specialize
        return "constexpr" if is_one else given
    elif declared in {"i32": ("i32", "u32", "i64", "u64"), "i64": ("i64", "u64")}.get(
        given, [given]
    ):
        return declared
    raise Refusal(f"{parameter.name} is declared {declared}, but {argument['name']} is {given}")


def as_python(name: str, value: Any) -> str:
    """The constant as a text that another worker can evaluate."""
    if isinstance(value, tl.constexpr):
        return as_python(name, value.value)
    if isinstance(value, tl.dtype):
        return f"tl.dtype({value.name!r})"
    if type(value) is float:
        return f"float({str(value)!r})"
    if value is None or type(value) in (bool, int, str):
        return repr(value)
    if isinstance(value, Unknown):
        value._refuse()
    raise Refusal(f"{name} is a {type(value).__name__}, and not a number, a text, a dtype or None")


class Binding:
    """Matches a kernel's parameters with what its manifest and its decorators give them."""

    def __init__(self, kernel: Kernel, request: Message, tuned: set[str], target: GPUTarget):
        self.kernel = kernel
        self.constexprs = {each["name"]: each["value"] for each in request["constexprs"]}
        self.variables = {each["name"]: value_of(each) for each in request["variables"]}
        self.default_options = vars(make_backend(target).parse_options({}))

        function = kernel.function
        known = {*function.arg_names, *self.default_options, *INEXPRESSIBLE}
        constants = tuned | self.constexprs.keys() | kernel.heuristics.keys()
        if strangers := sorted(constants - known):
            raise Refusal(f"{function.__name__} has no parameter or option {', '.join(strangers)}")
        left = [each for each in function.params if each.name not in constants]
        if unset := [each.name for each in left if each.is_constexpr and not each.has_default]:
            raise Refusal(f"give {', '.join(unset)} a value, in [params] or [constexprs]")
        passed = [each for each in left if not each.is_constexpr]
        if len(passed) != len(request["arguments"]):
            raise Refusal(
                f"args has {len(request['arguments'])} entries, but {function.__name__} has "
                f"{len(passed)} run-time parameters: {', '.join(each.name for each in passed)}"
            )
        self.passed = list(zip(passed, request["arguments"], strict=True))
        self.types = {each.name: type_of(each, argument) for each, argument in self.passed}
        self.hints = {
            each.name: argument["divisibility"]
            for each, argument in self.passed
            if argument["divisibility"] > 1
            and not (each.do_not_specialize or each.do_not_specialize_on_alignment)
        }

    def complete(self, settings: Settings) -> Settings:
        """Adds the defaults, the manifest's constants and the heuristics' values."""
        parameters = [each for each in self.kernel.function.params if each.name not in self.types]
        settings = {each.name: each.default for each in parameters if each.has_default} | settings
        arguments = {each.name: value_of(argument) for each, argument in self.passed}
        scope = {"triton": triton, "tl": tl, **settings, **self.variables}
        name = ""
        try:
            for name, text in self.constexprs.items():
                settings[name] = self.evaluate(name, text, scope)
            for name, heuristic in self.kernel.heuristics.items():
                if name not in self.constexprs:
                    settings[name] = heuristic(arguments | settings)
                    as_python(name, settings[name])
        except ChangesWithEachCall as error:
            raise Refusal(
                f"{name} depends on {error}, which changes from call to call while one binary "
                f"serves them all; in [constexprs], give {name} a value that is always right"
            ) from None
        return settings

    @staticmethod
    def evaluate(name: str, text: str, scope: Settings) -> Any:
        try:
            value = eval(text, scope)
        except (NameError, SyntaxError) as error:
            raise Refusal(
                f"in [constexprs], {name} = {text!r} is no Python expression that has a value "
                f"({error}); a text needs quotes of its own, as in \"'relu'\""
            ) from None
        as_python(name, value)
        return value

    def candidate(self, tuned: Settings) -> Message:
        settings = self.complete(tuned)
        if needed := [name for name in INEXPRESSIBLE if settings.pop(name, None)]:
            return {"refusal": f"a plan cannot express its {needed[0]}"}
        function = self.kernel.function
        settings |= {name: 1 for name, kind in self.types.items() if kind == "constexpr"}
        signature = {name: self.types.get(name, "constexpr") for name in function.arg_names}
        constants = [name for name, kind in signature.items() if kind == "constexpr"]
        if unset := [name for name in constants if name not in settings]:
            return {"refusal": f"its config has no value for {', '.join(unset)}"}
        options = sorted(settings.keys() & self.default_options.keys())
        specialization = {
            "signature": signature,
            "hints": self.hints,
            "constants": {name: as_python(name, settings[name]) for name in constants},
            "options": {name: as_python(name, settings[name]) for name in options},
        }
        usual = {
            name: self.default_options[name] for name in ("num_warps", "num_stages", "num_ctas")
        }
        numbers = whole_numbers_in(usual | settings)
        return {"numbers": numbers, "specialization": json.dumps(specialization)}


def describe(kernel: Kernel, request: Message, target: GPUTarget) -> Message:
    all_settings = list_settings(kernel, request)
    binding = Binding(kernel, request, {name for each in all_settings for name in each}, target)
    candidates = [
        {"config": config, **binding.candidate(settings)}
        for config, settings in zip(name_candidates(all_settings), all_settings, strict=True)
    ]
    return {"candidates": candidates, "types": list(binding.types.values())}
