"""Benchmarks and experiments. Run each from the repository's root: `python -m jobs.FOLDER.NAME`."""
