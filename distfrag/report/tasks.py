"""The report's lists are made in tasks, each of which gives some of one list's items."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain, islice, pairwise
from operator import call
from typing import Any

from distfrag.training.types import Map

#: One entry of a list, as plain values.
type Item = dict[str, Any]
type Task = Callable[[], list[Item]]


def in_tasks[Input](
    describe: Callable[[list[Input]], list[Item]], inputs: list[Input], most: int
) -> list[Task]:
    """Share inputs evenly among tasks that take at most so many.

    >>> [task() for task in in_tasks(list, [1, 2, 3, 4], 3)]
    [[1, 2], [3, 4]]
    """
    count = math.ceil(len(inputs) / most)
    edges = (len(inputs) * index // (count or 1) for index in range(count + 1))
    return [partial(describe, inputs[start:stop]) for start, stop in pairwise(edges)]


def gather(run: Map, lists: Mapping[str, Sequence[Task]]) -> dict[str, list[Item]]:
    """Run all the lists' tasks together, so that no worker waits for one list to end."""
    results = iter(run("report", call, list(chain.from_iterable(lists.values()))))
    return {
        name: list(chain.from_iterable(islice(results, len(tasks))))
        for name, tasks in lists.items()
    }
