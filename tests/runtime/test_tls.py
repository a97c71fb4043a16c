import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from distfrag.runtime.executors.tls import IsolatingSecurity


def connection(security):
    """Give the scheduler's end and the client's."""
    listening = security.get_listen_args("scheduler")["ssl_context"]
    connecting = security.get_connection_args("client")["ssl_context"]
    one, other = socket.socketpair()
    with ThreadPoolExecutor(1) as pool:
        accepted = pool.submit(listening.wrap_socket, one, server_side=True)
        client = connecting.wrap_socket(other)
        scheduler = accepted.result()
    scheduler.send(b"!")
    client.recv(1)  # which also takes in the end of the handshake
    return scheduler, client


@pytest.mark.parametrize("side", [0, 1], ids=["scheduler", "client"])
def test_a_broken_connection_leaves_the_others_working(side):
    security = IsolatingSecurity.temporary()
    broken, healthy = connection(security), connection(security)
    broken[1 - side].close()
    with broken[side], pytest.raises((BrokenPipeError, ssl.SSLEOFError)):
        broken[side].send(b"lost")

    with healthy[side] as near, healthy[1 - side] as far:
        near.setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            near.recv(5)
        far.send(b"hello")
        assert near.recv(5) == b"hello"
