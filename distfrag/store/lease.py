"""A lock in S3, which cannot tell that a driver has died.

The holder keeps rewriting an object, and whoever sees it stand still takes it over. No two
machines' clocks are compared.
"""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from obstore.exceptions import AlreadyExistsError, PreconditionError

from distfrag.errors import InputError, RunError
from distfrag.store.bucket import Bucket, guarded

log = logging.getLogger(__name__)

#: A driver renews its lease so often, in seconds, and loses it after so long a silence.
RENEW_EVERY, LEASE = 1.0, 10.0


@contextmanager
def lease(url: str, key: str) -> Iterator[None]:
    """Hold a folder's lock object for as long as the block lasts, or raise `BlockingIOError`."""
    lock, over = _Lock(Bucket(url), key), threading.Event()
    lock.take()

    def keep() -> None:
        while not over.wait(RENEW_EVERY):
            with suppress(InputError, RunError):  # the run itself reports a lasting outage
                lock.renew()

    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        with guarded(url, lock.confirm):
            yield
    finally:
        over.set()
        keeper.join(RENEW_EVERY)
        if not keeper.is_alive():
            with suppress(InputError, RunError):
                lock.release()


class _Lock:
    """One driver's hold on the object, which begins with that driver's name."""

    def __init__(self, folder: Bucket, key: str) -> None:
        self._folder, self._key, self._name = folder, key, uuid.uuid4().bytes
        self._tag: str | None = None  # of the object, while it is ours
        self._written = 0.0  # by the wall clock, which goes on while a laptop sleeps
        self._renewing = threading.Lock()

    def take(self) -> None:
        if self._write("create"):
            return
        log.info("The run is locked. Watching for up to %g s whether its driver is alive.", LEASE)
        (seen, _), deadline = self._read(), time.monotonic() + LEASE
        while (now := self._read()[0]) and now == seen and time.monotonic() < deadline:
            time.sleep(RENEW_EVERY / 2)
        if not self._write({"e_tag": seen} if seen and now else "create"):
            raise BlockingIOError

    def renew(self) -> None:
        with self._renewing:
            if self._tag:
                self._write({"e_tag": self._tag})

    def confirm(self) -> None:
        """Make sure that no other driver can have taken over, as after a pause it may have."""
        if abs(time.time() - self._written) > LEASE / 2:
            self.renew()
        if not self._tag:
            raise RunError(f"The run at {self._folder} has another driver now.")

    def release(self) -> None:
        if self._read()[1]:
            self._folder.delete_sync(self._key)

    def _write(self, condition: Any) -> bool:
        began, content = time.time(), self._name + uuid.uuid4().bytes
        with self._folder.plain_errors():
            try:
                self._tag = self._folder.store.put(self._key, content, mode=condition)["e_tag"]
            except (AlreadyExistsError, PreconditionError, FileNotFoundError):
                tag, ours = self._read()  # a write whose reply was lost fails when it is retried
                if ours:
                    return self._write({"e_tag": tag})
                self._tag = None
        self._written = began
        return bool(self._tag)

    def _read(self) -> tuple[str | None, bool]:
        """Give the object's tag, if it exists, and say whether it is ours."""
        with self._folder.plain_errors(), suppress(FileNotFoundError):
            found = self._folder.store.get(self._key)
            return found.meta["e_tag"], bytes(found.bytes()).startswith(self._name)
        return None, False
