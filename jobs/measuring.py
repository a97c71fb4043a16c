"""Timing, and reporting figures against their targets."""

import json
import os
import platform
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from threadpoolctl import threadpool_info

from distfrag.fragments.lanes import LANES
from distfrag.host import machine


def fastest(function, *arguments, repeats=3):
    """Give the shortest of some timings of a call, and its result."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = function(*arguments)
        seconds.append(time.perf_counter() - began)
    return min(seconds), result


@dataclass(frozen=True)
class Finished:
    """A command that has run."""

    seconds: float
    peak_bytes: int  # of its largest process
    metrics: dict


# A child starts with its parent's peak memory, so a small process in between does the measuring.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measured(module, *arguments, cwd=None):
    """Run a module as a command. Give its seconds, and the peak bytes of its largest process."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, "-m", module, *map(str, arguments)]
    seconds, peak = subprocess.check_output(command, cwd=cwd).split()
    return float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024)


def distfrag_run(source, out, *options, cwd=None):
    """Time `distfrag run` as a user would start it. A package in `cwd` replaces ours."""
    seconds, peak = measured("distfrag", "run", source, "--out", out, *options, cwd=cwd)
    return Finished(seconds, peak, json.loads((Path(out) / "metrics.json").read_text()))


def planned(source, out, *options):
    """Give the figures of `distfrag plan`."""
    command = [sys.executable, "-m", "distfrag", "plan", source, "--out", out, *options, "--json"]
    return json.loads(subprocess.check_output(command))


def describe_machine():
    """Name what the figures depend on."""
    blas = {
        f"{pool['internal_api']} {pool.get('architecture')}"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    forced = " (forced by OPENBLAS_CORETYPE)" * ("OPENBLAS_CORETYPE" in os.environ)
    processor = f"{platform.machine()}, {machine.cores()} cores, {LANES} lanes"
    return f"{processor}; {', '.join(sorted(blas))}{forced}"


@dataclass
class Report:
    """Prints Markdown tables, and remembers the targets that were missed."""

    missed: list = field(default_factory=list)

    def table(self, *columns):
        """Start a table."""
        print()
        self.row(*columns)
        self.row(*["---"] * len(columns))

    def row(self, *cells):
        """Add a row."""
        print("|", " | ".join(cells), "|", flush=True)

    def ratio(self, name, ours, theirs, ratio, target):
        """Add a row that compares us with a peer."""
        self.row(
            name,
            ours,
            theirs,
            f"{ratio:,.{2 if ratio < 3 else 1 if ratio < 100 else 0}f}x",
            f"{target}x" if target else "",
        )
        self.expect(name, ratio >= (target or 0))

    def expect(self, name, met):
        """Note whether a target was met."""
        if not met:
            self.missed.append(name)

    def close(self):
        """Exit with status 1 if a target was missed."""
        sys.exit(f"\nMissed: {'; '.join(self.missed)}" if self.missed else 0)
