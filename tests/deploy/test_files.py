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
    command = re.search(r"^ExecStart=(.*)$", UNIT, re.MULTILINE)[1]
    return shlex.split(command.replace("/etc/gemmtune", str(ROOT / "deploy/systemd")))[1:]


def image_arguments():
    text = (ROOT / "deploy/Dockerfile").read_text()
    return json.loads(re.search(r"^CMD (.*)$", text, re.MULTILINE)[1])


MANIFESTS = objects_in("kustomization.yaml")[0]["resources"]
SERVERS = [unit_arguments(), image_arguments(), *pod_arguments(*MANIFESTS)]


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_manifest_fits_the_kubernetes_schema(name):
    for each in objects_in(name):
        kubernetes_validate.validate(each, kubernetes_validate.latest_version(), strict=True)


def test_systemd_has_no_complaint_about_the_unit(tmp_path):
    unit = tmp_path / "gemmtune.service"
    unit.write_text(UNIT.replace("/opt/gemmtune/bin/gemmtune", str(GEMMTUNE)))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert unit.name not in done.stderr


@pytest.mark.parametrize("arguments", SERVERS)
def test_no_server_is_open_to_a_network_or_has_its_store_in_its_arguments(arguments):
    assert not any(word.startswith(("--insecure", "--db")) for word in arguments)
    # The server checks its addresses, and then stops at this store, before it listens on any.
    command = [GEMMTUNE, *arguments, "--db", "/dev/null/store"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert "/dev/null" in done.stderr
    assert "beyond loopback" not in done.stderr


@pytest.mark.parametrize("arguments", SERVERS)
def test_the_server_starts_with_the_arguments(arguments, tmp_path):
    (tmp_path / "tls").mkdir()
    (tmp_path / "tokens").mkdir()
    (tmp_path / "tokens/tokens").write_text("lookup 0123456789abcdef\n")
    certify = "openssl req -x509 -nodes -subj /CN=test -out tls/tls.crt -keyout tls/tls.key"
    subprocess.run(certify.split(), cwd=tmp_path, check=True, capture_output=True)
    local = [re.sub(r"[\d.]+:\d+$", "127.0.0.1:0", word) for word in arguments]
    local = [word.replace("/etc/gemmtune", str(tmp_path)) for word in local]
    command = [GEMMTUNE, *local, "--listen", "127.0.0.1:0"]
    environment = {**os.environ, "GEMMTUNE_DB": str(tmp_path / "winners.db")}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        greeting = server.stdout.readline()
        server.terminate()
    assert greeting.startswith("listening on 127.0.0.1:")
    assert server.returncode == 0
    assert (tmp_path / "winners.db").exists()
