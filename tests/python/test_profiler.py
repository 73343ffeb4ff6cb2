"""A profiler's trace has the package's calls, as the problems that they ask for."""

import csv

import gemmtune
import torch
from support import cli, normal
from torch import nn


def problems_in(table):
    rows = csv.DictReader(table.splitlines())
    return [{name: text for name, text in row.items() if text} for row in rows]


def traced(work, path):
    with torch.profiler.profile(record_shapes=True) as profiler, torch.inference_mode():
        work()
    profiler.export_chrome_trace(str(path))
    return problems_in(cli("shapes", path))


def test_a_patched_model_is_in_the_trace(route, tmp_path):
    model = gemmtune.patch(nn.Linear(64, 48, dtype=torch.bfloat16))
    x = normal(2, 3, 64)
    assert traced(lambda: model(model(x).new_ones(6, 64)), tmp_path / "trace.json") == [
        {"op": "gemm", "shape": "6x48x64", "dtype": "bf16", "bias": "1", "count": "2"}
    ]


def test_flags_are_in_the_trace(configure, tmp_path):
    configure(server=f"unix:{tmp_path}/nothing", on_miss="fallback")
    x, w = (normal(2, rows, 32, dtype=torch.float8_e4m3fn) for rows in (8, 16))
    operands = (x, w, torch.ones(2, 8), torch.ones(2, 16), torch.tensor([3, 8]))
    flags = {"zero_output": False, "precise": True, "constant_weights": True}
    problem = {"op": "fp8_grouped_dynamic", "shape": "8x16x32", "dtype": "e4m3", "groups": "2"}
    problem |= dict.fromkeys(["no_zero_output", "precise", "constant_weights", "count"], "1")
    path = tmp_path / "trace.json"
    assert traced(lambda: gemmtune.fp8_grouped_dynamic(*operands, **flags), path) == [problem]


def test_whole_layers_are_in_the_trace(configure, tmp_path):
    configure(server=f"unix:{tmp_path}/nothing", on_miss="fallback")
    x, w, norm, stack = normal(2, 3, 64), normal(48, 64), normal(64), normal(4, 64, 64)
    int4, int8 = gemmtune.Weight.quantize(w, "int4"), gemmtune.Weight.quantize(stack, "int8")
    ids, shares = torch.zeros(6, 2, dtype=torch.int64), torch.ones(6, 2)
    padded = normal(48, 66)[:, :64]

    def work():
        gemmtune.linear(x, padded, normal(48), True, activation="gelu", residual=normal(2, 3, 48))
        gemmtune.linears(x, [w, w[:16], w[:8]], norm=norm)
        gemmtune.gated(x, int4, int4, activation="relu")
        gemmtune.experts(x, int8, int8, int8, ids, shares, quantize=True)
        gemmtune.gated(x, w, int4, activation="silu")  # Two formats make no one problem.

    rows = traced(work, tmp_path / "trace.json")
    assert {row.pop("dtype") for row in rows} == {"bf16"}
    assert {row.pop("count") for row in rows} == {"1"}
    assert [" ".join(f"{name}={text}" for name, text in row.items()) for row in rows] == [
        "op=gemm shape=6x48x64 bias=1 align=16 4 16 constant_weights=1 activation=gelu residual=1",
        "op=linears shape=6x72x64 norm=1 widths=48 16 8",
        "op=gated shape=6x48x64 constant_weights=1 weights=int4 group_size=64 activation=relu",
        "op=experts shape=6x64x64 groups=4 top_k=2 constant_weights=1 weights=int8 quantize=1",
        "op=gemm shape=6x48x64",
        "op=gemm shape=6x48x64 constant_weights=1 weights=int4 group_size=64",
    ]


def test_the_cpus_fused_gelu_is_the_exact_one(tmp_path):
    operands = (normal(48), normal(6, 64), normal(48, 64).T)
    (row,) = traced(lambda: torch._addmm_activation(*operands, use_gelu=True), tmp_path / "trace")
    assert (row["shape"], row["bias"], row["activation"]) == ("6x48x64", "1", "gelu")
