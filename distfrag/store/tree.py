"""A run as xarray sees it."""

from pathlib import Path

import xarray as xr

from distfrag.store.chunks import Strict
from distfrag.store.folder import existing


def open_run(folder: str | Path) -> xr.DataTree:
    """Open the arrays of a run's finished stages, lazily.

    Reading a missing or damaged chunk raises `RunError`. The root's attributes hold the settings.
    """
    store, record = existing(folder)
    groups = {
        "/": xr.Dataset(
            attrs={"version": record.version, "source": record.source, "settings": record.settings}
        )
    }
    for name, stage in record.stages.items():
        if stage.group and record.finished(name):
            store.open_group(stage.group)
            groups[stage.group] = xr.open_zarr(
                Strict(store.arrays),
                group=stage.group,
                consolidated=False,
                zarr_format=3,
                chunks=None,
            )
    return xr.DataTree.from_dict(groups)
