"""The HTTP transport. It responds 202 only after all of a request's captures are stored."""

import asyncio
import hmac
import zlib
from collections.abc import AsyncIterator
from functools import partial

from aiohttp import web
from aiohttp.http import HttpProcessingError

from rotorwatch.errors import BadInput, TryLater
from rotorwatch_services import metrics
from rotorwatch_services.context import ServiceContext
from rotorwatch_services.ingest.admission import Admission
from rotorwatch_services.ingest.payloads import MAX_BODY_BYTES, PayloadDecoder, decode_payload, decode_raw_samples
from rotorwatch_services.ingest.vendors import decode_vendor_payload

MAX_IN_FLIGHT_BYTES = 96 << 20  # the total of all bodies being read or stored
READ_TIMEOUT_SECONDS = 30.0
_DECOMPRESSED_CHUNK_BYTES = 1 << 20
_METRIC_REASONS = {401: "token", 403: "browser", 404: "bad_input", 408: "stalled", 413: "too_large", 429: "busy"}
_RESPONSE_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Retry-After": "1"}, 429: {"Retry-After": "1"}}
_TOO_LARGE_MESSAGE = (
    f"the body exceeds the limit of {MAX_BODY_BYTES >> 20} MiB. Use the binary format, or send smaller requests."
)
_CORRUPT_BODY_MESSAGE = "the body is truncated, or does not match its Content-Encoding"
_ACCEPTED_COUNTER = metrics.ACCEPTED.labels("http")


class _RequestRejected(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


class CaptureHandler:
    def __init__(self, context: ServiceContext, admission: Admission) -> None:
        self._context, self._admission = context, admission
        self._in_flight_bytes = 0

    def build_routes(self) -> list[web.RouteDef]:
        return [web.post("/v1/captures", self._handle_post), web.post("/v1/vendors/{vendor}", self._handle_post)]

    async def _handle_post(self, request: web.Request) -> web.Response:
        try:
            self._authorize_request(request)
            capture_count = await self._store_captures(request, self._select_decoder(request))
        except _RequestRejected as rejection:
            metrics.REJECTED.labels("http", _METRIC_REASONS[rejection.status]).inc()
            return web.json_response(
                {"error": rejection.message}, status=rejection.status, headers=_RESPONSE_HEADERS.get(rejection.status)
            )
        except (BadInput, TryLater) as error:
            metrics.REJECTED.labels("http", "bad_input" if isinstance(error, BadInput) else "unavailable").inc()
            raise
        _ACCEPTED_COUNTER.inc(capture_count)
        return web.Response(body=b'{"accepted": %d}' % capture_count, status=202, content_type="application/json")

    def _authorize_request(self, request: web.Request) -> None:
        if expected_token := self._context.settings.ingest_token:
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            is_valid = hmac.compare_digest(token.strip().encode(errors="replace"), expected_token.strip().encode())
            if not is_valid or scheme.lower() != "bearer":
                raise _RequestRejected(401, "missing or invalid token. Send it as `Authorization: Bearer TOKEN`")
        elif "Origin" in request.headers:
            # Without a token, any page open in a browser on this host could write to the baselines.
            raise _RequestRejected(
                403, "a request with an Origin header requires a token. Set ROTORWATCH_INGEST_TOKEN."
            )

    def _select_decoder(self, request: web.Request) -> PayloadDecoder:
        if vendor_name := request.match_info.get("vendor"):
            for vendor in self._context.get_fleet().vendors:
                if vendor.name == vendor_name:
                    return partial(decode_vendor_payload, vendor)
            raise _RequestRejected(404, f"the fleet file has no vendor named {vendor_name[:80]!r}")
        if request.query_string and request.content_type == "application/octet-stream":
            return partial(decode_raw_samples, request.query)
        if request.query_string:
            raise BadInput("query parameters require a body of raw samples, with Content-Type application/octet-stream")
        return decode_payload

    async def _store_captures(self, request: web.Request, decode: PayloadDecoder) -> int:
        """Read, admit and publish the body of `request`. Return the number of captures."""
        if (request.content_length or 0) > MAX_BODY_BYTES:
            raise _RequestRejected(413, _TOO_LARGE_MESSAGE)
        chunks: list[bytes] = []
        body_bytes = 0
        try:
            # Only received, decompressed bytes count, so a false Content-Length or a slow client reserves no capacity.
            async for chunk in _iter_decompressed_chunks(request):
                chunks.append(chunk)
                body_bytes += len(chunk)
                self._in_flight_bytes += len(chunk)
                if body_bytes > MAX_BODY_BYTES:
                    raise _RequestRejected(413, _TOO_LARGE_MESSAGE)
                if self._in_flight_bytes > MAX_IN_FLIGHT_BYTES:
                    raise _RequestRejected(429, f"more than {MAX_IN_FLIGHT_BYTES >> 20} MiB is in flight. Retry later.")
            body = b"".join(chunks)
            chunks.clear()
            captures = await self._admission.admit_payload(decode, body)
            del body
            await self._context.publish(captures)
        finally:
            self._in_flight_bytes -= body_bytes
            chunks.clear()
        return len(captures)


async def _iter_decompressed_chunks(request: web.Request) -> AsyncIterator[bytes]:
    """Decompress here, because aiohttp would continue to decompress the body of a rejected request."""
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise BadInput(f"Content-Encoding: {encoding[:40]!r} is not supported. Use gzip, or no compression.")
    decompressor = None if encoding == "identity" else zlib.decompressobj(zlib.MAX_WBITS | 32)  # gzip or zlib header
    while chunk := await _read_chunk(request):
        if decompressor is None:
            yield chunk
            continue
        try:
            while decompressed := decompressor.decompress(chunk, _DECOMPRESSED_CHUNK_BYTES):
                yield decompressed
                chunk = decompressor.unconsumed_tail
                await asyncio.sleep(0)
        except zlib.error:
            raise BadInput(_CORRUPT_BODY_MESSAGE) from None
        if decompressor.unused_data:
            raise BadInput(_CORRUPT_BODY_MESSAGE)
    if decompressor and not decompressor.eof:
        raise BadInput(_CORRUPT_BODY_MESSAGE)


async def _read_chunk(request: web.Request) -> bytes:
    try:
        if (chunk := request.content.read_nowait()) or request.content.at_eof():
            return chunk
        async with asyncio.timeout(READ_TIMEOUT_SECONDS):
            return await request.content.readany()
    except TimeoutError, ConnectionError:
        raise _RequestRejected(408, f"the body stalled for {READ_TIMEOUT_SECONDS:g} s. Retry the request.") from None
    except web.RequestPayloadError, HttpProcessingError:
        raise BadInput(_CORRUPT_BODY_MESSAGE) from None
