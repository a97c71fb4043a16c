"""Share a stream of work among threads of this process."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice


def in_order[Task, Result](
    function: Callable[[Task], Result], tasks: Iterable[Task], threads: int
) -> Iterator[Result]:
    """Do as `map` does, two tasks a thread ahead of the caller.

    >>> list(in_order(abs, range(-3, 0), threads=2))
    [3, 2, 1]
    """
    remaining = iter(tasks)
    first = list(islice(remaining, 2 * threads))
    if threads == 1 or len(first) == 1:
        yield from map(function, chain(first, remaining))
        return
    pool = ThreadPoolExecutor(threads)
    try:
        ahead: deque[Future[Result]] = deque(pool.submit(function, task) for task in first)
        for task in remaining:
            ahead.append(pool.submit(function, task))
            yield ahead.popleft().result()
        yield from (future.result() for future in ahead)
    finally:
        pool.shutdown(cancel_futures=True)
