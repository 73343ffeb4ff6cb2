"""What can be checked of the other deployments with no cluster, container engine or init system."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

ROOT = Path(__file__).resolve().parents[2]
GEMMTUNE = Path(os.environ.get("GEMMTUNE_BUILD_DIR", ROOT / "build")).resolve() / "bin/gemmtune"
UNIT = (ROOT / "deploy/systemd/gemmtune.service").read_text()
KUBERNETES = ROOT / "deploy/kubernetes"


def objects_in(*names):
    return [each for name in names for each in yaml.safe_load_all((KUBERNETES / name).read_text())]


def pod_arguments(*names):
    deployments = [each for each in objects_in(*names) if each["kind"] == "Deployment"]
    return [each["spec"]["template"]["spec"]["containers"][0]["args"] for each in deployments]


def unit_arguments():
    variables = dict(re.findall(r"^Environment=(\w+)=(.*)$", UNIT, re.MULTILINE))
    command = re.search(r"^ExecStart=(.*)$", UNIT, re.MULTILINE)[1]
    return shlex.split(re.sub(r"\$\{(\w+)\}", lambda name: variables[name[1]], command))[1:]


def image_arguments():
    text = (ROOT / "deploy/Dockerfile").read_text()
    return json.loads(re.search(r"^CMD (.*)$", text, re.MULTILINE)[1])


DEFAULT_MANIFESTS = objects_in("kustomization.yaml")[0]["resources"]
DEFAULT_SERVERS = [unit_arguments(), image_arguments(), *pod_arguments(*DEFAULT_MANIFESTS)]


@pytest.mark.parametrize("name", [*DEFAULT_MANIFESTS, "front.yaml"])
def test_a_manifest_fits_the_kubernetes_schema(name):
    for each in objects_in(name):
        kubernetes_validate.validate(each, kubernetes_validate.latest_version(), strict=True)


def test_systemd_has_no_complaint_about_the_unit(tmp_path):
    unit = tmp_path / "gemmtune.service"
    unit.write_text(UNIT.replace("/opt/gemmtune/bin/gemmtune", str(GEMMTUNE)))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert unit.name not in done.stderr


@pytest.mark.parametrize("arguments", DEFAULT_SERVERS)
def test_no_server_listens_on_a_network_by_default(arguments):
    assert arguments[arguments.index("--listen") + 1].startswith(("unix:", "127.0.0.1:"))


@pytest.mark.parametrize("arguments", [*DEFAULT_SERVERS, *pod_arguments("front.yaml")])
def test_the_server_starts_with_the_arguments(arguments, tmp_path):
    local = {"--listen": "127.0.0.1:0", "--db": str(tmp_path / "winners.db")}
    flags = ["", *arguments]
    command = [GEMMTUNE, *(local.get(flags[i], word) for i, word in enumerate(arguments))]
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        greeting = server.stdout.readline()
        server.terminate()
    assert greeting.startswith("listening on 127.0.0.1:")
    assert server.returncode == 0
