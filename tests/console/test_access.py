import pytest

from rotorwatch.errors import Fatal
from tests.console.harness import build_auth_headers, serve_console

SECRETS = {"users": "ana:s3:cret, jörg:pässword", "ingest_token": "for-gateways", "metrics_token": "for-scrapes"}


@pytest.fixture
def secured_console():
    with serve_console(host="0.0.0.0", **SECRETS) as console:  # the harness itself binds to loopback only
        yield console


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"host": "0.0.0.0"}, "ROTORWATCH_USERS"),
        ({"host": "::", "ingest_token": "leaked-secret"}, "ROTORWATCH_USERS"),
        ({"users": "ana:"}, "entry 1"),
        ({"users": "ana:one,leaked-secret"}, "entry 2"),
        ({"users": "ana:leaked-secret", "ingest_token": "leaked-secret"}, "its own secret"),
        ({"metrics_token": "leaked-secret", "ingest_token": "leaked-secret"}, "its own secret"),
        ({"console_url": "plant.example"}, "ROTORWATCH_CONSOLE_URL"),
    ],
)
def test_unsafe_settings_are_rejected_without_disclosing_a_secret(settings, expected_message):
    with pytest.raises(Fatal, match=expected_message) as error_info, serve_console(**settings):
        pass
    assert "leaked-secret" not in str(error_info.value)


def test_all_routes_except_health_probes_require_authentication(secured_console):
    assert secured_console.get("/healthz").status == secured_console.get("/readyz").status == 200
    invalid_headers = [
        {},
        build_auth_headers("ana", "s3"),
        build_auth_headers("jörg", "s3:cret"),
        {"Authorization": "Basic é"},
        build_auth_headers("", "for-gateways"),
    ]
    for path in ("/", "/metrics", "/v1/alarms", "/runbooks/gear", "/static/console.js", "/v1/history.csv"):
        assert [secured_console.get(path, headers).status for headers in invalid_headers] == [401] * len(
            invalid_headers
        )
        assert secured_console.get(path, build_auth_headers("ana", "s3:cret")).status == 200


@pytest.mark.parametrize("prefix", ["basic ", "BASIC ", "Basic   "])
def test_basic_scheme_is_accepted_in_any_case_and_with_extra_spaces(secured_console, prefix):
    header = secured_console.get_auth_headers()["Authorization"].replace("Basic ", prefix)
    assert secured_console.get("/v1/alarms", {"Authorization": header}).status == 200


def test_authenticated_user_overrides_the_by_field(secured_console):
    alarm_id = secured_console.open_alarm("pump")
    assert secured_console.post(f"/v1/alarms/{alarm_id}/acknowledge").status == 401
    secured_console.post(f"/v1/alarms/{alarm_id}/acknowledge", build_auth_headers("jörg", "pässword"), by="ana")
    assert secured_console.get_json("/v1/alarms")[0]["acknowledged_by"] == "jörg"


@pytest.mark.parametrize("users", [SECRETS["users"], None])
def test_only_the_metrics_token_is_accepted_and_only_on_metrics(users):
    ingest_headers, metrics_headers = (
        {"Authorization": f"Bearer {token}"} for token in ("for-gateways", "for-scrapes")
    )
    with serve_console(**SECRETS | {"users": users}) as console:
        alarm_id = console.open_alarm("pump")
        assert [console.get("/metrics", headers).status for headers in (ingest_headers, metrics_headers)] == [403, 200]
        for headers in (ingest_headers, metrics_headers):
            assert console.get("/v1/alarms", headers).status == 403
            assert console.post(f"/v1/alarms/{alarm_id}/close", headers, outcome="false_alarm").status == 403
        assert console.published_commands == []


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://plant:9000", "Host": "plant:8700"}, 403),
        ({"Origin": "http://plant:8700", "Host": "plant:8700"}, 200),
    ],
)
def test_cross_origin_commands_are_rejected_despite_authentication(secured_console, headers, status):
    alarm_id = secured_console.open_alarm("pump")
    assert (
        secured_console.post(f"/v1/alarms/{alarm_id}/acknowledge", secured_console.get_auth_headers() | headers).status
        == status
    )


def test_without_users_only_loopback_and_public_host_headers_are_allowed():
    allowed_hosts = ["localhost:8700", "127.0.0.1", "[::1]:8700", "plant.example"]
    rejected_hosts = ["other.example:8700", "localhost.other.example", "127.0.0.1.other.example", "["]
    with serve_console(console_url="https://plant.example") as console:
        assert [console.get("/v1/alarms", {"Host": host}).status for host in allowed_hosts + rejected_hosts] == [
            200
        ] * 4 + [403] * 4
