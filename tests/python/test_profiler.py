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
