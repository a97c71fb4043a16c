"""Compiled kernels on disk, safe to share among processes and kinds of processor.

numba numbers a function's compiled forms and lists them in an index, which it writes apart from
them and without a lock. Workers that compile at once can take the same number, and later load
each other's code. It also overlooks edits to the modules that a function imports. Here there is
no index: a file is named after all that its code depends on, and written atomically.
"""

import hashlib
import inspect
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

_IMPORT = re.compile(r"^(?:from|import) ([\w.]+)", re.MULTILINE)


class KernelCache(FunctionCache):
    """numba's cache of one function, with a file for each signature, processor and source."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        name = f"{function.__module__}.{function.__name__}.{sys.implementation.cache_tag}"
        self._cache_file: Any = _Entries(
            Path(self.cache_path), name, _source_digest(function.__module__)
        )

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Load a compiled form, or give None.

        numba would first import all that it can compile, which takes a third of a short command.
        Kernels use none of its runtime, and compiling one does that import anyway.
        """
        return self._load_overload(sig, target_context)


class _Entries:
    """A function's compiled forms. numba's `key` holds the signature and processor features."""

    def __init__(self, folder: Path, name: str, source_digest: str) -> None:
        self._folder, self._name, self._prefix = folder, name, f"{name}.{source_digest}"

    def load(self, key: Any) -> Any:
        """Give the code for a key, or None if it is missing or damaged."""
        with suppress(OSError):
            digest, _, content = self._file(key).read_bytes().partition(b"\n")
            if digest.decode("latin-1") == _digest(content):
                stored_key, code = pickle.loads(content)
                return code if stored_key == key else None
        return None

    def save(self, key: Any, code: Any) -> None:
        """Store code if the disk allows, and delete what older sources left."""
        content, draft = dumps((key, code)), self._folder / f"{uuid.uuid4().hex}.tmp"
        with suppress(OSError):
            try:
                draft.write_bytes(f"{_digest(content)}\n".encode() + content)
                draft.replace(self._file(key))
            finally:
                draft.unlink(missing_ok=True)
            for file in self._folder.glob(f"{self._name}.*.nbc"):
                if not file.name.startswith(self._prefix):
                    file.unlink()

    def _file(self, key: Any) -> Path:
        return self._folder / f"{self._prefix}.{_digest(repr((numba.__version__, key)))}.nbc"


def _digest(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()[
        :20
    ]


@cache
def _source_digest(module: str) -> str:
    """Hash a module, and all of its own package that it imports, directly or not."""
    package, sources, waiting = module.partition(".")[0], {}, {module}
    while waiting:
        name = waiting.pop()
        sources[name], imported = _read(name)
        waiting |= {each for each in imported if each.partition(".")[0] == package} - set(sources)
    return _digest(repr(sorted(sources.items())))


@cache
def _read(name: str) -> tuple[str, set[str]]:
    """Give a loaded module's source, and the names of the loaded modules that it imports."""
    module = sys.modules[name]
    try:
        source = Path(inspect.getfile(module)).read_text(encoding="utf-8")
    except (OSError, TypeError, UnicodeError) as error:
        raise RuntimeError(f"{name} has no source file to key a cache by") from error
    named = {value.__name__ for value in list(vars(module).values()) if inspect.ismodule(value)}
    # A package's attributes include whichever submodules happen to be loaded.
    named = set() if hasattr(module, "__path__") else named
    return source, (named | set(_IMPORT.findall(source))) & set(sys.modules)
