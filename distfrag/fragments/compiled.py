"""Another name for `distfrag.host.compiled`."""

from distfrag.host.compiled import inlined, kernel, step

__all__ = ["inlined", "kernel", "step"]
