"""Install as users do, and run the demo: `python -m jobs.benchmarks.installs PYTHON...`.

For each interpreter, a built wheel and the committed tree's `git+file://` URL go into clean
environments outside the checkout. Each runs the demo read-only, and then twice as it is.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from jobs.measuring import Report
from jobs.rig import can_isolate

ROOT = Path(__file__).parents[2]


def kernels(environment):
    """Give the files of compiled code in an environment, each with the time it was written."""
    return {(file, file.stat().st_mtime_ns) for file in environment.rglob("*.nbc")}


def demo(environment, home, *, read_only=False):
    """Run the demo. Give its seconds, its accuracy, and the kernels that it had to compile."""
    out = tempfile.mkdtemp(dir=home.parent)
    command = [environment / "bin/distfrag", "demo", "--out", out]
    if read_only:  # by mounts, since root ignores permissions
        script = 'mount --bind -o ro "$0" "$0" && mount --bind -o ro "$HOME" "$HOME" && exec "$@"'
        command = ["unshare", "-m", "sh", "-c", script, environment, *command]
    before, began = kernels(environment), time.perf_counter()
    env = {"PATH": os.environ["PATH"], "HOME": str(home)}
    subprocess.run(command, cwd=home, env=env, capture_output=True, check=True)
    seconds = time.perf_counter() - began
    accuracy = json.loads(Path(out, "metrics.json").read_text())["accuracy"]
    return seconds, accuracy, kernels(environment) - before


def main(*pythons):
    """Give each way to install a row."""
    report = Report()
    report.table("Python", "From", "Read-only", "First demo", "Second", "Accuracy")
    with tempfile.TemporaryDirectory() as scratch:
        build = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", scratch, ROOT]
        subprocess.run(build, check=True, capture_output=True)
        sources = {"wheel": next(Path(scratch).glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}
        for python in pythons or [sys.executable]:
            version = subprocess.check_output([python, "-V"], text=True).split()[1]
            for kind, source in sources.items():
                environment, home = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(2))
                subprocess.run([python, "-m", "venv", environment], check=True)
                install = [environment / "bin/pip", "install", "-q", source]
                subprocess.run(install, check=True, capture_output=True)
                locked = demo(environment, home, read_only=True) if can_isolate() else None
                first, second = demo(environment, home), demo(environment, home)
                times = [f"{run[0]:.0f} s" if run else "not run" for run in (locked, first, second)]
                report.row(version, kind, *times, f"{first[1]:.1%}")
                report.expect(f"{version} {kind} read-only", locked and locked[1] == first[1] > 0.9)
                report.expect(f"{version} {kind} compiles once", first[2] and not second[2])
    report.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
