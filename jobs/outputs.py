"""Ways to look at what runs have written, through plain zarr and plain files."""

from pathlib import Path

import numpy as np
import zarr


def stamps(folder):
    """Say when each chunk under a folder was written."""
    return {
        path: path.stat().st_mtime_ns
        for path in Path(folder).rglob("*")
        if path.name.isdecimal() and "c" in path.relative_to(folder).parts and path.is_file()
    }


def assert_same_result(one, other, *, but=()):
    """Compare two runs' arrays, outside the groups `but`, and their models and tables."""
    a, b = (
        {
            path: node
            for path, node in zarr.open_group(run / "run.zarr", mode="r").members(max_depth=None)
            if isinstance(node, zarr.Array) and path.split("/")[0] not in but
        }
        for run in (one, other)
    )
    assert a.keys() == b.keys()
    for path in a:
        np.testing.assert_array_equal(a[path][...], b[path][...], err_msg=path)
    for name in ("model.distfrag", "predictions.csv", "suspects.csv"):
        assert (one / name).read_bytes() == (other / name).read_bytes(), name
