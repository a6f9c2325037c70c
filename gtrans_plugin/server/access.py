"""Keeps the pages of other sites from using the server through their visitors' browsers.

Such a page has two ways in. It can send a form or a request across sites, which the browser tells us in `Origin` or
`Sec-Fetch-Site`. Or it can point its own name at this machine (DNS rebinding), which shows in `Host`.
"""

import ipaddress
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

EVERYONE = "*"
PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".home.arpa")  # nobody can register a name in these
EXTENSIONS = ("chrome-extension://", "moz-extension://", "safari-web-extension://")  # the user has installed them


@dataclass
class Access:
    origins: Collection[str] = ()  # of the sites that are allowed
    names: Collection[str] = ()  # of this machine
    is_local: bool = True  # whether only this machine can connect

    def refusal(self, method: str, headers: Mapping[str, str]) -> str | None:
        """Why a request may not pass, if it may not."""
        if EVERYONE in self.origins:
            return None
        host, origin, site = headers.get("host", ""), headers.get("origin"), headers.get("sec-fetch-site")
        # On a network, programs reach a server under any name. A browser sends an origin with each POST.
        if not self._is_own(host) and (self.is_local or origin or site):
            return f"This server does not answer to the name {host[:80]}; start it with --cors and that address"
        if origin is None:
            is_link = method == "GET" and headers.get("sec-fetch-mode") == "navigate"
            is_allowed = is_link or site in (None, "none", "same-origin")
        else:
            is_ours = site == "same-origin" if site else origin.partition("://")[2] == host
            is_allowed = is_ours or origin in self.origins or origin.startswith(EXTENSIONS)
        return None if is_allowed else "Another site's page may not use this server, unless --cors names that site"

    def _is_own(self, host: str) -> bool:
        """Whether no stranger can have pointed this name at us."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        named = (*map(str.lower, self.names), *(urlsplit(origin).hostname for origin in self.origins))
        return "." not in name or name.endswith(PRIVATE_DOMAINS) or name in named or _is_address(name)


@dataclass
class Guard:
    """The middleware that holds each request to an `Access`."""

    app: ASGIApp
    access: Access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = scope["type"] == "http" and self.access.refusal(scope["method"], Headers(scope=scope))
        await (JSONResponse({"error": refusal}, 403) if refusal else self.app)(scope, receive, send)


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
