"""A loopback TCP proxy that misbehaves on request."""

import contextlib
import socket
import threading

from tests.support.servers import HOST, reserve_port


class Proxy:
    """Stands before a `RedisServer`: `with Proxy(server) as proxy: Relay(url=proxy.url)`."""

    def __init__(self, server):
        self._target = (HOST, server.port)
        self._holder = reserve_port()
        self.port = self._holder.getsockname()[1]
        self.url = server.url.replace(f"{HOST}:{server.port}", f"{HOST}:{self.port}")
        self.accepted = 0
        self._lock = threading.Lock()
        self._listener = None
        self._pairs = set()
        self._silent = False
        self._traps = []

    def cut(self):
        """Close every open connection. New ones work."""
        for pair in self._pairs.copy():
            pair.cut()

    def refuse(self):
        """Close every open connection, and refuse new ones until `restore`."""
        if listener := self._listener:
            self._listener = None
            # Closing a socket does not wake a thread in accept(); a connection does.
            socket.create_connection((HOST, self.port)).close()
            self._acceptor.join()
            listener.close()
        self.cut()

    def silence(self, *, new=True):
        """Swallow all bytes: on open connections for good, and on `new` ones until `restore`."""
        with self._lock:
            self._silent = new
            for pair in self._pairs.copy():
                pair.silent = True

    def silence_new(self):
        """Swallow all bytes on new connections until `restore`, and leave the open ones alone."""
        self._silent = True

    @property
    def waiting_traps(self):
        """How many calls of `drop_reply` have not yet met their request."""
        return len(self._traps)

    def restore(self):
        """Serve new connections properly."""
        self._silent = False
        if self._listener is None:
            self._listener = socket.create_server((HOST, self.port), backlog=512)
            self._acceptor = _spawn(self._accept, self._listener)

    def drop_reply(self, matches=lambda request: True, *, cut=True):
        """Deliver the next request whose bytes match, and lose its reply.

        The connection is then cut, or else left silent. Returns an event that is set once the
        reply is lost. `matches` sees up to 64 kB at a time. NOSCRIPT does not count as a reply.
        """
        trap = _Trap(matches, cut)
        with self._lock:
            self._traps.append(trap)
        return trap.sprung

    def _accept(self, listener):
        while True:
            client, _ = listener.accept()
            if self._listener is not listener:
                client.close()
                return
            self.accepted += 1
            try:
                pair = _Pair(client, socket.create_connection(self._target))
            except OSError:
                client.close()
                continue
            with self._lock:
                pair.silent = self._silent
                self._pairs.add(pair)
            _spawn(self._serve, pair)

    def _serve(self, pair):
        replies = _spawn(pair.pump, pair.server, pair.client, self._on_reply)
        pair.pump(pair.client, pair.server, self._on_request)
        replies.join()
        self._pairs.discard(pair)
        pair.client.close()
        pair.server.close()

    def _on_request(self, pair, data):
        with self._lock:
            if not pair.trap and (trap := next((t for t in self._traps if t.matches(data)), None)):
                self._traps.remove(trap)
                pair.trap = trap

    def _on_reply(self, pair, data):
        if pair.trap and not data.startswith(b"-NOSCRIPT"):
            pair.silent = True
            pair.trap.sprung.set()
            if pair.trap.cut:
                pair.cut()

    def __enter__(self):
        self.restore()
        return self

    def __exit__(self, *_):
        self.refuse()
        self._holder.close()


class _Trap:
    def __init__(self, matches, cut):
        self.matches = matches
        self.cut = cut
        self.sprung = threading.Event()


class _Pair:
    def __init__(self, client, server):
        self.client = client
        self.server = server
        self.silent = False
        self.trap = None
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def pump(self, source, sink, inspect):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if not self.silent:
                    inspect(self, data)
                if not self.silent:
                    sink.sendall(data)
        # A silent network does not pass on the server's close either.
        if source is self.client or not self.silent:
            self.cut()

    def cut(self):
        for end in (self.client, self.server):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def _spawn(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
