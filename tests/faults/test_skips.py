"""What is missing on a machine fails its tests, unless that is a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GEMMTUNE_BUILD_DIR") or ROOT / "build").resolve()


def count(*reports):
    command = [sys.executable, ROOT / "scripts" / "count_tests.py", *reports]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout.splitlines()


def test_a_missing_compiler_fails_the_run(tmp_path):
    report = tmp_path / "cpu.xml"
    command = [BUILD / "bin" / "tuning_test", "--gtest_filter=Faults.SurvivesACrashingCandidate"]
    environment = {**os.environ, "PATH": str(tmp_path)}
    done = subprocess.run(
        [*command, f"--gtest_output=xml:{report}"], env=environment, capture_output=True, text=True
    )
    assert "install g++" in done.stdout
    assert count(report) == (
        1,
        ["SurvivesACrashingCandidate failed", "total: 0 passed, 1 failed, 0 skipped"],
    )


@pytest.mark.parametrize(
    ("reason", "verdict"),
    [
        ("needs a CUDA GPU", (0, "total: 1 passed, 0 failed, 1 skipped")),
        ("there is no compiler", (1, "total: 1 passed, 1 failed, 0 skipped")),
        ("there is no CUDA compiler", (1, "total: 1 passed, 1 failed, 0 skipped")),
    ],
)
def test_only_a_test_that_needs_a_gpu_may_skip_and_it_is_counted(tmp_path, reason, verdict):
    tests, report = tmp_path / "test_two.py", tmp_path / "python.xml"
    tests.write_text(f"import pytest\ndef test_a(): pass\ndef test_b(): pytest.skip({reason!r})\n")
    command = [sys.executable, "-m", "pytest", tests, "--junitxml", report]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    status, lines = count(report)
    assert (status, lines[-1]) == verdict
