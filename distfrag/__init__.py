"""Find the image parts that tell similar classes apart, and recognise new images by them."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Public names load on first use, so that the command line and worker processes start quickly.
_HOMES = {
    "FragmentClassifier": "estimators",
    "FragmentTransformer": "estimators",
    "InputError": "errors",
    "RunError": "errors",
    "find_differences": "commands.diff",
    "load_images": "pipeline.api",
    "load_model": "store.model_file",
    "load_reference": "commands.inspect",
    "open_run": "store.tree",
    "run": "pipeline.api",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
