"""What is installed from a build: the programs, the CMake package and the examples."""

import json
import os
import sys

import pytest
from support import PREFIX, ROOT, run


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", PREFIX, "--prefix", prefix)
    return prefix


def test_c_and_cpp_examples_build_against_the_cmake_package(installed, server, tmp_path):
    run(
        "cmake",
        "-S",
        ROOT / "examples",
        "-B",
        tmp_path,
        "-GNinja",
        f"-DCMAKE_PREFIX_PATH={installed}",
    )
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / "example_c", server.db) == f"out[2][3] = {2 * 3 * 256}\n"
    assert run(tmp_path / "example_cpp", server.db) == "8 tuned launches; the last element is 128\n"


def test_python_example(installed, server):
    environment = {**os.environ, "PYTHONPATH": str(installed / "python")}
    output = run(sys.executable, ROOT / "examples" / "patch_model.py", server.db, env=environment)
    assert float(output.split()[2].rstrip(";")) < 0.02
    assert "'fallback': 0" in output


def test_the_library_exports_only_the_c_api(installed):
    listing = run("nm", "--dynamic", "--defined-only", installed / "lib" / "libgemmtune.so")
    names = [line.split()[-1].lower() for line in listing.splitlines()]
    assert any(name.startswith("gemmtune_launch") for name in names)
    assert [name for name in names if not name.startswith("gemmtune_")] == []


def test_the_installed_command_tunes(installed, server):
    tune = ["tune", "--shape", "5x128x128", "--device", "cpu", "--force", "--json"]
    answer = json.loads(run(installed / "bin" / "gemmtune", *tune, "--db", server.db, cwd="/"))
    assert answer["winner"]["time_us"] > 0


def test_tests_and_benchmarks_are_not_installed(installed):
    programs = sorted(path.name for path in (installed / "bin").iterdir())
    assert programs == ["gemmtune", "gemmtune-server", "gemmtune-worker"]
