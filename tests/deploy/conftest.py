"""A Slurm cluster and a PostgreSQL server, each private to the tests and on this host alone."""

import getpass
import os
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

NODES = ["node1", "node2"]


def wait_until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.2)


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def daemon(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield
        finally:
            process.terminate()


class Slurm:
    def __init__(self, directory):
        self.environment = {**os.environ, "SLURM_CONF": str(directory / "slurm.conf")}

    def run(self, *command, cwd=None, **variables):
        environment = {**self.environment, **variables}
        return subprocess.run(
            command, env=environment, cwd=cwd, capture_output=True, text=True, timeout=600
        )

    def is_idle(self):
        states = self.run("sinfo", "--noheader", "--Node", "--format=%t").stdout.split()
        return states == ["idle"] * len(NODES)


def slurm_conf(directory):
    controller, *ports = free_ports(1 + len(NODES))
    user = getpass.getuser()
    nodes = "".join(
        f"NodeName={name} NodeHostname=localhost NodeAddr=127.0.0.1 Port={port}\n"
        for name, port in zip(NODES, ports, strict=True)
    )
    return f"""
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={controller}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={directory}/munge.socket
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/%n
SlurmctldPidFile={directory}/controller.pid
SlurmdPidFile={directory}/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
MessageTimeout=60
{nodes}
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture(scope="session")
def slurm():
    with tempfile.TemporaryDirectory(prefix="slurm") as name, ExitStack() as stack:
        directory = Path(name)
        cluster = Slurm(directory)
        (directory / "slurm.conf").write_text(slurm_conf(directory))
        (directory / "munge.key").touch(mode=0o600)
        (directory / "munge.key").write_bytes(os.urandom(128))
        # munged wants every user to reach its socket; here only one needs to.
        munged = ["/usr/sbin/munged", "--foreground", "--force", f"--socket={name}/munge.socket"]
        munged += [f"--{kind}-file={name}/munge.{kind}" for kind in ("key", "pid", "seed")]
        stack.enter_context(daemon(*munged))
        wait_until((directory / "munge.socket").exists, "munged")
        stack.enter_context(daemon("/usr/sbin/slurmctld", "-D", env=cluster.environment))
        for node in NODES:
            slurmd = daemon("/usr/sbin/slurmd", "-D", "-N", node, env=cluster.environment)
            stack.enter_context(slurmd)
        wait_until(cluster.is_idle, "the nodes")
        yield cluster
        cluster.run("scancel", "--partition=all")
        wait_until(cluster.is_idle, "the jobs to end")


@pytest.fixture
def postgres():
    """The URL of an empty database."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    # It refuses to run as root.
    owner = {"user": "postgres"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="postgres") as name:
        if owner:
            subprocess.run(["chown", "postgres", name], check=True)

        def run(program, *arguments):
            subprocess.run(
                [programs / program, "-D", name, *arguments], check=True, cwd="/", **owner
            )

        run("initdb", "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8")
        run("pg_ctl", "start", "--wait", "-o", f"-c listen_addresses= -k {name}")
        try:
            yield f"postgresql:///postgres?host={name}&user=test"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
