"""What this machine allows a job, under its CPU affinity and control groups."""


def cores() -> int:
    """Count the cores that this process may use."""
    from dask.system import cpu_count

    return int(cpu_count())


def memory() -> int:
    """Give the bytes of memory that this process and its children may use."""
    from distributed.system import memory_limit

    return int(memory_limit())
