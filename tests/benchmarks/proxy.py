"""A loopback proxy that delays each direction, as the network to a hosted Redis does."""

import socket
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread
from time import monotonic, sleep

DELAY = 0.001


def forward(source, target):
    """Reading goes on during the wait, so chunks in flight overlap as they do on a wire."""
    in_flight = SimpleQueue()

    def read():
        with suppress(OSError):
            while chunk := source.recv(1 << 18):
                in_flight.put((monotonic() + DELAY, chunk))
        in_flight.put(None)

    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    Thread(target=read, daemon=True).start()
    with suppress(OSError):
        for due, chunk in iter(in_flight.get, None):
            sleep(max(0, due - monotonic()))
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)


@contextmanager
def delaying_proxy(port):
    """Yields the port that leads to `port`."""

    class Handler(BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                Thread(target=forward, args=(self.request, upstream), daemon=True).start()
                forward(upstream, self.request)

    class Server(ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
