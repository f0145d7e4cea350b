"""One attempt at one request: a POST that is answered with server-sent events."""

import ssl
from collections.abc import Callable
from contextlib import aclosing, suppress
from functools import cached_property

import httpx
import trio
from httpx_sse import EventSource

from lanes.models.assembly import Assembly
from lanes.models.faults import Fault, Unreachable, classify
from lanes.models.providers import Endpoint
from lanes.models.retries import Patience
from lanes.models.route import Letter
from oplog import Reply

ERROR_BYTES_MAX = 64 << 10
DRAIN_S = 0.25
_HEADERS = {"content-type": "application/json", "accept": "text/event-stream", "user-agent": "pi-lanes"}


class Transport:
    """A client for each running lane: the cost of httpx's pool is quadratic in its connections."""

    def __init__(self, patience: Patience) -> None:
        self._patience = patience
        self._clients: dict[tuple[str, str], httpx.AsyncClient] = {}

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
        client, url = self._client(lane, endpoint.url.scheme), endpoint.url.geturl()
        try:
            with trio.move_on_after(self._patience.attempt_s):
                async with client.stream("POST", url, content=letter.body, headers=endpoint.headers) as got:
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
        for scheme in ("http", "https"):
            if client := self._clients.pop((lane, scheme), None):
                # A lane that is being cancelled must still give back its socket.
                with trio.CancelScope(shield=True):
                    await client.aclose()

    async def aclose(self) -> None:
        for lane, _ in list(self._clients):
            await self.release(lane)

    def _client(self, lane: str, scheme: str) -> httpx.AsyncClient:
        if (lane, scheme) not in self._clients:
            try:
                self._clients[lane, scheme] = httpx.AsyncClient(
                    verify=self._trusted if scheme == "https" else self._trusting_nobody,
                    timeout=httpx.Timeout(self._patience.stall_s, connect=self._patience.connect_s),
                    headers=_HEADERS,
                )
            except OSError as error:
                raise Fault("rejected", f"SSL_CERT_FILE or SSL_CERT_DIR is unusable: {error}") from error
            except (ImportError, ValueError, httpx.InvalidURL) as error:
                raise Fault("rejected", "HTTP_PROXY, HTTPS_PROXY or ALL_PROXY is unusable") from error
        return self._clients[lane, scheme]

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
