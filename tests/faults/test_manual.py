"""Runs the code under "Other clients" in docs/service.md as it stands, but for the port."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GEMMTUNE_BUILD_DIR") or ROOT / "build").resolve()
ADDRESS_IN_MANUAL = "127.0.0.1:7466"


def blocks(heading, address):
    manual = (ROOT / "docs" / "service.md").read_text()
    section = re.split(r"\n#+ ", manual.split(f"\n### {heading}\n")[1])[0]
    found = re.findall(r"^```\w+\n(.*?)^```", section, re.DOTALL | re.MULTILINE)
    assert ADDRESS_IN_MANUAL in found[-1]
    return [block.replace(ADDRESS_IN_MANUAL, address) for block in found]


def run(interpreter, code, directory):
    tools = [Path(sys.executable).parent, ROOT / ".deps" / "grpcurl" / "bin"]
    path = os.pathsep.join([*map(str, tools), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, "PYTHONPATH": "", "no_proxy": "127.0.0.1"}
    command = [interpreter, "-c", code]
    return subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True, timeout=600
    )


def output(*arguments):
    done = run(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def address(tmp_path):
    command = [BUILD / "bin" / "gemmtune", "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen([*command, "--db", tmp_path / "db"], stdout=subprocess.PIPE) as server:
        yield server.stdout.readline().decode().split()[-1]
        server.terminate()


def test_grpcurl_tunes_and_looks_up(address, tmp_path):
    tune, look_up = blocks("grpcurl", address)
    assert "Code: NotFound" in run("bash", look_up, tmp_path).stderr

    events = [
        json.loads(text) for text in re.split(r"(?m)^(?=\{)", output("bash", tune, tmp_path))[1:]
    ]
    assert "progress" in events[0]
    winner = events[-1]["result"]["winner"]
    assert winner["time_us"] > 0

    found = json.loads(output("bash", look_up, tmp_path))
    assert found["match"] == "MATCH_EXACT"
    assert found["winner"] == winner


def test_a_client_generated_from_the_proto_files_tunes_and_looks_up(address, tmp_path):
    (tmp_path / "proto").symlink_to(ROOT / "proto")
    generate, program = blocks("Python", address)
    output("bash", generate, tmp_path)
    tuned, found = output(sys.executable, program, tmp_path).splitlines()

    command = f"'{BUILD}/bin/gemmtune' list --json --server {address}"
    [winner] = json.loads(output("bash", command, tmp_path))["winners"]
    assert tuned == f"{winner['family']} takes {winner['time_us']:.1f} us"
    assert found == f"MATCH_EXACT {winner['family']}"
