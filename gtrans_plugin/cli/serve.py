"""Serve model folders through LibreTranslate's API, and on a page."""

import argparse
import gc
import os
import re
import signal
import socket
import sys
from dataclasses import fields
from ipaddress import ip_address
from pathlib import Path

from ..errors import InputError, require
from ..inference.options import Wording
from ..options import between
from ..text.lines import MAX_LINE_BYTES
from .options import count, number_type

KEY_VARIABLE = "GTRANS_API_KEY"
CLOSING_SECONDS = 120  # for the requests in flight, so that a stalled client cannot keep the server up
SWITCH_SECONDS = 0.0001  # a short request takes Python's lock hundreds of times, and would wait 5 ms for each
FILE_OPTIONS = {"glossary": "terms and the translations to use for them", "memory": "a corpus of approved translations"}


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
    add("--api-key", metavar="KEY", help=f"require it with each text and file (default: ${KEY_VARIABLE})")
    add(
        "--max-bytes",
        type=number_type(between(1, MAX_LINE_BYTES)),
        default=100_000,
        metavar="N",
        help="the longest body of a request (default: 100000)",
    )
    add("--max-file-bytes", type=count, default=5_000_000, metavar="N", help="the largest file (default: 5000000)")
    help = "short requests that may wait, and long ones (default: 256)"
    add("--max-queue", type=count, default=256, metavar="N", help=help)
    help = "allow the pages of this site, like https://example.org, or of all with *; it may be given again"
    add("--cors", type=_origin, action="append", metavar="ORIGIN", help=help)
    for name, content in FILE_OPTIONS.items():
        help = f"{content}; with several directions, give it for each as de-en=F"
        add(f"--{name}", action="append", metavar="F", help=help)
    for item in fields(Wording):
        if item.name in ("keep", "columns"):
            add(f"--{item.name}", help=item.metadata["help"], **item.metadata["kind"].parser_options)
    add("--cpu", action="store_true", help="do not use a GPU")


def run(args: argparse.Namespace) -> None:
    needed = ("uvicorn", "fastapi", "language_data", "py3langid")
    uvicorn, *_ = (require(name, "serve", "gtrans serve") for name in needed)
    from ..server.access import Access
    from ..server.app import Limits, make_app
    from ..server.models import Models
    from ..server.receiving import ImpatientProtocol

    api_key = os.environ.get(KEY_VARIABLE) if args.api_key is None else args.api_key
    if api_key == "":
        raise InputError(f"--api-key or ${KEY_VARIABLE} is empty, which would let everyone in")
    if args.columns and not (args.glossary or args.memory):
        raise InputError("--columns has no use without --glossary or --memory")
    with _bind(args.host, args.port) as listener:
        host, port = listener.getsockname()[:2]
        files = {name: getattr(args, name) or [] for name in FILE_OPTIONS}
        models = Models(args.folders, files, cpu=args.cpu, keep=args.keep, columns=args.columns)
        access = Access(args.cors or [], [args.host, socket.gethostname()], ip_address(host).is_loopback)
        config = uvicorn.Config(
            make_app(models, api_key, Limits(args.max_bytes, args.max_file_bytes, args.max_queue), access),
            http=ImpatientProtocol,
            log_level="error",
            access_log=False,  # a query can hold text and the key
            timeout_graceful_shutdown=CLOSING_SECONDS,
        )
        server = uvicorn.Server(config)
        # uvicorn passes the signal on to this handler once it has finished, and the default one would kill.
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        sys.setswitchinterval(SWITCH_SECONDS)
        gc.freeze()  # every request stops while the collector walks what is loaded
        listener.listen(config.backlog)
        print(f"listening on http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)
        server.run([listener])


def _origin(text: str) -> str:
    """As a browser writes it: in lower case, with no final slash and no usual port."""
    if text == "*":
        return text
    if found := re.fullmatch(r"([a-z][a-z\d+.-]*)://([a-z\d_.-]+|\[[a-f\d:]+\])(:\d{1,5})?/?", text.lower()):
        scheme, host, port = found.groups("")
        return f"{scheme}://{host}{'' if (scheme, port) in (('http', ':80'), ('https', ':443')) else port}"
    raise argparse.ArgumentTypeError(f"must be like https://example.org or http://localhost:3000, not {text}")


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
