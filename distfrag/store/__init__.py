"""The array schema, the run folder and the model file. The only code that knows zarr."""
