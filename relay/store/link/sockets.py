"""Opening a socket to one server by a deadline, with redis-py's TCP, TLS and Unix set-up."""

from __future__ import annotations

# redis-py needs this module, and it cannot be first imported inside an atexit handler.
import concurrent.futures.thread  # noqa: F401
import os
import threading
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, Any

from relay.store.link.address import TLS_FILES, Address, Node
from relay.store.link.faults import Setback, misconfigured

if TYPE_CHECKING:
    from redis.connection import AbstractConnection


def load_client() -> None:
    """Import redis-py. That is slow the first time, so callers do it before they set deadlines."""
    import redis  # noqa: F401


def open_socket(address: Address, node: Node, deadline: float) -> AbstractConnection:
    """Return a connected redis-py connection on which nothing has been said."""
    import redis

    options: dict[str, Any] = {
        "protocol": 2,
        "driver_info": None,
        "redis_connect_func": lambda _: None,
        "socket_connect_timeout": max(deadline - monotonic(), 0.001),
    }
    kind: type[AbstractConnection]
    if node.port is None:
        kind = redis.UnixDomainSocketConnection  # type: ignore[type-abstract]
        options.update(path=node.host)
    else:
        kind = redis.SSLConnection if address.tls else redis.Connection
        options.update(address.tls_options, host=node.host, port=node.port, socket_keepalive=True)
    for name in TLS_FILES:
        if name in options and not os.access(options[name], os.R_OK):
            raise misconfigured(address, f"has an {name} that cannot be read. Correct the path")
    if address.tls:
        # With no password, OpenSSL would ask the terminal for that of an encrypted key.
        options.setdefault("ssl_password", "")

    connection = kind(**options)
    try:
        if node.port is None:
            connection.connect()  # type: ignore[no-untyped-call]
        else:
            _finish_by(deadline, connection.connect)
    except (redis.RedisError, OSError, UnicodeError) as error:
        cause = error.__cause__ or error
        refuse_tls_fault(address, cause)
        silent = isinstance(cause, (TimeoutError, redis.TimeoutError))
        hint = "; if its port has no TLS, use redis://" if silent and address.tls else ""
        raise Setback(f"cannot connect to {node} ({cause}){hint}") from None
    return connection


def refuse_tls_fault(address: Address, error: BaseException | None) -> None:
    """Raise if `error` is a TLS fault that no second try would mend."""
    import ssl

    if isinstance(error, ssl.SSLCertVerificationError):
        fix = (
            "Use the host name that is on the certificate, "
            "and name a private authority with ?ssl_ca_certs=/path/to/ca.pem"
        )
        fault = f"has a TLS certificate that is not trusted ({error.verify_message})"
        raise misconfigured(address, f"{fault}. {fix}") from None
    # The subclasses of SSLError stand for a connection that was cut.
    if type(error) is ssl.SSLError:
        fix = (
            "Check that its port speaks TLS, and that ssl_certfile and ssl_keyfile "
            "name a client certificate that it accepts"
        )
        raise misconfigured(address, f"failed the TLS handshake ({error}). {fix}") from None


def _finish_by(deadline: float, connect: Callable[[], None]) -> None:
    """Run `connect` in a thread, since a DNS lookup takes no timeout."""
    errors: list[Exception] = []
    finished = threading.Event()

    def run() -> None:
        try:
            connect()
        except Exception as error:
            errors.append(error)
        finished.set()

    try:
        threading.Thread(target=run, name="relay-connect", daemon=True).start()
    except RuntimeError:  # Python 3.12 starts no threads in atexit handlers.
        run()
    if not finished.wait(deadline - monotonic()):
        raise TimeoutError("timed out")
    if errors:
        raise errors.pop()
