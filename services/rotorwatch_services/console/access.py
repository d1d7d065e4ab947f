"""Access control: Basic authentication, the metrics token, and CSRF, DNS rebinding and framing protection."""

from hashlib import sha256
from hmac import compare_digest
from urllib.parse import urlsplit

from aiohttp import encode_basic_auth, web
from aiohttp.typedefs import Handler

from rotorwatch.errors import Fatal
from rotorwatch_services.settings import Settings
from rotorwatch_services.web import is_loopback

USER = web.RequestKey("user", str)
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def _hash_secret(secret: str) -> bytes:
    """Return a fixed-length digest, so that the comparison time does not depend on the secret's length."""
    return sha256(secret.encode(errors="surrogateescape")).digest()


def _parse_users(settings: Settings) -> dict[bytes, str]:
    """Return each user name, keyed by the digest of the Authorization header that authenticates it."""
    users = {}
    for number, entry in enumerate(settings.users.split(",") if settings.users else [], 1):
        name, _, password = entry.strip().partition(":")
        if not name or not password:
            raise Fatal(f"ROTORWATCH_USERS: entry {number} is not name:password. A password cannot contain a comma.")
        if password in (settings.ingest_token, settings.metrics_token):
            raise Fatal(f"ROTORWATCH_USERS: the password of entry {number} is also a token. Give each its own secret.")
        users[_hash_secret(encode_basic_auth(name, password))] = name
    return users


def _authenticate_user(users: dict[bytes, str], credentials: str) -> str | None:
    digest = _hash_secret(f"Basic {credentials.strip()}")
    matches = [name for expected, name in users.items() if compare_digest(expected, digest)]
    return matches[0] if matches else None


def _is_allowed_host(host_header: str, public_hostname: str | None) -> bool:
    try:
        hostname = urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return False
    return is_loopback(hostname) or hostname == public_hostname


def _is_cross_origin(request: web.Request, public_origin: str) -> bool:
    # Browsers send Sec-Fetch-Site only over HTTPS and to loopback. Other clients send neither header.
    if fetch_site := request.headers.get("Sec-Fetch-Site"):
        return fetch_site not in ("same-origin", "none")
    origin = request.headers.get("Origin")
    return origin is not None and origin not in (f"http://{request.host}", f"https://{request.host}", public_origin)


def _reject_request(status: int, reason: str) -> web.Response:
    challenge = {"WWW-Authenticate": 'Basic realm="Rotorwatch", charset="UTF-8"'} if status == 401 else None
    return web.json_response({"error": reason}, status=status, headers=challenge)


def install_access_control(app: web.Application, settings: Settings) -> None:
    """Add the authorization middleware and the security headers. Raises Fatal if `settings` are unsafe."""
    users = _parse_users(settings)
    if not users and not is_loopback(settings.host):
        raise Fatal(
            f"the console requires authentication to listen on {settings.host}. "
            "Set ROTORWATCH_USERS to name:password,name:password."
        )
    if settings.metrics_token and settings.metrics_token == settings.ingest_token:
        raise Fatal("ROTORWATCH_METRICS_TOKEN is the same as ROTORWATCH_INGEST_TOKEN. Give each its own secret.")
    public_url = urlsplit(settings.console_url or "")
    if settings.console_url and not (public_url.scheme in ("http", "https") and public_url.hostname):
        raise Fatal("ROTORWATCH_CONSOLE_URL is not an HTTP URL. Use the form https://rotorwatch.example.com")
    public_origin = f"{public_url.scheme}://{public_url.netloc}"

    @web.middleware
    async def authorize_request(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in ("/healthz", "/readyz"):
            return await handler(request)
        # Without authentication, another site could read the console through DNS rebinding.
        if not users and not _is_allowed_host(request.host, public_url.hostname):
            return _reject_request(
                403,
                f"Host {request.host!r} is not allowed. "
                "Use localhost, or set ROTORWATCH_USERS or ROTORWATCH_CONSOLE_URL.",
            )
        if request.method not in ("GET", "HEAD") and _is_cross_origin(request, public_origin):
            return _reject_request(403, "cross-origin commands are rejected. Use the console's own pages.")
        scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            token = settings.metrics_token if request.path == "/metrics" else None
            if not (token and compare_digest(_hash_secret(credentials), _hash_secret(token))):
                return _reject_request(403, "the only valid bearer token is ROTORWATCH_METRICS_TOKEN, on /metrics")
        elif users:
            user = _authenticate_user(users, credentials) if scheme.lower() == "basic" else None
            if user is None:
                return _reject_request(401, "the user name or password is missing or wrong")
            request[USER] = user
        return await handler(request)

    async def add_security_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_SECURITY_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")

    app.middlewares.insert(0, authorize_request)
    app.on_response_prepare.append(add_security_headers)
