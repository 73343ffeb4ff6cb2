"""What is installed from a build: the CMake package, the examples and the wheel."""

import os
import sys

import pytest
from support import PREFIX, ROOT, run, run_script


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", PREFIX, "--prefix", prefix, "--component", "Unspecified")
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


def test_the_wheel_tunes_on_its_own(installed, server, tmp_path):
    run(sys.executable, ROOT / "client" / "python" / "build_wheel.py", installed, tmp_path)
    (wheel,) = tmp_path.glob("gemmtune-*-py3-none-linux_*.whl")
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-index", "--target", site, wheel)
    assert (site / "gemmtune" / "py.typed").exists()
    script = """
        import sys, gemmtune
        gemmtune.configure(db=sys.argv[1])
        print(gemmtune.tune("5x128x128", device="cpu", force=True)["cached"])
    """
    assert run_script(script, server.db, flags=["-S"], path=site) == "False\n"
