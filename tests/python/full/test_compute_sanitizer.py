"""Each NVIDIA family's sweep, with all of a winner's checks, under compute-sanitizer."""

import json
import shutil
import subprocess

import pytest
from support import PREFIX, ROOT, cli

pytestmark = pytest.mark.gpu

TOOLS = ["memcheck", "racecheck", "synccheck"]
# These would take most of racecheck's time.
CHECKING_KERNELS = "^(fill|repeat|digest|compare|invert|increment|layer|multiply)$"

# The extents end inside a tile and inside a step. The settings pick each way to load, split and
# store.
SWEEPS = [
    ("hopper_few_rows", "--shape 37x520x1096 --bias", "block_m=48 block_n=64 split_k=3 tma=1"),
    ("hopper_few_rows", "--shape 100x520x1096 --residual", "block_n=128 cluster_n=2 persistent=1"),
    ("hopper_few_rows", "--shape 13x203x1095", "block_n=64 tma=0 split_k=1"),
    (
        "hopper_few_rows",
        "--op gated --shape 13x200x600 --weights fp8_block --quantize --norm",
        "block_n=128 split_k=1",
    ),
    (
        "hopper_few_rows",
        "--op fp8_grouped_stacked --shape 100x264x1040 --groups 5",
        "block_m=48 block_n=128 persistent=1 tma=1",
    ),
    (
        "hopper_many_rows",
        "--shape 300x520x1096 --activation gelu --residual",
        "block_m=128 block_n=128 ping_pong=1 cluster_m=2",
    ),
    ("hopper_many_rows", "--shape 200x264x1096 --layout nn", "block_m=128 block_n=64 split_k=2"),
    (
        "hopper_many_rows",
        "--shape 300x328x1100 --weights fp8_block --quantize",
        "block_m=128 block_n=128 persistent=1 ping_pong=0",
    ),
    (
        "hopper_many_rows",
        "--op fp8_grouped_dynamic --shape 150x264x1040 --groups 5",
        "block_m=192 block_n=128 persistent=1 tma=1",
    ),
    ("hopper_mixed", "--shape 45x520x1152 --weights int4_zero", "block_m=48 block_n=128 split_k=2"),
    ("hopper_packed", "--op mx_gemm --shape 40x520x1056", "block_m=48 block_n=128 split_k=2"),
    ("mx_wgmma", "--op mx_gemm --shape 13x333x2304", "split_k=2"),
    ("mx_stream", "--op mx_gemm --shape 7x200x1600 --dtype mxfp6_e2m3 --weight-only", ""),
    ("direct_mma", "--op linears --shape 13x403x1088 --widths 270,133 --bias", ""),
    ("mixed_mma", "--op gated --shape 5x200x1152 --weights nvfp4", ""),
    ("ampere_mma", "--shape 67x129x264", "block_m=64 block_n=64"),
    ("f32_fma", "--shape 67x129x264 --dtype f32", "block_m=32"),
    ("sequence", "--op experts --shape 40x136x264 --groups 6 --top-k 2", ""),
    ("portable_shuffle", "--op index_shuffle --shape 301x37 --top-k 3", ""),
    ("portable_sum", "--op sum --shape 37x1001 --dims 1", ""),
]
# With these, no stage is filled twice. Racecheck does not see that one lane releases a stage for
# its whole warp, which matters where scales are staged. It also holds `barrier.cluster.wait` until
# every thread has come to it, and so deadlocks a split-K producer that has only arrived.
RACECHECK_SHAPES = {
    "37x520x1096": "37x520x568",
    "200x264x1096": "200x264x840",
    "13x200x600": "13x200x344",
    "300x328x1100": "300x328x332",
    "45x520x1152": "45x520x896",
}


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    """One store for all tools, so that each kernel is compiled once."""
    devices = json.loads(cli("devices", "--json", "--db", tmp_path_factory.mktemp("db") / "none"))
    if devices["devices"][0]["arch"] != "sm_90" or not shutil.which("compute-sanitizer"):
        pytest.skip("needs a Hopper GPU and compute-sanitizer")
    return tmp_path_factory.mktemp("db") / "winners.db"


@pytest.fixture(autouse=True)
def without_cublaslt(tmp_path, monkeypatch):
    """Racecheck reports hazards in the library's kernels, and fails if told to leave them out."""
    empty = tmp_path / "libcublasLt.so.13"
    subprocess.run(["cc", "-shared", "-x", "c", "/dev/null", "-o", empty], check=True)
    monkeypatch.setenv("GEMMTUNE_LIBRARY_PATH", str(tmp_path), prepend=":")


def findings_in(report):
    """The report's paragraphs between its title and its summary."""
    _, *lines, summary = [line.removeprefix("=========").strip() for line in report.splitlines()]
    assert "SUMMARY" in summary, report
    return list(filter(None, "\n".join(lines).split("\n\n")))


def tune_under(tool, db, *arguments):
    """What the tool finds, and the sweep's result."""
    log = db.with_suffix(".log")
    sanitizer = ["compute-sanitizer", "--tool", tool, "--target-processes", "all"]
    # The driver's errors are answers to probes, such as whether a thread has a context.
    sanitizer += ["--report-api-errors", "no", "--log-file", log, "--print-limit", "0"]
    sanitizer += ["--kernel-name-exclude", f"regex={CHECKING_KERNELS}"]
    tune = [PREFIX / "bin" / "gemmtune", "tune", "--db", db, "--force", "--json", *arguments]
    tune += ["--trial-timeout", "60"]  # Under racecheck, a graph of launches may take seconds.
    done = subprocess.run([*sanitizer, *tune], capture_output=True, text=True, timeout=600)
    if "Device not supported" in log.read_text():
        pytest.skip("compute-sanitizer cannot reach this host's GPU")
    assert done.returncode == 0, log.read_text() + done.stderr
    return findings_in(log.read_text()), json.loads(done.stdout)


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize(("family", "problem", "settings"), SWEEPS)
def test_finds_nothing_in_a_family(db, family, problem, settings, tool):
    flags = [*problem.split(), *(f"--set={setting}" for setting in settings.split())]
    if tool == "racecheck":
        flags = [RACECHECK_SHAPES.get(flag, flag) for flag in flags]
    findings, result = tune_under(tool, db, "--family", family, *flags)
    assert not findings, "\n\n".join(findings)
    faults = {"TRIAL_STATUS_WRONG_RESULT", "TRIAL_STATUS_CRASHED", "TRIAL_STATUS_TIMED_OUT"}
    own = [trial for trial in result["trials"] if trial["family"] == family]
    assert [trial for trial in own if trial["status"] in faults] == []


def test_reaches_the_worker_that_runs_the_kernels(db, tmp_path):
    """Every thread adds to one word, which is a race that leaves the result right."""
    shutil.copytree(ROOT / "examples" / "own_kernel", tmp_path, dirs_exist_ok=True)
    source = tmp_path / "my_gemm.cu"
    race = "__shared__ volatile int word; word = word + 1; __syncthreads();"
    source.write_text(source.read_text().replace("__syncthreads();", race, 1))
    kernel = tmp_path / "cuda.toml"
    findings, _ = tune_under("racecheck", db, "--kernel", kernel, "--shape=64x64x16")
    assert any("my_gemm" in finding for finding in findings)
