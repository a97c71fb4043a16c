"""Run independent tasks on any scheduler. The only code that knows Dask."""
