"""Find the image parts that tell similar classes apart, and recognise new images by them."""

from distfrag.version import __version__

# These load on first use, so that the command line and worker processes start quickly.
lazy from distfrag.commands.diff import find_differences
lazy from distfrag.commands.inspect import load_reference
lazy from distfrag.errors import InputError, RunError
lazy from distfrag.estimators import FragmentClassifier, FragmentTransformer
lazy from distfrag.pipeline.api import load_images, run
lazy from distfrag.store.model_file import load_model
lazy from distfrag.store.tree import open_run

__all__ = [
    "FragmentClassifier",
    "FragmentTransformer",
    "InputError",
    "RunError",
    "__version__",
    "find_differences",
    "load_images",
    "load_model",
    "load_reference",
    "open_run",
    "run",
]
