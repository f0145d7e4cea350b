"""One attempt at one request: a POST that is answered with server-sent events."""

import ssl
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import cached_property
from urllib.request import getproxies

import httpx
import trio
from httpx_sse import EventSource

from lanes.models.assembly import Assembly
from lanes.models.faults import Fault, Unreachable, classify
from lanes.models.providers import Endpoint
from lanes.models.retries import RetryPolicy
from lanes.models.route import Letter
from oplog import Reply

ERROR_BYTES_MAX = 64 << 10
DRAIN_S = 0.25
_HEADERS = {"content-type": "application/json", "accept": "text/event-stream", "user-agent": "pi-lanes"}


class Transport:
    """A connection for each running lane: the cost of httpx's pool is quadratic in its connections."""

    def __init__(self, patience: RetryPolicy) -> None:
        self._patience = patience
        self._lines: dict[str, dict[tuple[str, bool], httpx.AsyncClient | httpx.AsyncHTTPTransport]] = {}
        self._addresses: dict[int, tuple[httpx.URL, httpx.Headers]] = {}
        self._timeouts = {
            "timeout": httpx.Timeout(patience.stall_s, connect=patience.connect_s, pool=None).as_dict()
        }
        self._has_proxies = bool(getproxies().keys() & {"http", "https", "all"})

    async def exchange(
        self,
        lane: str,
        endpoint: Endpoint,
        letter: Letter,
        *,
        on_accepted: Callable[[], None],
        on_begun: Callable[[], None],
    ) -> Reply:
        """Raises `Fault`."""
        try:
            with trio.move_on_after(self._patience.attempt_s):
                url, headers = self._address(endpoint)
                request = httpx.Request(
                    "POST", url, content=letter.body, headers=headers, extensions=self._timeouts
                )
                async with aclosing(await self._send(lane, request)) as got:
                    if got.is_success and "text/event-stream" in got.headers.get("content-type", ""):
                        on_accepted()
                        return await _assemble(got, letter.assembly, on_begun)
                    raise await _refusal(got)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise Unreachable("unavailable", f"could not connect: {_reason(error)}") from error
        except httpx.TimeoutException as error:
            raise Fault("unavailable", f"nothing came for {self._patience.stall_s:g} s") from error
        except (httpx.RequestError, ssl.SSLError) as error:
            raise Fault("unavailable", f"the connection broke: {_reason(error)}") from error
        except httpx.InvalidURL as error:
            raise Fault("rejected", f"the URL is not valid: {error}") from error
        raise Fault("unavailable", f"the reply took more than {self._patience.attempt_s:g} s")

    async def release(self, lane: str) -> None:
        for line in self._lines.pop(lane, {}).values():
            # A lane that is being cancelled must still give back its socket.
            with trio.CancelScope(shield=True):
                await line.aclose()

    async def aclose(self) -> None:
        for lane in list(self._lines):
            await self.release(lane)

    def _address(self, endpoint: Endpoint) -> tuple[httpx.URL, httpx.Headers]:
        if id(endpoint) not in self._addresses:
            self._addresses[id(endpoint)] = (
                httpx.URL(endpoint.url.geturl()),
                httpx.Headers(_HEADERS | endpoint.headers),
            )
        return self._addresses[id(endpoint)]

    def _send(self, lane: str, request: httpx.Request) -> Awaitable[httpx.Response]:
        line = self._line(lane, request.url)
        return (
            line.send(request, stream=True)
            if isinstance(line, httpx.AsyncClient)
            else line.handle_async_request(request)
        )

    def _line(self, lane: str, url: httpx.URL) -> httpx.AsyncClient | httpx.AsyncHTTPTransport:
        """A client's cookies, redirects and hooks cost a third of a request. Only a proxy or a password needs one."""
        key = url.scheme, bool(url.userinfo)
        lines = self._lines.setdefault(lane, {})
        if key not in lines:
            kind = httpx.AsyncClient if self._has_proxies or url.userinfo else httpx.AsyncHTTPTransport
            try:
                lines[key] = kind(verify=self._trusted if url.scheme == "https" else self._trusting_nobody)
            except OSError as error:
                raise Fault("rejected", f"SSL_CERT_FILE or SSL_CERT_DIR is unusable: {error}") from error
            except (ImportError, ValueError, httpx.InvalidURL) as error:
                raise Fault("rejected", "HTTP_PROXY, HTTPS_PROXY or ALL_PROXY is unusable") from error
        return lines[key]

    @cached_property
    def _trusted(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()

    @cached_property
    def _trusting_nobody(self) -> ssl.SSLContext:
        """Given no context, httpx loads every root certificate, even for plain HTTP."""
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


async def _assemble(stream: httpx.Response, assembly: Assembly, on_begun: Callable[[], None]) -> Reply:
    async with aclosing(EventSource(stream).aiter_sse()) as events:
        async for event in events:
            if event.event == "error":
                raise classify(event.data)
            had_begun = assembly.begun
            reply = assembly.feed(event.data) if event.data else None
            if assembly.begun and not had_begun:
                on_begun()
            if reply:
                # Only a body read to its end leaves the connection fit for the next turn.
                with trio.move_on_after(DRAIN_S), suppress(httpx.RequestError):
                    async for _ in events:
                        pass
                return reply
    return assembly.close()


async def _refusal(response: httpx.Response) -> Fault:
    content = b""
    # The status says enough where the body breaks off.
    with suppress(httpx.RequestError):
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > ERROR_BYTES_MAX:
                break
    body = content.decode(errors="replace")
    if not response.is_success:
        return classify(body, response.status_code, response.headers)
    if '"error"' in body:
        return classify(body, headers=response.headers)
    return Fault("rejected", f"the answer was {response.headers.get('content-type', 'empty')}, not a stream")


def _reason(error: BaseException) -> str:
    """The system's own words, which httpx and trio each wrap in vaguer ones."""
    if isinstance(error, BaseExceptionGroup):
        return _reason(error.exceptions[0])
    inner = error.__cause__ or error.__context__
    if inner and not isinstance(inner, trio.Cancelled | trio.TooSlowError):
        return _reason(inner)
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
