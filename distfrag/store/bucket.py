"""Runs in S3, through obstore. Each process takes its credentials from its own environment."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, Self

from obstore.exceptions import BaseError
from obstore.store import S3Store
from zarr.core.buffer import Buffer, cpu
from zarr.storage import ObjectStore

from distfrag.errors import InputError, RunError

#: Anything smaller goes in one request, which leaves no parts behind if it is interrupted.
_MULTIPART_BYTES = 2**26
#: A server that is silent for so long has gone. But obstore counts an upload as silence, so one of
#: more than so many bytes has only the limit on a whole request.
_SILENCE, _SMALL_BYTES = "2min", 2**18
#: S3's codes for what is wrong with the user's own settings.
_REFUSALS = re.compile("NoSuchBucket|AccessDenied|InvalidAccessKeyId|Signature|Token|40[13]")

_guards: dict[str, Callable[[], None]] = {}


def _in_plain_words(method: Callable[..., Awaitable[Any]]) -> Any:
    async def call(self: Bucket, *arguments: Any, **options: Any) -> Any:
        with self.plain_errors():
            return await method(self, *arguments, **options)

    return call


class Bucket(ObjectStore[S3Store]):
    """A folder in S3 as a zarr store. It travels to workers as its URL alone."""

    def __init__(self, url: str, read_only: bool = False) -> None:
        self.url = url
        self._settings = frozenset(
            item for item in os.environ.items() if item[0].startswith("AWS_")
        )
        with self.plain_errors():
            super().__init__(_connection(url, self._settings, _SILENCE), read_only=read_only)

    def __reduce__(self) -> tuple[Any, ...]:
        return Bucket, (self.url, self.read_only)

    def __str__(self) -> str:
        return self.url

    def with_read_only(self, read_only: bool = False) -> Self:
        """Give the same folder, for reading alone or not."""
        return type(self)(self.url, read_only)

    @contextmanager
    def plain_errors(self) -> Iterator[None]:
        """Keep only the code of a server's complaint, whose text can quote keys and tokens."""
        try:
            yield
        except (BaseError, OSError) as error:
            found = re.search(r"<Code>(\w+)</Code>", str(error)) or re.search(
                r"status code: (\d{3}[A-Za-z ]*)", str(error)
            )
            code = found[1].strip() if found else "no answer"
            raise (InputError if _REFUSALS.search(code) else RunError)(
                f"S3 fails at {self.url} ({code}). Check the bucket's name, and AWS_ACCESS_KEY_ID, "
                "AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL in the environment."
            ) from None

    def get_sync(self, key: str) -> Buffer | None:
        """Fetch a value on the caller's thread."""
        with self.plain_errors(), suppress(FileNotFoundError):
            return cpu.Buffer.from_bytes(memoryview(self.store.get(key).bytes()))
        return None

    def set_sync(self, key: str, value: Buffer) -> None:
        """Store a value on the caller's thread."""
        self._check_writable()
        with self.plain_errors():
            small = len(value) <= _SMALL_BYTES
            store = self.store if small else _connection(self.url, self._settings, None)
            store.put(key, value.as_buffer_like(), use_multipart=len(value) > _MULTIPART_BYTES)

    async def set(self, key: str, value: Buffer) -> None:
        """Store a value for zarr's event loop."""
        await asyncio.to_thread(self.set_sync, key, value)

    def delete_sync(self, key: str) -> None:
        """Delete a value on the caller's thread."""
        self._check_writable()
        with self.plain_errors(), suppress(FileNotFoundError):
            self.store.delete(key)

    def _check_writable(self) -> None:
        super()._check_writable()
        for url, check in list(_guards.items()):
            if f"{self.url}/".startswith(f"{url}/"):
                check()

    get = _in_plain_words(ObjectStore.get)
    exists = _in_plain_words(ObjectStore.exists)
    set_if_not_exists = _in_plain_words(ObjectStore.set_if_not_exists)
    delete = _in_plain_words(ObjectStore.delete)
    delete_dir = _in_plain_words(ObjectStore.delete_dir)

    def list_prefix(self, prefix: str) -> AsyncGenerator[str]:
        """List the keys under a folder."""
        return self._listing(super().list_prefix, prefix)

    def list_dir(self, prefix: str) -> AsyncGenerator[str]:
        """List the names in a folder."""
        return self._listing(super().list_dir, prefix)

    async def _listing(self, keys: Callable[[str], Any], prefix: str) -> AsyncGenerator[str]:
        with self.plain_errors():
            async for key in keys(prefix):  # only here, in zarr's event loop, can it begin
                yield key


@contextmanager
def guarded(url: str, check: Callable[[], None]) -> Iterator[None]:
    """Have this process make a call before each write or deletion under a URL."""
    _guards[url] = check
    try:
        yield
    finally:
        _guards.pop(url, None)


@lru_cache(maxsize=16)
def _connection(url: str, settings: frozenset[tuple[str, str]], silence: str | None) -> S3Store:
    for name, value in settings:  # obstore would panic
        if re.search("KEY|TOKEN$|REGION|ENDPOINT", name) and re.search(r"[^!-~]", value):
            raise InputError(f"{name} holds a space, a line break or a letter that is not ASCII.")
        if re.search("_ENDPOINT(_URL)?$", name) and not re.match("https?://.", value):
            raise InputError(f"{name} must begin with http:// or https://.")
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    # Plain HTTP is used only if the user's endpoint asks for it. A model may take minutes to move.
    options: Any = {"allow_http": True, "timeout": "1h"}
    if silence:
        options["read_timeout"] = silence
    return S3Store(bucket, prefix=prefix or None, client_options=options)
