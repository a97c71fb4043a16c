"""A lock in S3, which cannot tell that a driver has died.

The holder keeps rewriting an object, and whoever sees it stand still takes it over. No two
machines' clocks are compared. A versioned bucket keeps every rewrite, so they grow rarer as the
run goes on, and the object says by how much.
"""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from obstore.exceptions import AlreadyExistsError, PreconditionError

from distfrag.errors import InputError, RunError
from distfrag.store.bucket import Bucket, guarded

log = logging.getLogger(__name__)

#: At first a driver renews its lease so often, in seconds, and loses it after so long a silence.
RENEW_EVERY, LEASE = 1.0, 10.0
#: For each minute that it has run, it waits a second longer to renew, up to so many.
_MINUTE, _MOST_DELAY = 60, 59


@contextmanager
def lease(url: str, key: str) -> Iterator[None]:
    """Hold a folder's lock object for as long as the block lasts, or raise `BlockingIOError`."""
    lock, over = _Lock(Bucket(url), key), threading.Event()
    lock.take()

    def keep() -> None:
        while not over.wait(RENEW_EVERY + lock.delay):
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


def _lasting(delay: int) -> float:
    """Give the seconds for which a lease holds. One renewal may fail."""
    return LEASE + 2 * delay


class _Held(NamedTuple):
    """The lock object, as read."""

    tag: str | None = None  # None if there is none
    ours: bool = False
    delay: int = 0


class _Lock:
    """One driver's hold on the object, which holds its name, a random value and its delay."""

    def __init__(self, folder: Bucket, key: str) -> None:
        self._folder, self._key, self._name = folder, key, uuid.uuid4().bytes
        self._tag: str | None = None  # of the object, while it is ours
        self._written = 0.0  # by the wall clock, which goes on while a laptop sleeps
        self._renewing, self._began = threading.Lock(), time.monotonic()
        self.delay = 0  # seconds, as the object has them

    def take(self) -> None:
        if self._write("create"):
            return
        seen, _, delay = self._read()
        seconds = _lasting(delay)
        log.info("The run is locked. Watching for up to %g s whether its driver is alive.", seconds)
        deadline = time.monotonic() + seconds
        while (now := self._read().tag) and now == seen and time.monotonic() < deadline:
            time.sleep(RENEW_EVERY / 2)
        self._began = time.monotonic()
        if not self._write({"e_tag": seen} if seen and now else "create"):
            raise BlockingIOError

    def renew(self) -> None:
        with self._renewing:
            if self._tag:
                self._write({"e_tag": self._tag})

    def confirm(self) -> None:
        """Make sure that no other driver can have taken over, as after a pause it may have."""
        if abs(time.time() - self._written) > _lasting(self.delay) / 2:
            self.renew()
        if not self._tag:
            raise RunError(f"The run at {self._folder} has another driver now.")

    def release(self) -> None:
        if self._read().ours:
            self._folder.delete_sync(self._key)

    def _write(self, condition: Any) -> bool:
        delay = min(int((time.monotonic() - self._began) / _MINUTE), _MOST_DELAY)
        began, content = time.time(), self._name + uuid.uuid4().bytes + bytes([delay])
        with self._folder.plain_errors():
            try:
                self._tag = self._folder.store.put(self._key, content, mode=condition)["e_tag"]
            except AlreadyExistsError, PreconditionError, FileNotFoundError:
                tag, ours, _ = self._read()  # a write whose reply was lost fails when retried
                if ours:
                    return self._write({"e_tag": tag})
                self._tag = None
        self._written, self.delay = began, delay
        return bool(self._tag)

    def _read(self) -> _Held:
        with self._folder.plain_errors(), suppress(FileNotFoundError):
            found = self._folder.store.get(self._key)
            tag, content = found.meta["e_tag"], bytes(found.bytes())
            return _Held(tag, content.startswith(self._name), int.from_bytes(content[32:33]))
        return _Held()
