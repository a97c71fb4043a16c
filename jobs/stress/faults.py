"""Inject faults into real runs: `python -m jobs.stress.faults [WORD...]`, or all of them.

Each run must end as an undisturbed one does, or stop with a clear error and end so on a rerun that
keeps every finished tile. Cutting links and filling a disk need the right to make namespaces.
"""

import json
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from distfrag.pipeline.order import STAGES
from jobs.measuring import Report
from jobs.outputs import assert_same_result, stamps
from jobs.planted import Planted
from jobs.rig import HERE, Cluster, Network, can_isolate, running, until

IMAGES = Planted(12, 6)
#: The default recogniser, in enough tiles for a fault to land among them.
OPTIONS = ["--width=32", "--candidates=40000", "--pairs=2", "--set=tile=100,72"]
TILES, MIDWAY = 400, 40
#: Dask's least patience with a silent peer. By default it drops one after about 47 s.
_IMPATIENT = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s"}


@dataclass
class Trial:
    """One run that is to be disturbed."""

    stack: ExitStack
    folder: Path
    source: Path
    reference: Path | None = None  # an undisturbed run on that source
    prefix: list = field(default_factory=list)  # of its commands
    view: Path = Path("/")  # the root of the file system that they see
    told: str = ""  # the error that stopped it, if any

    @property
    def out(self):
        """The run's folder, from here."""
        return self.view / (self.folder / "disk/run").relative_to("/")

    def start(self, *options, env=None):
        """Start a driver."""
        command = [*self.prefix, sys.executable, "-m", "distfrag", "run", self.source, *OPTIONS]
        command += ["--out", self.folder / "disk/run", *options]
        return self.stack.enter_context(
            running(*command, env=env, stderr=subprocess.PIPE, text=True)
        )

    def midway(self, *options, env=None):
        """Start a driver, and return while its workers are busy with the matrix."""
        driver = self.start(*options, env=env)
        until(lambda: self.tiles() >= MIDWAY or driver.poll() is not None)
        assert self.tiles() < TILES, "the fault would come too late"
        assert driver.poll() is None, driver.communicate()[1]
        return driver

    def tiles(self):
        """Count the bands of the matrix that are begun."""
        with suppress(FileNotFoundError):
            return sum(1 for _ in (self.out / "run.zarr/scores/ncc/c").iterdir())
        return 0

    def succeeds(self, driver):
        """Wait for a driver that must end well."""
        messages = driver.communicate(timeout=300)[1]
        assert driver.returncode == 0, messages

    def fails(self, driver, words):
        """Wait for a driver that must stop with these words, and no traceback."""
        messages = driver.communicate(timeout=300)[1]
        assert driver.returncode, "the run went on"
        assert "Traceback" not in messages, messages
        self.told = messages.splitlines()[-1]
        assert words in self.told, messages

    def rerun(self, *options, redone=0):
        """Repeat the command. It must rewrite exactly so many tiles of those that it finds."""
        before = stamps(self.out / "run.zarr/scores/ncc")
        self.succeeds(self.start(*options))
        rewritten = before.items() - stamps(self.out / "run.zarr/scores/ncc").items()
        assert len(rewritten) == (len(before) if redone == "all" else redone)


def worker_killed(trial):
    """Kill one of a cluster's two workers in the middle of a tile."""
    cluster = Cluster(trial.stack, trial.folder)
    victim, _ = cluster.workers(HERE, HERE)
    driver = trial.midway("--scheduler", cluster.address)
    victim.kill()
    trial.succeeds(driver)


def all_workers_replaced(trial):
    """Kill every worker, and start new ones."""
    cluster = Cluster(trial.stack, trial.folder)
    victims = cluster.workers(HERE, HERE)
    driver = trial.midway("--scheduler", cluster.address)
    for victim in victims:
        victim.kill()
    cluster.workers(HERE)
    trial.succeeds(driver)


def local_worker_killed(trial):
    """Kill one of the driver's own processes."""
    driver = trial.midway("--scheduler=processes", "--workers=2")
    next(c for c in driver.children() if "spawn_main" in " ".join(c.cmdline())).kill()
    trial.fails(driver, "A worker process died")
    trial.rerun()


def driver_killed(stage, trial):
    """Kill the driver while it is in a stage. A brief one may take several tries to hit."""

    def seconds():
        with suppress(FileNotFoundError, KeyError):
            record = json.loads((trial.out / "run.zarr/zarr.json").read_text())
            return [record["attributes"]["stages"][stage]["seconds"]]
        return []

    def hit():
        shutil.rmtree(trial.out, ignore_errors=True)
        driver = trial.midway() if stage == "score" else trial.start()
        until(seconds, every=0.0005)
        driver.kill()
        driver.communicate()
        return seconds() == [None]

    until(hit)
    trial.rerun()


def driver_killed_while_framing(trial):
    """Give a few images a box, and kill the driver while it frames the others."""
    files = sorted(trial.source.glob("*/*/*.png"))
    boxes = {file: "8,8,56,56" if file.match("train/*/0.png") else ",,," for file in files}
    rows = [f"{file},{file.parent.name},{file.parts[-3]},{box}" for file, box in boxes.items()]
    trial.source, trial.reference = trial.folder / "photos.csv", trial.folder / "undisturbed"
    trial.source.write_text("\n".join(["path,label,split,left,top,right,bottom", *rows]))
    trial.succeeds(trial.start("--out", trial.reference))

    driver, frames = trial.start(), trial.out / "run.zarr/frames"
    until((frames / "found/c/3").exists, every=0.0005)
    driver.kill()
    driver.communicate()
    assert not (trial.out / "boxes.csv").exists(), "the fault came too late"
    kept = stamps(frames / "finder") | stamps(frames / "found")
    trial.rerun()
    assert kept.items() <= (stamps(frames / "finder") | stamps(frames / "found")).items()


def driver_terminated(trial):
    """Send SIGTERM, as a batch system does."""
    driver = trial.midway()
    driver.terminate()
    trial.fails(driver, "The same command continues")
    assert driver.returncode == 128 + signal.SIGTERM
    trial.rerun()


def scheduler_killed(trial):
    """Kill the scheduler."""
    cluster = Cluster(trial.stack, trial.folder)
    cluster.workers(HERE)
    driver = trial.midway("--scheduler", cluster.address)
    cluster.scheduler.kill()
    trial.fails(driver, "is lost")
    trial.rerun()


def link_cut(whose, trial):
    """Cut a worker's or the driver's cable, where each has a host of its own."""
    network = Network(trial.stack)
    hosts = {name: network.host() for name in ("scheduler", "driver", "worker", "other")}
    cluster = Cluster(trial.stack, trial.folder, hosts["scheduler"], _IMPATIENT)
    cluster.workers(hosts["worker"], hosts["other"])
    trial.prefix = hosts["driver"][1]
    driver = trial.midway("--scheduler", cluster.address, env=_IMPATIENT)
    network.link(hosts[whose][0], "down")
    if whose == "worker":
        trial.succeeds(driver)
    else:
        trial.fails(driver, "is lost")
        network.link(hosts[whose][0], "up")
        trial.rerun("--scheduler", cluster.address)


def disk_full(trial):
    """Let something else fill the disk, and then clear it."""
    (disk := trial.folder / "disk").mkdir()
    script = 'mount -t tmpfs -o size=60M none "$0" && touch "$0/ballast" && exec sleep infinity'
    holder = trial.stack.enter_context(running("unshare", "-m", "sh", "-c", script, disk))
    trial.prefix = ["nsenter", "-m", "-t", holder.pid, "--wd=."]
    trial.view = Path(f"/proc/{holder.pid}/root")
    until((ballast := trial.out.with_name("ballast")).exists)
    driver = trial.midway()
    driver.suspend()
    with suppress(OSError):
        ballast.write_bytes(bytes(60 * 2**20))
    driver.resume()
    trial.fails(driver, "Make room")
    ballast.unlink()
    trial.rerun()


def chunk_damaged(damage, trial):
    """Damage a finished tile before it is read."""
    driver, tile = trial.midway(), trial.out / "run.zarr/scores/ncc/c/3/0/0"
    until(tile.exists)
    content = tile.read_bytes()
    if damage == "deleted":
        tile.unlink()
    else:
        flipped = content[:99] + bytes([content[99] ^ 1]) + content[100:]
        tile.write_bytes(content[:-99] if damage == "truncated" else flipped)
    trial.fails(driver, "c/3/0/0 is missing or damaged")
    trial.rerun(redone=int(damage != "deleted"))


def two_drivers(trial):
    """Start a second driver while the first has the run."""
    first = trial.midway()
    first.suspend()
    trial.fails(trial.start(), "Another distfrag")
    first.resume()
    trial.succeeds(first)


def settings_changed(trial):
    """Leave half a matrix that had another seed."""
    trial.midway("--seed=1").kill()
    trial.rerun(redone="all")


def images_changed(trial):
    """Leave half a matrix that had another image under one of the names."""
    trial.source = shutil.copytree(original := trial.source, trial.folder / "images")
    first, other = (trial.source / side / "00000" for side in ("train", "test"))
    shutil.copy(next(other.iterdir()), first / "0.png")
    trial.midway().kill()
    shutil.copy(original / "train/00000/0.png", first)
    trial.rerun(redone="all")


FAULTS = {
    "worker killed mid-tile": worker_killed,
    "all workers replaced": all_workers_replaced,
    "local worker killed": local_worker_killed,
    **{f"driver killed in {s.name}": partial(driver_killed, s.name) for s in STAGES},
    "driver killed in frame": driver_killed_while_framing,  # a stage that needs boxes
    "driver terminated": driver_terminated,
    "scheduler killed": scheduler_killed,
    **{f"{whose}'s link cut": partial(link_cut, whose) for whose in ("worker", "driver")},
    "disk full": disk_full,
    **{f"chunk {d}": partial(chunk_damaged, d) for d in ("deleted", "truncated", "bit-flipped")},
    "two drivers": two_drivers,
    "settings changed": settings_changed,
    "images changed": images_changed,
}


def possible(name):
    """Say whether this user can inject a fault."""
    return can_isolate() or not name.endswith(("link cut", "disk full"))


def undisturbed(folder):
    """Write the images, and run on them. Give the images' folder and the run's."""
    with ExitStack() as stack:
        trial = Trial(stack, folder, IMAGES.write(folder))
        trial.succeeds(trial.start())
        return trial.source, trial.out


def survive(name, folder, source, reference):
    """Inject one fault, check the result, and give the error that the user saw, if any."""
    with ExitStack() as stack:
        FAULTS[name](trial := Trial(stack, folder, source, reference))
        assert_same_result(trial.out, trial.reference)
        return trial.told


def main(*words):
    """Give each fault a row."""
    report = Report()
    report.table("Fault", "Result", "Message on the way")
    with tempfile.TemporaryDirectory() as scratch:
        baseline = undisturbed(Path(scratch))
        for name in (name for name in FAULTS if all(word in name for word in words)):
            result, told = "not run", "it needs the right to make namespaces"
            try:
                if possible(name):
                    result, told = (
                        "identical",
                        survive(name, Path(tempfile.mkdtemp(dir=scratch)), *baseline),
                    )
            except (AssertionError, TimeoutError, subprocess.TimeoutExpired) as error:
                result, told = "FAILED", str(error)
            report.row(name, result, told)
            report.expect(name, result == "identical")
    report.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
