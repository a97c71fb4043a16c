"""Where a run's time goes, and what that implies for more cores.

`python -m jobs.stress.timeline FILE OPTIONS` does a run, and writes when each of its tasks ended.
"""

import json
import os
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import distfrag

#: The projection's assumptions: bytes a second that the shared storage moves in all, and the
#: threads of a worker process, which share one copy of the training images.
BANDWIDTH, THREADS_A_PROCESS = 5e9, 8


@dataclass(frozen=True)
class Timeline:
    """A run on one worker, so that the time between two tasks' ends is the second's length."""

    seconds: float
    batches: list  # in order: each one's title, and the seconds of each of its tasks

    @classmethod
    def read(cls, file, seconds):
        """Read what `main` wrote, for a command that lasted so long."""
        return cls(
            seconds, [(title, np.diff(ends)) for title, ends in json.loads(file.read_text())]
        )

    @property
    def driver(self):
        """The seconds in which no task ran."""
        return self.seconds - sum(seconds.sum() for _, seconds in self.batches)

    @property
    def chain(self):
        """The seconds of the longest chain of tasks. Each batch waits for the one before."""
        return sum(seconds.max() for _, seconds in self.batches)

    def projected(self, cores, a_task, matrix_bytes, image_bytes):
        """Give the seconds on a cluster by what limits them. Scheduling a task takes `a_task`.

        Each batch of tasks takes as long as its tightest limit. The driver has one core. Of the
        traffic to storage, the matrix and its images are counted.
        """
        spent = defaultdict(float, {"the driver": self.driver})
        for title, seconds in self.batches:
            moved = matrix_bytes * (title in ("score", "threshold"))
            moved += image_bytes * cores / THREADS_A_PROCESS * (title == "score")
            limits = {
                "computing": seconds.sum() / cores,
                "the longest task": seconds.max(),
                "scheduling": len(seconds) * a_task,
                "storage": moved / BANDWIDTH,
            }
            tightest = max(limits, key=limits.get)
            spent[tightest] += limits[tightest]
        return dict(spent)


def scheduling_cost(tasks=3000):
    """Measure the seconds that an empty task takes through a cluster, driver included."""
    from distributed import LocalCluster

    from distfrag.runtime.create import start
    from distfrag.runtime.types import Needs
    from distfrag.settings import Execution

    private = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=8, host="127.0.0.1", **private) as cluster:
        execution = Execution(scheduler=cluster.scheduler_address)
        with start(execution, 0, Needs(os.getpid, os.getpid), lambda *_: None) as scheduler:
            began = time.perf_counter()
            scheduler.map("empty", abs, range(tasks))
            return (time.perf_counter() - began) / tasks


def main(file, options):
    """Do a run, noting when each batch of tasks begins and each task ends."""
    batches = []

    def note(title, done, _total):
        if not done:
            batches.append((title, []))
        batches[-1][1].append(time.perf_counter())

    distfrag.run(**json.loads(options), progress=note)
    Path(file).write_text(json.dumps(batches))


if __name__ == "__main__":
    main(*sys.argv[1:])
