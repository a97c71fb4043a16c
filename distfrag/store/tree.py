"""A run as xarray sees it."""

from contextlib import suppress
from pathlib import Path

import xarray as xr

from distfrag.errors import InputError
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
    homes = dict.fromkeys(record.stages, (store, record))
    if record.reused and record.finished("score") and not record.stages["score"].group:
        with suppress(InputError):
            homes["score"] = existing(record.reused)
    for name, (home, its_record) in homes.items():
        if its_record.holds(name, record.stages[name].fingerprint):
            group = str(its_record.stages[name].group)
            home.open_group(group)
            groups[group] = xr.open_zarr(
                Strict(home.arrays), group=group, consolidated=False, zarr_format=3, chunks=None
            )
    return xr.DataTree.from_dict(groups)
