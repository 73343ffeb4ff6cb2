"""Triton kernels, compiled by the real Triton with no GPU."""

import itertools
import json
import os
import re
import select
import subprocess
import sys
import time
from pathlib import Path

import pytest
import triton
from support import PREFIX, ROOT, run, run_script
from test_triton_gpu import DESCRIPTORS, DESCRIPTORS_MANIFEST
from triton_support import MANIFEST, SOURCE, edited, evaluate, line_of, run_compile

CUOBJDUMP = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
WITH_TRITON = {"GEMMTUNE_PYTHON": sys.executable}
ONE = ("--set", "BM=32")


@pytest.fixture(scope="module")
def compiler(tmp_path_factory):
    """A server with one compile worker. Its `starts` has a line for each start of Python."""
    home = tmp_path_factory.mktemp("triton")
    (home / "sitecustomize.py").write_text(
        f"import sys\nprint(sys.orig_argv[-1], file=open({str(home / 'starts')!r}, 'a'))\n"
    )
    path = os.pathsep.join(filter(None, [str(home), os.environ.get("PYTHONPATH")]))
    # TRITON_INTERPRET must not reach the compiler.
    env = {**os.environ, **WITH_TRITON, "PYTHONPATH": path, "TRITON_INTERPRET": "1"}
    command = [PREFIX / "bin/gemmtune", "serve", "--listen", "127.0.0.1:0", "--allow-kernels"]
    command += ["--db", home / "winners.db", "--compilers", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        process.address, process.starts = process.stdout.readline().split()[-1], home / "starts"
        yield process
        process.terminate()


@pytest.fixture
def build(compiler, tmp_path):
    numbers = itertools.count()

    def build(*flags, source=SOURCE, manifest=MANIFEST, shape="100x128x64", arch="sm_90"):
        (tmp_path / re.search('source = "(.*)"', manifest)[1]).write_text(source)
        (tmp_path / "kernel.toml").write_text(manifest)
        flags = ("--server", compiler.address, "--shape", shape, "--arch", arch, *flags)
        return run_compile(tmp_path / "kernel.toml", tmp_path / str(next(numbers)), *flags)

    return build


def launch_of(plan):
    return plan["steps"][0]["launch"]


def cubin_of(compiled, plan, *flags):
    return run(CUOBJDUMP, *flags, compiled.files / f"{plan['binaries'][0]}.cubin")


def test_the_configs_are_the_candidates(build):
    compiled = build()
    assert compiled.statuses() == ["compiled"] * 2, compiled.error
    assert [trial["config"] for trial in compiled.trials] == [
        {"BM": 32, "BN": 32, "BK": 32, "num_warps": 2, "num_stages": 2},
        {"BM": 16, "BN": 64, "BK": 16, "num_warps": 4, "num_stages": 2},
    ]
    assert all(trial["resources"]["registers"] > 16 for trial in compiled.trials)


def test_python_is_not_started_for_each_candidate_or_request(build, compiler):
    assert build(source=f"{SOURCE}# One.").statuses() == ["compiled"] * 2
    starts = compiler.starts.read_text()
    assert "gemmtune_serve.py" in starts
    assert not build(source=f"{SOURCE}# Another.").cached
    assert compiler.starts.read_text() == starts


def test_a_launch_has_the_parameters_and_threads_of_its_cubin(build):
    compiled = build(*ONE)
    plan = compiled.plan()
    launch, elf = launch_of(plan), cubin_of(compiled, plan, "-elf")
    declared = re.findall(r"Ordinal\s*:\s*(\w+)\s+Offset\s*:\s*\w+\s+Size\s*:\s*(\w+)", elf)
    sizes = [size for _, size in sorted((int(a, 16), int(b, 16)) for a, b in declared)]
    # The three strides of one are compiled in, and Triton adds two pointers.
    assert sizes == [8] * 3 + [4] * 6 + [8] * 2
    assert [8 if "pointer" in each else 4 for each in launch["arguments"]] == sizes
    assert launch["arguments"][-2:] == [{"pointer": {}}] * 2
    assert f".text.{launch['entry']}" in elf
    threads = re.search(r"EIATTR_REQNTID\s+Format:\s*\w+\s+Value:\s*(\w+)", elf)[1]
    assert launch["block"] == [int(threads, 16)] == [64]


INTERPRET = """
import json, os, runpy, sys
os.environ["TRITON_INTERPRET"] = "1"
import torch
sys.path.insert(0, sys.argv[1])
from triton_support import evaluate

kernel, launch = runpy.run_path(sys.argv[2])["matmul_kernel"], json.loads(sys.argv[3])
for m in (97, 128):
    shapes = {"SLOT_A": (m, 40), "SLOT_B": (40, 72), "SLOT_OUT": (m, 72)}
    tensors = {
        slot: torch.randn(rows, columns + 8 * index).half()[:, :columns]
        for index, (slot, (rows, columns)) in enumerate(shapes.items())
    }
    pitches = {slot: 2 * tensor.stride(0) for slot, tensor in tensors.items()}
    *first, am, bk, cm = (
        tensors[each["pointer"]["operand"]] if "pointer" in each
        else evaluate(each["integer"], m, pitches)
        for each in launch["arguments"][:-2]
    )
    grid = tuple(evaluate(each, m) for each in launch["grid"])
    kernel[grid](*first, am, 1, bk, 1, cm, 1, 32, 32, 32, False, "")
    a, b, out = (each.float() for each in tensors.values())
    torch.testing.assert_close(out, a @ b, rtol=2**-10, atol=1e-3)
"""


def test_the_plan_gives_the_product_in_tritons_interpreter(build, tmp_path):
    plan = build(*ONE, shape="100x72x40").plan()
    assert [int(plan["needs"]["rows"][end]) for end in ("least", "most")] == [97, 128]
    bare = SOURCE[SOURCE.index("@triton.jit") : SOURCE.index("M = torch")]
    (tmp_path / "bare.py").write_text(f"import triton\nimport triton.language as tl\n{bare}")
    arguments = (Path(__file__).parent, tmp_path / "bare.py", json.dumps(launch_of(plan)))
    run_script(INTERPRET, *arguments, path=os.environ.get("PYTHONPATH", ""))


def test_one_binary_serves_every_row_count_and_like_shapes(build):
    binary = build(*ONE).plan()["binaries"]
    for shape in ("1x128x64", "4096x128x64", "77x4096x8192"):
        other = build(*ONE, shape=shape)
        assert other.cached
        assert other.plan()["binaries"] == binary
    assert build(*ONE, shape="100x128x48").plan()["binaries"] != binary  # EVEN_K differs.


def test_only_an_alignment_that_the_key_promises_is_hinted(build):
    def wide_loads(*flags):
        compiled = build(*ONE, *flags)
        return re.findall(r"LDG\S*\.128", cubin_of(compiled, compiled.plan(), "-sass"))

    assert wide_loads()
    assert not wide_loads("--align", "2,2,2")


def test_a_stride_of_32_bits_is_limited_and_one_of_64_is_not(build):
    def limits(source):
        spacings = build(*ONE, source=source).plan()["needs"]["spacings"]
        return {each["operand"]: int(each["pitch"]["cap"]) // 2 for each in spacings}

    most = 2**31 - 1
    assert limits(SOURCE) == {"SLOT_A": most // 128, "SLOT_B": most // 64, "SLOT_OUT": most // 128}
    wide = edited(SOURCE, {"    stride_am,": "    stride_am: tl.int64,"})
    assert limits(wide).keys() == {"SLOT_B", "SLOT_OUT"}


@pytest.mark.parametrize(("arch", "threads"), [("gfx942", 128), ("gfx1100", 64)])
def test_it_compiles_for_amd(build, arch, threads):
    compiled = build(*ONE, arch=arch)
    (trial,) = compiled.trials
    assert trial["config"]["matrix_instr_nonkdim"] == 16
    assert trial["resources"]["scalar_registers"] > 0
    launch = launch_of(compiled.plan())
    assert (launch["block"], len(launch["arguments"])) == ([threads], 11)
    (binary,) = compiled.files.glob("*.hsaco")
    assert f"-{arch}".encode() in binary.read_bytes()


def test_the_examples_persistent_grid_stops_at_the_multiprocessors(compiler, tmp_path):
    flags = ("--server", compiler.address, "--arch", "sm_90", "--shape", "1000x600x64")
    manifest = ROOT / "examples/own_kernel/triton.toml"
    compiled = run_compile(manifest, tmp_path, *flags, "--set", "BLOCK_M=64")
    for persistent, most in ((0, 160), (1, 132)):
        plan = compiled.plan(persistent=persistent)
        assert [int(plan["needs"]["rows"][end]) for end in ("least", "most")] == [769, 1024]
        for rows in range(769, 1025):
            assert evaluate(*launch_of(plan)["grid"], rows) == min(-(-rows // 64) * 10, most)


def test_descriptors_get_a_workspace_and_clusters_a_wider_grid(build):
    compiled = build(source=DESCRIPTORS, manifest=DESCRIPTORS_MANIFEST, shape="1000x256x64")
    assert compiled.statuses() == ["compiled"] * 2, compiled.trials
    for ctas in (1, 2):
        plan = compiled.plan(num_ctas=ctas)
        launch = launch_of(plan)
        assert [evaluate(each, 1000) for each in launch["grid"]] == [8 * ctas, 2]
        assert launch.get("cluster", []) == ([2, 1, 1] if ctas == 2 else [])
        alpha, scratch, _ = launch["arguments"][-3:]
        assert int(alpha["integer"]["addend"]) == 0x3F000000
        assert int(scratch["pointer"]["workspace_offset"]) == 0
        assert int(plan["workspace_bytes"]["addend"]) == 3 * 128 * 16 * ctas


@pytest.mark.parametrize(("arch", "fp8"), [("sm_90", "float8e4nv"), ("gfx942", "float8e4b8")])
def test_pointers_have_their_operands_types(build, arch, fp8):
    source = f"""
import triton
import triton.language as tl

@triton.jit
def scaled(a, scale, out, bias, sms, OUT: tl.constexpr, SMS: tl.constexpr, SPARE: tl.constexpr = 3):
    tl.static_assert(a.dtype.element_ty == tl.{fp8})
    tl.static_assert(scale.dtype.element_ty == tl.float32)
    tl.static_assert(out.dtype.element_ty == OUT)
    tl.static_assert(bias is None)
    tl.static_assert(SMS > 100)
"""
    manifest = """
name = "scaled"
op = "fp8_rowwise"
backend = "triton"
source = "scaled.py"
entry = "scaled"
args = ["a", "a_scale", "out", "multiprocessors"]
grid = ["SMS * SPARE"]
[constexprs]
bias = "None"
OUT = "tl.bfloat16"
SMS = "multiprocessors"
"""
    compiled = build(source=source, manifest=manifest, arch=arch)
    assert compiled.statuses() == ["compiled"], compiled.error
    launch = launch_of(compiled.plan())
    assert evaluate(*launch["grid"], 100) == 3 * evaluate(launch["arguments"][3]["integer"], 100)


def test_params_replace_the_configs_or_multiply_them(build):
    def configs(params):
        manifest = edited(
            MANIFEST, {"[constexprs]": f"require = ['k < 0']\n{params}\n[constexprs]"}
        )
        return [trial["config"] for trial in build(manifest=manifest).trials]

    assert configs("[params]\nBM = [16, 32]\nBN = 16\nBK = 16") == [
        {"BM": rows, "BN": 16, "BK": 16} for rows in (16, 32)
    ]
    crossed = configs("[params]\nnum_stages = [3, 4]")
    assert [(each["BM"], each["num_stages"]) for each in crossed] == [
        *itertools.product((32, 16), (3, 4))
    ]


def test_too_much_shared_memory_is_over_the_limit(build):
    params = "[params]\nBM = 32\nBN = 32\nBK = 128\nnum_stages = [2, 9]\n"
    compiled = build(manifest=MANIFEST + params, shape="100x128x128", arch="sm_86")
    assert compiled.statuses() == ["compiled", "over_limit"]
    assert (
        "bytes of shared memory, and the limit on sm_86 is 101376" in compiled.trials[1]["reason"]
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tl.arange(0, BK)", "tl.arange(0, BK + 1)", "power of 2"),
        ("x + 0", "x + missing", "missing is not defined"),
        ("tl.assume(stride_ak > 0)", "tl.static_assert(BM == 0, 'no such tile')", "no such tile"),
        ("extra = {} if", "extra = {}[1] if", "KeyError: 1"),
        ("import triton.language as tl", "import triton.language as tl, absent", "'absent'"),
        ("tile = tl.program_id(axis=0)", "tile = = 0", "SyntaxError"),
    ],
)
def test_an_error_names_the_users_file_and_line(build, old, new, message):
    compiled = build(*ONE, source=edited(SOURCE, {old: new}))
    assert compiled.code != 0
    assert re.search(rf"tutorial\.py:{line_of(old)}: error: .*{message}", compiled.error)
    assert new not in compiled.error


@pytest.mark.parametrize(
    ("source_edits", "manifest_edits", "message"),
    [
        ({'args["K"]': 'args["M"]'}, {}, "EVEN_K depends on m, which changes"),
        ({'args["K"]': 'args["stride_am"]'}, {}, "EVEN_K depends on a_m_stride"),
        ({}, {"\"''\"": '"m"'}, "ACTIVATION depends on m"),
        ({}, {"\"''\"": '"relu"'}, "a text needs quotes of its own"),
        ({"key=": "reset_to_zero=['c_ptr'], key="}, {}, "cannot express the reset_to_zero"),
        ({"num_stages=2)": "pre_hook=print)"}, {}, "a plan cannot express its pre_hook"),
        (
            {},
            {"ACTIVATION": "launch_cooperative_grid = true\nACTIVATION"},
            "its launch_cooperative",
        ),
        ({}, {"ACTIVATION = \"''\"": ""}, "give ACTIVATION a value"),
        ({}, {"ACTIVATION": "TYPO = 1\nACTIVATION"}, "has no parameter or option TYPO"),
        ({}, {", 1]": "]"}, "args has 11 entries, but matmul_kernel has 12"),
        ({" N, K,\n": " N: tl.float32, K,\n"}, {}, "N is declared fp32, but n is i32"),
        ({}, {'"matmul_kernel"': '"make_configs"'}, "make_configs is not a @triton.jit function"),
        ({}, {'"matmul_kernel"': '"other"'}, "there is no function other"),
        ({}, {"m / BM": "m / BLOCK"}, 'kernel.toml:9: in grid, "ceil(m / BLOCK)'),
        ({}, {"m / BM": "m / stride_am"}, 'uses "stride_am", which is none of'),
        ({}, {"grid =": "block = [128]\ngrid ="}, "kernel.toml:9: a triton kernel has no block"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(build, source_edits, manifest_edits, message):
    compiled = build(source=edited(SOURCE, source_edits), manifest=edited(MANIFEST, manifest_edits))
    assert compiled.code != 0
    assert message in compiled.error


def test_a_constant_takes_the_place_of_a_heuristic_that_reads_the_rows(build):
    source = edited(SOURCE, {'args["K"]': 'args["M"]'})
    compiled = build(*ONE, source=source, manifest=MANIFEST + 'EVEN_K = "k % BK == 0"\n')
    assert compiled.statuses() == ["compiled"]


def test_configs_may_be_gathered_in_place(build):
    gather = """
CONFIGS = []
def add(into, rows):
    into.append(triton.Config({"BM": rows, "BN": 16, "BK": 16}))
def add_last():
    add(CONFIGS, 128)
for rows in (16, 32):
    CONFIGS.append(triton.Config({"BM": rows, "BN": 16, "BK": 16}))
add(CONFIGS, 64)
add_last()
print(CONFIGS, DEVICE)
@triton.autotune(configs=CONFIGS"""
    source = edited(SOURCE, {"@triton.autotune(configs=make_configs()": gather})
    manifest = edited(MANIFEST, {"grid =": "require = ['k < 0']\ngrid ="})
    trials = build(source=source + "CONFIGS = DEVICE\n", manifest=manifest).trials
    assert [trial["config"]["BM"] for trial in trials] == [16, 32, 64, 128]


def test_the_server_outlives_a_module_that_kills_python(build):
    source = edited(SOURCE, {"    on_nvidia =": "    __import__('os').abort()\n    on_nvidia ="})
    assert "the compiler was killed by SIGABRT" in build(source=source).error
    assert build(*ONE).statuses() == ["compiled"]


def test_a_module_that_hangs_ends_with_its_server(tmp_path):
    started = tmp_path / "pid"
    hang = f"    print(__import__('os').getpid(), file=open({str(started)!r}, 'w'), flush=True)\n"
    hang += "    sum(range(10**15))\n"  # It holds the interpreter's lock.
    (tmp_path / "tutorial.py").write_text(edited(SOURCE, {"    extra =": f"{hang}    extra ="}))
    (tmp_path / "kernel.toml").write_text(MANIFEST)
    command = [PREFIX / "bin/gemmtune", "compile", "--kernel", tmp_path / "kernel.toml"]
    command += ["--db", tmp_path / "winners.db", "--arch", "sm_90", "--shape", "8x8x8"]
    with subprocess.Popen(command, env={**os.environ, **WITH_TRITON}) as client:
        while client.poll() is None and not (started.exists() and started.read_text()):
            time.sleep(0.01)
        python = os.pidfd_open(int(started.read_text()))
        client.kill()
    assert select.select([python], [], [], 30)[0]
    os.close(python)


def test_devices_names_the_python_and_its_absence_is_an_error(tmp_path):
    def devices(**env):
        command = (PREFIX / "bin/gemmtune", "devices", "--db", tmp_path / "winners.db")
        return run(*command, env={**os.environ, "GEMMTUNE_PYTHON": "", "VIRTUAL_ENV": "", **env})

    found = rf"triton +compiler: +Triton {re.escape(triton.__version__)} .*, in {sys.prefix}"
    assert re.search(found, devices(PATH=str(Path(sys.executable).parent)))
    assert re.search(r"triton +no compiler: +no Python with Triton", devices(PATH="/nowhere"))

    manifest = ROOT / "examples/own_kernel/triton.toml"
    flags = ("--db", tmp_path / "winners.db", "--arch", "sm_90", "--shape", "8x8x8")
    error = run_compile(manifest, tmp_path, *flags, env={"GEMMTUNE_PYTHON": "/no/python"}).error
    assert '"/no/python"' in error
    assert "name a Python that has it in GEMMTUNE_PYTHON" in error


def test_another_version_of_triton_compiles_again(tmp_path):
    package = Path(triton.__file__).parent
    (tmp_path / "other/triton").mkdir(parents=True)
    for entry in package.iterdir():
        if entry.name not in ("__init__.py", "__pycache__"):
            (tmp_path / "other/triton" / entry.name).symlink_to(entry)
    renamed = edited((package / "__init__.py").read_text(), {triton.__version__: "3.99.0"})
    (tmp_path / "other/triton/__init__.py").write_text(renamed)

    def is_cached(**env):
        flags = ("--db", tmp_path / "winners.db", "--arch", "sm_90", "--shape", "8x64x64")
        flags += ("--set", "BLOCK_M=16", "--no-use-persistent")
        manifest = ROOT / "examples/own_kernel/triton.toml"
        compiled = run_compile(manifest, tmp_path, *flags, env={**os.environ, **WITH_TRITON, **env})
        assert compiled.statuses() == ["compiled"], compiled.error
        return compiled.cached

    assert [is_cached(), is_cached()] == [False, True]
    assert not is_cached(PYTHONPATH=str(tmp_path / "other"))
