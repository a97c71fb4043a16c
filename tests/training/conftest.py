import pytest

from distfrag.store.run_store import in_memory
from distfrag.store.scratch import scratch as scratch_of


@pytest.fixture
def scratch():
    with in_memory() as store, scratch_of(store) as allocate:
        yield allocate


@pytest.fixture
def run():
    """Runs tasks last first, since no order may be relied on."""
    return lambda title, function, tasks: [function(task) for task in tasks[::-1]][::-1]
