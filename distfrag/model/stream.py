"""Take a stream of images through a model, on every core and in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from distfrag.host.blas import at_most
from distfrag.host.threads import in_order
from distfrag.host.workers import threads_for

#: Images recognised at a time: enough to fill the kernel's lanes several times over.
BATCH = 64


def stream[Item, Read, Result](
    items: Iterable[Item],
    read: Callable[[Item], Read],
    use: Callable[[list[Read]], Result],
    workers: int | None,
) -> Iterator[Result]:
    """Read items one by one, and use them by the batch. The batches do not depend on `workers`."""
    threads = threads_for(workers)
    ready = in_order(read, items, threads)
    with at_most(1):
        yield from in_order(use, iter(lambda: list(islice(ready, BATCH)), []), threads)
