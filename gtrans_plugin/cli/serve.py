"""Serve model folders through LibreTranslate's API."""

import argparse
import os
import signal
import socket
from pathlib import Path

from ..errors import InputError, require
from ..options import between
from ..text.lines import MAX_LINE_BYTES
from .options import count, number_type

KEY_VARIABLE = "GTRANS_API_KEY"
CLOSING_SECONDS = 120  # for the requests in flight, so that a stalled client cannot keep the server up


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="FOLDER", help="a model folder or an ONNX export")
    add("--host", default="127.0.0.1", metavar="H", help="the address to listen on (default: this machine only)")
    add(
        "--port",
        type=number_type(between(0, 65535)),
        default=5000,
        metavar="P",
        help="the port; 0 takes a free one (default: 5000)",
    )
    add("--api-key", metavar="KEY", help=f"require it of each translation (default: ${KEY_VARIABLE})")
    add(
        "--max-bytes",
        type=number_type(between(1, MAX_LINE_BYTES)),
        default=100_000,
        metavar="N",
        help="the longest body of a request (default: 100000)",
    )
    add("--max-queue", type=count, default=256, metavar="N", help="requests that may wait (default: 256)")
    add("--cpu", action="store_true", help="do not use a GPU")


def run(args: argparse.Namespace) -> None:
    uvicorn, *_ = (require(name, "serve", "gtrans serve") for name in ("uvicorn", "fastapi", "language_data"))
    from ..server.app import make_app
    from ..server.models import Models

    api_key = os.environ.get(KEY_VARIABLE) if args.api_key is None else args.api_key
    if api_key == "":
        raise InputError(f"--api-key or ${KEY_VARIABLE} is empty, which would let everyone in")
    with _bind(args.host, args.port) as listener:
        app = make_app(Models(args.folders, cpu=args.cpu), api_key, args.max_bytes, args.max_queue)
        # No access log: a query can hold text and the key.
        config = uvicorn.Config(app, log_level="error", access_log=False, timeout_graceful_shutdown=CLOSING_SECONDS)
        server = uvicorn.Server(config)
        # uvicorn passes the signal on to this handler once it has finished, and the default one would kill.
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        listener.listen(config.backlog)
        host, port = listener.getsockname()[:2]
        print(f"listening on http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)
        server.run([listener])


def _bind(host: str, port: int) -> socket.socket:
    """Before the models load, so that a port in use is found at once."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)  # asyncio switches Nagle's delay off only if this says TCP
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"cannot listen on --host {host} --port {port}: {reason}") from None
    return listener
