"""TLS in which one broken connection leaves the others working.

When a write fails, Python's `ssl` leaves the error in OpenSSL's queue for that thread, and raises
it again on the next socket that has nothing to read. A scheduler serves all its connections from
one thread, so a worker that died would cut off the driver too.
"""

import ssl
from contextlib import suppress
from typing import Any

from distributed import Security

_UNUSED_CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class _Socket(ssl.SSLSocket):
    def close(self) -> None:
        """Close, as Dask does at once after any failure, and empty the queue of errors."""
        super().close()
        with suppress(ssl.SSLError):  # `ssl` has no call for that, but does it when this one fails
            _UNUSED_CONTEXT.set_ciphers("no such cipher")


class IsolatingSecurity(Security):
    """Dask's TLS settings, with sockets that leave no error behind."""

    def get_connection_args(self, role: str) -> dict[str, Any]:
        """Give the arguments with which a role connects."""
        return _with_our_sockets(super().get_connection_args(role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        """Give the arguments with which a role listens."""
        return _with_our_sockets(super().get_listen_args(role))


def _with_our_sockets(arguments: dict[str, Any]) -> dict[str, Any]:
    if context := arguments["ssl_context"]:
        context.sslsocket_class = _Socket
    return arguments
