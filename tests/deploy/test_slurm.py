"""deploy/slurm/tune.sbatch under a real Slurm, with problems for the CPU."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from conftest import wait_until

ROOT = Path(__file__).resolve().parents[2]
GEMMTUNE = Path(os.environ.get("GEMMTUNE_BUILD_DIR", ROOT / "build")).resolve() / "bin/gemmtune"
# Few binaries have micro_m=1, which keeps a sweep short.
SMALL = ["--device", "cpu", "--set", "micro_m=1"]


def gemmtune(*arguments):
    return json.loads(subprocess.check_output([GEMMTUNE, *arguments, "--json"], timeout=600))


def write_shapes(path, count):
    path.write_text("M,N,K\n" + "".join(f"1,{64 * (i + 1)},64\n" for i in range(count)))
    return path


@pytest.fixture
def sbatch(slurm, tmp_path):
    """Runs the script to its end, and returns its exit status and its log."""

    def submit(nodes, db, *arguments, wait=True):
        done = slurm.run(
            *["sbatch", "--parsable", f"--nodes={nodes}", *(["--wait"] if wait else [])],
            *[ROOT / "deploy/slurm/tune.sbatch", *arguments],
            cwd=tmp_path,
            GEMMTUNE=str(GEMMTUNE),
            GEMMTUNE_DB=str(db),
        )
        assert done.stdout, done.stderr
        if not wait:
            return None
        return done.returncode, (tmp_path / f"gemmtune-{done.stdout.strip()}.log").read_text()

    return submit


def test_two_nodes_share_a_job_and_leave_a_report(sbatch, postgres, tmp_path):
    status, log = sbatch(2, postgres, write_shapes(tmp_path / "my shapes.csv", 12), *SMALL)
    assert status == 0, log
    sockets = dict(re.findall(r"^(\d): listening on unix:(.*)$", log, re.MULTILINE))
    assert sorted(sockets) == ["0", "1"], log
    assert not any(Path(socket).parent.exists() for socket in sockets.values())
    tasks = gemmtune("jobs", "1", "--db", postgres)["tasks"]
    assert [task["state"] for task in tasks] == ["TASK_STATE_TUNED"] * 12
    assert len({task["worker"] for task in tasks}) == 2
    [report] = tmp_path.glob("gemmtune-*.html")
    assert "gemm 1x768x64 bf16" in report.read_text()


def test_the_same_command_goes_on_after_scancel(sbatch, slurm, postgres, tmp_path):
    arguments = [write_shapes(tmp_path / "shapes.csv", 60), *SMALL]

    def winners():
        listed = gemmtune("list", "--db", postgres)["winners"]
        return {(str(winner["problem"]), winner["tuned_at_ms"]) for winner in listed}

    sbatch(2, postgres, *arguments, wait=False)
    wait_until(winners, "the first winner")
    slurm.run("scancel", "--partition=all")
    wait_until(slurm.is_idle, "the servers to stop")
    before = winners()
    assert len(before) < 60

    status, log = sbatch(2, postgres, *arguments)
    assert status == 0, log
    assert before < winners()
    [job] = gemmtune("jobs", "--db", postgres)["jobs"]
    assert (job["state"], job["tasks"]["total"]) == ("JOB_STATE_DONE", 60)


def test_one_node_works_off_the_queue_of_a_sqlite_file(sbatch, tmp_path):
    db = tmp_path / "winners.db"
    gemmtune("batch", write_shapes(tmp_path / "shapes.csv", 2), "--detach", "--db", db, *SMALL)
    status, log = sbatch(1, db)
    assert status == 0, log
    assert len(gemmtune("list", "--db", db)["winners"]) == 2


def test_a_problem_that_fails_fails_the_slurm_job_and_is_in_the_report(sbatch, tmp_path):
    shapes = tmp_path / "shapes.csv"
    shapes.write_text("M,N,K\n1,64,64\n1000000,1000000,1000000\n")
    status, log = sbatch(1, tmp_path / "winners.db", shapes, *SMALL)
    assert status == 1, log
    [report] = tmp_path.glob("gemmtune-*.html")
    assert '"reason":"failed: ' in report.read_text()


def test_several_nodes_refuse_a_sqlite_file(sbatch, tmp_path):
    status, log = sbatch(2, tmp_path / "winners.db")
    assert status == 2
    assert "a SQLite file serves one node" in log
    assert not (tmp_path / "winners.db").exists()
