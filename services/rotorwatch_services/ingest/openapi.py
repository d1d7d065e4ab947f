"""The ingest API as an OpenAPI document, and as a self-contained HTML page rendered from it."""

from functools import cache
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import msgspec
from aiohttp import web

from rotorwatch_services.ingest.admission import MAX_CAPTURES_PER_SENSOR
from rotorwatch_services.ingest.payloads import MAX_BODY_BYTES, MAX_CAPTURES_PER_REQUEST, Upload

_STATUS_DESCRIPTIONS = {
    202: "Every capture is durably stored.",
    400: "Invalid input. The error names the field, and nothing is stored. Do not retry.",
    401: "The token is missing or invalid.",
    413: f"The body exceeds {MAX_BODY_BYTES >> 20} MiB after decompression.",
    429: "Too much data is in flight. Retry after Retry-After.",
    503: "The captures cannot be stored now. Retry after Retry-After; retries are deduplicated.",
}


def _build_responses() -> dict[str, Any]:
    responses: dict[str, Any] = {}
    for status, description in _STATUS_DESCRIPTIONS.items():
        properties = {"accepted": {"type": "integer"}} if status == 202 else {"error": {"type": "string"}}
        content = {"application/json": {"schema": {"type": "object", "properties": properties}}}
        headers = {"Retry-After": {"schema": {"type": "integer"}}} if status in (429, 503) else {}
        responses[str(status)] = {"description": description, "content": content, "headers": headers}
    return responses


@cache
def build_document() -> dict[str, Any]:
    [capture_schema] = msgspec.json.schema_components([Upload[list[float]]])[1].values()
    for field_schema in capture_schema["properties"].values():
        field_schema.pop("default", None)  # every default is a sentinel for an absent field
    capture_ref = {"$ref": "#/components/schemas/Capture"}
    binary_schema = {"type": "string", "format": "binary"}
    post_captures = {
        "summary": "Send captures",
        "description": f"One capture, or a list of up to {MAX_CAPTURES_PER_REQUEST:,} with at most "
        f"{MAX_CAPTURES_PER_SENSOR} per sensor. The body is JSON; or MessagePack with the same fields and the samples "
        "as little-endian bytes; or those bytes alone, as application/octet-stream with the fields in the query. "
        "It may be gzipped.",
        "parameters": [
            {"name": name, "in": "query", "schema": schema, "description": "Only with application/octet-stream."}
            for name, schema in capture_schema["properties"].items()
            if schema.get("type") != "array"
        ],
        "requestBody": {
            "required": True,
            "content": {
                "application/json": {"schema": {"oneOf": [capture_ref, {"type": "array", "items": capture_ref}]}},
                "application/vnd.msgpack": {"schema": binary_schema},
                "application/octet-stream": {"schema": binary_schema},
            },
        },
        "responses": _build_responses(),
    }
    post_vendor = {
        "summary": "Send a vendor's JSON",
        "description": "One message, decoded with the mapping of that name under vendors in the fleet file.",
        "parameters": [{"name": "vendor", "in": "path", "required": True, "schema": {"type": "string"}}],
        "requestBody": {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}},
        "responses": _build_responses(),
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Rotorwatch ingest", "version": version("rotorwatch")},
        "paths": {"/v1/captures": {"post": post_captures}, "/v1/vendors/{vendor}": {"post": post_vendor}},
        "components": {
            "schemas": {"Capture": capture_schema | {"title": "Capture"}},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}, {}],
    }


async def _serve_document(_: web.Request) -> web.Response:
    return web.json_response(build_document())


async def _serve_page(request: web.Request) -> web.Response:
    from jinja2 import Template

    template = Template(files(__package__).joinpath("openapi.html").read_text("utf-8"), autoescape=True)
    page = template.render(api=build_document(), base_url=f"{request.scheme}://{request.host}")
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    return web.Response(text=page, content_type="text/html", headers={"Content-Security-Policy": policy})


def build_routes() -> list[web.RouteDef]:
    return [web.get("/openapi.json", _serve_document), web.get("/docs", _serve_page), web.get("/", _serve_page)]
