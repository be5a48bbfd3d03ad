"""The web server. It accepts only GET requests with its token, allowed host name and origin."""

import asyncio
import errno
import io
import ipaddress
import os
import re
import secrets
import socket
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from bokeh.settings import settings as bokeh_settings
from pydantic_core import from_json, to_json
from tornado.httpserver import HTTPServer
from tornado.web import Application, RequestHandler, StaticFileHandler, addslash

from hetdb.display.browser.figures import build_bokeh_document
from hetdb.display.browser.selection import Selection
from hetdb.display.browser.state import PageState
from hetdb.display.browser.views import MAX_WORKBOOK_ROWS, TEMPLATES, build_response
from hetdb.display.browser.watcher import SnapshotWatcher
from hetdb.errors import InputError, UnavailableError
from hetdb.progress import log
from hetdb.publishing.export import write_rows

DEFAULT_PORT = 8642
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_RESPONSE_HEADERS = {
    # Bokeh styles its own elements, and compiles its figures' callbacks.
    "Content-Security-Policy": (
        "default-src 'self'; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline';"
        " img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_DOWNLOAD_CONTENT_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


class Browser:
    """The Heterogeneity Browser, served at `url` by a background thread until it is closed."""

    def __init__(
        self, watcher: SnapshotWatcher, host: str, port: int | None, allow_hosts: Iterable[str] = ()
    ) -> None:
        token = _get_token()
        listener = _create_listener(host, port)
        address, self.port = listener.getsockname()[:2]
        bound_address = ipaddress.ip_address(address)
        host_name = socket.gethostname() if bound_address.is_unspecified else host
        origin = f"http://{f'[{host_name}]' if ':' in host_name else host_name}:{self.port}"
        # In the path, the token is part of every relative URL, and a query string can be appended.
        # A cookie would also be sent to other users' servers on this host.
        self.url = f"{origin}/{token}/"
        if not bound_address.is_loopback:
            log.warning(f"{origin} is not encrypted: the network can see its token and the results")
        allowed_hosts = {
            allowed.casefold().strip("[]")
            for allowed in (*_LOOPBACK_NAMES, host_name, *allow_hosts)
        }
        self._stop_signal: Future[None] = Future()
        application = _create_application(watcher, allowed_hosts, token)
        coroutine = self._serve_requests(application, listener)
        self._thread = threading.Thread(target=asyncio.run, args=(coroutine,), daemon=True)
        self._thread.start()

    def __repr__(self) -> str:
        return f"<Heterogeneity Browser at {self.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def wait_until_closed(self) -> None:
        """Block until the browser is closed, or the program is interrupted."""
        while (
            self._thread.is_alive()
        ):  # On Windows, Ctrl-C cannot interrupt a join with no timeout.
            self._thread.join(0.5)

    def close(self) -> None:
        """Stop serving and free the port."""
        if not self._stop_signal.done():
            self._stop_signal.set_result(None)
        self._thread.join()

    async def _serve_requests(self, application: Application, listener: socket.socket) -> None:
        server = HTTPServer(application, max_body_size=1024)
        listener.setblocking(False)
        server.add_socket(listener)
        await asyncio.wrap_future(self._stop_signal)
        server.stop()
        await server.close_all_connections()


def _get_token() -> str:
    token = os.environ.get("HETDB_BROWSER_TOKEN") or secrets.token_hex(24)
    if not re.fullmatch(r"[A-Za-z0-9_-]{16,}", token):
        raise InputError("HETDB_BROWSER_TOKEN must be 16 or more letters, digits, - or _.")
    return token


def _create_listener(host: str, port: int | None) -> socket.socket:
    if not host.strip():  # A socket would bind an empty host to every interface.
        raise InputError("--host is empty. Name an address, or leave it out for 127.0.0.1.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, DEFAULT_PORT if port is None else port), family=family)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise InputError(f"cannot listen on {host} (--host, --port): {error}") from error
        if port is None:
            return _create_listener(host, 0)
        raise UnavailableError(
            f"port {port} is in use. Name another with --port, or leave it out for a free one."
        ) from error


def _create_application(watcher: SnapshotWatcher, host_names: set[str], token: str) -> Application:
    build_bokeh_document()
    bokeh_directory = Path(bokeh_settings.bokehjs_path()) / "js"
    routes: list[Any] = [
        ("/?", _PageHandler),
        ("/figures", _FiguresHandler),
        ("/views", _ViewsHandler),
        ("/version", _VersionHandler),
        (r"/selection\.(csv|xlsx)", _DownloadHandler),
        (r"/(bokeh\.min\.js)", _StaticHandler, {"path": bokeh_directory}),
        (r"/(browser\.(?:js|css))", _StaticHandler, {"path": Path(__file__).parent / "static"}),
    ]
    # The handlers compare the token, because a regular expression takes variable time.
    routes = [(f"/[^/]+{pattern}", *handler) for pattern, *handler in routes]
    return Application(
        routes,
        default_handler_class=_UnknownPathHandler,
        watcher=watcher,
        host_names=host_names,
        token=token,
        log_function=lambda _: None,
    )


class _SameOriginHandler(RequestHandler):
    def set_default_headers(self) -> None:
        for name, value in _RESPONSE_HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        """Reject an unknown host name (DNS rebinding), a wrong token and a foreign origin."""
        request = self.request
        token, _, route = request.path.removeprefix("/").partition("/")
        origin = request.headers.get("Origin")
        is_cross_origin = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        if request.host_name.strip("[]") not in self.settings["host_names"]:
            self.reject_request(
                403, "hetdb browse does not answer to this host name. See --allow-host."
            )
        elif not secrets.compare_digest(token.encode(), self.settings["token"].encode()):
            self.reject_request(
                403, "This address lacks the current token. Use the one that hetdb browse printed."
            )
        elif (origin is not None and urlsplit(origin).netloc != request.host) or (
            # A shared link opens the page from another site, and the page contains no results.
            is_cross_origin and route
        ):
            self.reject_request(403, "hetdb browse answers only its own page.")

    def reject_request(self, status: int, reason: str) -> None:
        self.set_status(status)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.finish(reason)

    @property
    def watcher(self) -> SnapshotWatcher:
        return self.settings["watcher"]


class _UnknownPathHandler(_SameOriginHandler):
    def get(self) -> None:
        self.reject_request(404, "There is no such page.")


class _StaticHandler(_SameOriginHandler, StaticFileHandler):
    pass


class _PageHandler(_SameOriginHandler):
    @addslash
    def get(self) -> None:
        self.finish(TEMPLATES.get_template("page.html").render(file_name=self.watcher.path.name))


class _FiguresHandler(_SameOriginHandler):
    def get(self) -> None:
        self.finish(build_bokeh_document())


class _ThreadedHandler(_SameOriginHandler):
    """Computes the response in a thread, so that a long download blocks no other request."""

    content_type = "application/json"

    async def get(self, *path_args: str) -> None:
        try:
            body = await asyncio.to_thread(self.compute_body, *path_args)
        except InputError as error:
            self.reject_request(400, str(error))
        else:
            self.set_header("Content-Type", self.content_type)
            self.finish(body)

    def compute_body(self, *path_args: str) -> bytes:
        raise NotImplementedError

    def compute_etag(self) -> None:
        return None


class _ViewsHandler(_ThreadedHandler):
    def compute_body(self, *path_args: str) -> bytes:
        state = PageState(self.get_argument("query", ""))
        state = state.apply_change(self.get_argument("change", ""))
        result = self.watcher.get_result(state.readout)
        body = to_json(build_response(result, state, str(self.watcher.path)))
        if b"NaN" in body or b"Infinity" in body:
            # Raises for a non-finite number, which is a bug in a view, but not for a name.
            from_json(body, allow_inf_nan=False)
        return body


class _VersionHandler(_ThreadedHandler):
    def compute_body(self, *path_args: str) -> bytes:
        return to_json(self.watcher.get_result(PageState(self.request.query).readout).version)


class _DownloadHandler(_ThreadedHandler):
    def compute_body(self, *path_args: str) -> bytes:
        [file_format], state = path_args, PageState(self.request.query)
        result = self.watcher.get_result(state.readout)
        # Unlike the page, a download cannot warn that its results may be out of date.
        if result.snapshot is None or result.error_message:
            raise InputError(result.error_message)
        selection = Selection(result.snapshot, state)
        if file_format == "xlsx" and len(selection.ids) > MAX_WORKBOOK_ROWS:
            raise InputError(f"select at most {MAX_WORKBOOK_ROWS:,} rows, or download CSV.")
        buffer = io.BytesIO()
        # Excel reads a CSV file as UTF-8 only if it starts with a byte order mark.
        buffer.write(b"\xef\xbb\xbf" if file_format == "csv" else b"")
        write_rows(selection.query_selected_rows(), file_format, buffer)
        self.content_type = _DOWNLOAD_CONTENT_TYPES[file_format]
        self.set_header("Content-Disposition", f'attachment; filename="selection.{file_format}"')
        return buffer.getvalue()
