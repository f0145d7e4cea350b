"""The transport makes one attempt at a request: a POST that is answered with server-sent events."""

import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from functools import cached_property
from urllib.request import getproxies

import httpx
import trio
from httpx_sse import EventSource

from lanes.models.adapter import PreparedRequest
from lanes.models.errors import ProviderError, Unreachable, classify, endless_reply_error
from lanes.models.limits import EVENT_BYTES_MAX, EVENTS_MAX, STREAM_BYTES_MAX
from lanes.models.providers import Endpoint
from lanes.models.retries import RetryPolicy
from lanes.models.stream_parser import StreamParser
from oplog import Reply

ERROR_BYTES_MAX = 64 << 10
DRAIN_S = 0.25
_HEADERS = {"content-type": "application/json", "accept": "text/event-stream", "user-agent": "pi-lanes"}
_Client = httpx.AsyncClient | httpx.AsyncHTTPTransport


class Transport:
    """Each running lane has its own connection, because the cost of httpx's pool is quadratic in its size."""

    def __init__(self, policy: RetryPolicy) -> None:
        self._policy = policy
        self._clients: dict[str, dict[tuple[str, bool], _Client]] = {}
        self._urls_and_headers: dict[int, tuple[httpx.URL, httpx.Headers]] = {}
        self._timeouts = httpx.Timeout(policy.stall_s, connect=policy.connect_s, pool=None).as_dict()
        self._has_proxies = bool(getproxies().keys() & {"http", "https", "all"})

    async def send(
        self,
        lane: str,
        endpoint: Endpoint,
        prepared: PreparedRequest,
        on_accepted: Callable[[], None],
        on_started: Callable[[], None],
    ) -> Reply:
        """Send the request and return the reply, or raise `ProviderError`."""
        try:
            with trio.move_on_after(self._policy.attempt_s):
                async with aclosing(await self._post(lane, endpoint, prepared.body)) as response:
                    content_type = response.headers.get("content-type", "")
                    if response.is_success and "text/event-stream" in content_type:
                        on_accepted()
                        return await _read_reply(response, prepared.parser, on_started)
                    raise await _read_error(response, self._policy.error_body_s)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise Unreachable("unavailable", f"could not connect: {_root_cause(error)}") from error
        except httpx.TimeoutException as error:
            raise ProviderError("unavailable", f"nothing came for {self._policy.stall_s:g} s") from error
        except (httpx.RequestError, ssl.SSLError) as error:
            raise ProviderError("unavailable", f"the connection broke: {_root_cause(error)}") from error
        except httpx.InvalidURL as error:
            raise ProviderError("rejected", f"the URL is not valid: {error}") from error
        raise endless_reply_error(f"{self._policy.attempt_s:g} s")

    async def release(self, lane: str) -> None:
        for client in self._clients.pop(lane, {}).values():
            # A lane that is being cancelled must still close its socket.
            with trio.CancelScope(shield=True):
                await client.aclose()

    async def aclose(self) -> None:
        for lane in list(self._clients):
            await self.release(lane)

    def _post(self, lane: str, endpoint: Endpoint, body: bytes) -> Awaitable[httpx.Response]:
        if id(endpoint) not in self._urls_and_headers:
            url, headers = httpx.URL(endpoint.url.geturl()), httpx.Headers(_HEADERS | endpoint.headers)
            self._urls_and_headers[id(endpoint)] = url, headers
        url, headers = self._urls_and_headers[id(endpoint)]
        extensions = {"timeout": self._timeouts}
        request = httpx.Request("POST", url, content=body, headers=headers, extensions=extensions)
        client = self._client_for(lane, request.url)
        if isinstance(client, httpx.AsyncClient):
            return client.send(request, stream=True)
        return client.handle_async_request(request)

    def _client_for(self, lane: str, url: httpx.URL) -> _Client:
        """Only a proxy or password needs `AsyncClient`. Its cookies, redirects and hooks are a third of a request's cost."""
        key = url.scheme, bool(url.userinfo)
        clients = self._clients.setdefault(lane, {})
        if key not in clients:
            kind = httpx.AsyncClient if self._has_proxies or url.userinfo else httpx.AsyncHTTPTransport
            try:
                context = self._tls_context if url.scheme == "https" else self._empty_context
                clients[key] = kind(verify=context)
            except OSError as error:
                message = f"SSL_CERT_FILE or SSL_CERT_DIR is unusable: {error}"
                raise ProviderError("rejected", message) from error
            except (ImportError, ValueError, httpx.InvalidURL) as error:
                raise ProviderError("rejected", "HTTP_PROXY, HTTPS_PROXY or ALL_PROXY is unusable") from error
        return clients[key]

    @cached_property
    def _tls_context(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()

    @cached_property
    def _empty_context(self) -> ssl.SSLContext:
        """Plain HTTP gets an empty context, because without one httpx would load every root certificate."""
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class _StreamMeter:
    """httpx-sse holds a line or an event of any length, so the bytes are counted before it gets them."""

    def __init__(self) -> None:
        self._events = self._bytes = self._bytes_at_event = 0

    async def count_bytes(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        async for chunk in chunks:
            self._bytes += len(chunk)
            if self._bytes - self._bytes_at_event > EVENT_BYTES_MAX:
                raise endless_reply_error(f"{EVENT_BYTES_MAX >> 20} MB for one event")
            if self._bytes > STREAM_BYTES_MAX:
                raise endless_reply_error(f"{STREAM_BYTES_MAX >> 20} MB")
            yield chunk

    def count_event(self) -> None:
        self._events, self._bytes_at_event = self._events + 1, self._bytes
        if self._events > EVENTS_MAX:
            raise endless_reply_error(f"{EVENTS_MAX:,} events")


async def _read_reply(stream: httpx.Response, parser: StreamParser, on_started: Callable[[], None]) -> Reply:
    meter, headers = _StreamMeter(), {"content-type": stream.headers["content-type"]}
    metered = httpx.Response(200, headers=headers, content=meter.count_bytes(stream.aiter_bytes()))
    async with aclosing(EventSource(metered).aiter_sse()) as events:
        async for event in events:
            meter.count_event()
            if event.event == "error":
                raise classify(event.data)
            had_started = parser.started
            reply = parser.feed(event.data) if event.data else None
            if parser.started and not had_started:
                on_started()
            if reply:
                # The connection can be reused for the next turn only if the body is read to its end.
                with trio.move_on_after(DRAIN_S), suppress(httpx.RequestError, ProviderError):
                    async for _ in events:
                        pass
                return reply
    return parser.close()


async def _read_error(response: httpx.Response, wait_s: float) -> ProviderError:
    content = b""
    # If the body is cut off, the status code is enough to classify the error.
    with trio.move_on_after(wait_s), suppress(httpx.RequestError):
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > ERROR_BYTES_MAX:
                break
    body = content[:ERROR_BYTES_MAX].decode(errors="replace")
    if not response.is_success:
        return classify(body, response.status_code, response.headers)
    if '"error"' in body:
        return classify(body, headers=response.headers)
    content_type = response.headers.get("content-type", "empty")
    return ProviderError("rejected", f"the answer was {content_type}, not a stream")


def _root_cause(error: BaseException) -> str:
    """Return the operating system's error message, which httpx and trio each wrap in a vaguer one."""
    if isinstance(error, BaseExceptionGroup):
        return _root_cause(error.exceptions[0])
    inner = error.__cause__ or error.__context__
    if inner and not isinstance(inner, trio.Cancelled | trio.TooSlowError):
        return _root_cause(inner)
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
