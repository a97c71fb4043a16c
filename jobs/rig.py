"""Real parts of a cluster on one machine, each on loopback or in a namespace of its own."""

import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

import psutil

#: Dask would serve pages about itself on every interface.
_PRIVATE = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def until(condition, seconds=120, every=0.002):
    """Wait for a call to give something true, and give that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition.__qualname__} did not hold within {seconds} s")
        time.sleep(every)
    return result


def free_port():
    """Find a port that nothing listens on."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listening(process):
    """Give the addresses on which a process and its descendants listen."""
    found = set()
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            found |= {c.laddr.ip for c in member.net_connections() if c.status == "LISTEN"}
    return found


@contextmanager
def running(*command, env=None, **options):
    """Run a command for as long as the block lasts. `env` adds to the environment."""
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
    with psutil.Popen(list(map(str, command)), env=os.environ | (env or {}), **options) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for member in [*process.children(recursive=True), process]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


def can_isolate():
    """Say whether this user may make network and mount namespaces."""
    tools = all(map(shutil.which, ["ip", "unshare", "nsenter"]))
    return tools and not subprocess.run(["unshare", "-mn", "true"], capture_output=True).returncode


def hiding(folder):
    """Give the start of a command that finds a folder empty, as another machine would."""
    return ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', folder]


@dataclass
class Network:
    """Hosts that are network namespaces, joined by a bridge that nothing else can reach."""

    stack: ExitStack
    name: str = field(default_factory=lambda: f"distfrag-{uuid.uuid4().hex[:8]}")
    hosts: int = 0

    def __post_init__(self):
        self._add(self.name)
        self._ip(self.name, "link add hub up type bridge")

    def host(self):
        """Add a host. Give its address, and the start of a command that runs on it."""
        self.hosts += 1
        address, name = f"10.77.0.{self.hosts}", f"{self.name}-{self.hosts}"
        self._add(name)
        self._ip(
            self.name, f"link add to{self.hosts} up master hub type veth peer eth0 netns {name}"
        )
        for change in (f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up"):
            self._ip(name, change)
        return address, ["ip", "netns", "exec", name]

    def link(self, address, state):
        """Take a host's cable `down`, or put it `up`. Its packets vanish without an answer."""
        self._ip(self.name, f"link set to{address.split('.')[-1]} {state}")

    def _add(self, name):
        subprocess.run(["ip", "netns", "add", name], check=True)
        self.stack.callback(subprocess.run, ["ip", "netns", "delete", name], check=True)

    def _ip(self, name, change):
        subprocess.run(["ip", "-n", name, *change.split()], check=True)


class Cluster:
    """A `dask scheduler`, and `dask worker`s that nothing restarts."""

    def __init__(self, stack, folder, host=("127.0.0.1", []), env=None, protocol="tcp"):
        self._stack, self._folder, self.env = stack, folder, env or {}
        port, file = free_port(), folder / f"{uuid.uuid4().hex}.json"
        self.address = f"{protocol}://{host[0]}:{port}"
        self.scheduler = self._dask(
            host[1], "scheduler", "--host", self.address, "--scheduler-file", file
        )
        until(file.exists)

    def workers(self, *hosts):
        """Start a worker on each `(address, start of a command)`, and wait for them to join."""
        logs = [self._folder / f"{uuid.uuid4().hex}.log" for _ in hosts]
        started = []
        for (address, prefix), log in zip(hosts, logs, strict=True):
            options = ["--host", address, "--no-nanny", "--nthreads", 1]
            with log.open("w") as stream:
                started.append(self._dask(prefix, "worker", self.address, *options, stderr=stream))
        until(lambda: all("Registered to" in log.read_text() for log in logs), every=0.02)
        return started

    def _dask(self, prefix, *arguments, **options):
        command = [*prefix, sys.executable, "-m", "dask", *arguments, *_PRIVATE]
        return self._stack.enter_context(running(*command, env=self.env, **options))


#: A worker or scheduler on this machine's loopback.
HERE = ("127.0.0.1", [])
