"""The pages, tested in Chromium."""

import re
import shutil
import time
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from rotorwatch.records import Tick
from rotorwatch_services.console.runbooks import RUNBOOKS
from rotorwatch_services.partitions import get_partition
from tests.console.harness import SPECIAL_CHARACTER_NAMES, serve_console
from tests.support import skip_or_fail

expect.set_options(timeout=20_000)
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


@pytest.fixture(scope="module")
def browser():
    executable = (
        shutil.which("chromium") or shutil.which("chromium-browser") or skip_or_fail("chromium is not on the PATH")
    )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def page_factory(browser):
    """A function that opens a URL. Script errors, CSP violations and non-loopback requests fail the test."""
    contexts, violations = [], []

    def open_page(url, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", violations.append)
        page.on("console", lambda message: "Content Security" in message.text and violations.append(message.text))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or violations.append(request.url))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert violations == []


def refresh_page(page):
    """Trigger a refresh as a tab switch does, without waiting for the polling interval."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def toggle_form(page, title):
    details = page.locator("details", has=page.locator("summary").get_by_text(title, exact=True))
    details.locator("summary").click()
    return details


def fits_viewport(page):
    page.wait_for_load_state()  # until the style sheet is loaded
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_fleet_page_supports_search_filters_pagination_and_live_updates(console, page_factory):
    for number in range(60):
        console.send_verdicts(f"fan {number:02}")
    page = page_factory(console.url)
    names = page.locator("tbody .name")
    expect(names).to_have_count(50)
    console.open_alarm("fan 59")
    expect(page.locator("tbody tr").first).to_contain_text(re.compile("Critical.*fan 59.*Outer race", re.S))
    page.get_by_role("link", name="Next").click()
    expect(names).to_have_count(12)
    page.wait_for_load_state()  # until the incremental search script is loaded
    page.get_by_label("Search").press_sequentially("fan 07")
    expect(names).to_have_text(["fan 07"])
    expect(page.get_by_label("Search")).to_be_focused()
    page.get_by_label("Search").fill("")
    expect(names).to_have_count(50)
    page.get_by_role("link", name="2 No data").click()
    expect(names).to_have_text(["pump", "spare"])


def test_simulated_fault_is_displayed_acknowledged_and_closed_on_a_phone(page_factory):
    with serve_console(users="ana:secret", learn=12) as console:
        console.send_captures("pump", 5)
        page = page_factory(console.url, http_credentials={"username": "ana", "password": "secret"}, **PHONE)
        page.get_by_role("link", name="pump").tap()
        page.wait_for_load_state()
        expect(page.locator(".progress")).to_contain_text("of the baseline learned")
        console.send_captures("pump", 25)
        console.send_captures("pump", 15, fault="outer_race", size=1.0)
        refresh_page(page)
        expect(page.locator(".alarm h2")).to_have_text("Outer race fault")
        expect(page.locator(".votes")).to_contain_text("Outer race fault")
        expect(page.locator("#trends .plot:visible")).to_have_count(3)
        for title in ("Now", "When the alarm opened"):
            envelope = (
                page.locator("section", has=page.get_by_role("heading", name=title)).locator(".plot:visible").last
            )
            expect(envelope).to_contain_text(re.compile("(BPFO|outer).*(baseline|healthy)", re.I))
        assert fits_viewport(page)
        toggle_form(page, "Acknowledge").get_by_role("button").tap()
        expect(page.locator(".alarm")).to_contain_text("Acknowledged by ana")
        form = toggle_form(page, "Close")
        form.get_by_label("Repaired").tap()
        form.get_by_label("Note").fill("New bearing")
        form.get_by_role("button").tap()
        expect(page.locator("h1")).to_contain_text("Learning")
        expect(page.locator(".alarm")).to_have_count(0)
        expect(page.locator(".timeline li").first).to_contain_text("closed as repaired by ana New bearing")
        page.locator(".timeline a").first.tap()
        expect(page.get_by_role("heading", name="When the alarm opened")).to_be_visible()


def test_unsent_note_is_preserved_across_refresh_failure_and_alarm_closure(console, page_factory):
    alarm_id = console.open_alarm("pump", "unknown", "warning")
    page = page_factory(f"{console.url}/machine?name=pump")
    form = toggle_form(page, "Close")
    note = form.get_by_label("Note")
    form.get_by_label("False alarm").check()
    note.press_sequentially("half a ")
    console.open_alarm("pump", "sensor_fault", "warning", sensor="nde")
    console.open_alarm("pump", "gear", "critical", review=True)
    refresh_page(page)
    expect(page.locator(".alarm h2").first).to_have_text("Gear fault")
    page.keyboard.type("note")
    form = page.locator(f"#close-{alarm_id}")
    note = form.get_by_label("Note")
    expect(note).to_have_value("half a note")
    console.publish_fails = True
    form.get_by_role("button").click()
    expect(form.locator("output")).to_contain_text("Kafka is unavailable")
    console.publish_fails = False
    console.post(f"/v1/alarms/{alarm_id}/close", outcome="repaired")
    refresh_page(page)
    expect(form.locator("output")).to_contain_text("no longer available")
    expect(note).to_have_value("half a note")


def test_evidence_is_updated_only_while_the_alarm_has_no_open_form(console, page_factory):
    console.open_alarm("pump", evidence="up 6 dB")
    page = page_factory(f"{console.url}/machine?name=pump")
    toggle_form(page, "Close")
    console.open_alarm("pump", evidence="up 9 dB")
    refresh_page(page)
    expect(page.locator("#levels")).to_contain_text("60 captures")
    expect(page.locator(".alarm")).to_contain_text("up 6 dB")
    toggle_form(page, "Close")
    refresh_page(page)
    expect(page.locator(".alarm")).to_contain_text("up 9 dB")


def test_pipeline_lag_and_store_outage_show_a_banner(console, page_factory):
    console.open_alarm("pump")
    console.process_records([Tick(time.time() - 600)])
    page = page_factory(console.url)
    expect(page.locator("#stalled")).to_be_visible()
    console.process_records([Tick(time.time() + 600)])
    refresh_page(page)
    expect(page.locator("#stalled")).to_have_count(0)
    console.store.close()
    refresh_page(page)
    expect(page.locator("#offline")).to_contain_text("Not updated")
    expect(page.locator("tbody tr").first).to_contain_text("pump")


def test_machine_in_a_stalled_partition_is_shown_as_behind(console, page_factory):
    console.send_verdicts("fan")
    stalled_partition = get_partition("fan", 64)
    console.send_ticks(
        64, {partition: time.time() + (-600 if partition == stalled_partition else 600) for partition in range(64)}
    )
    page = page_factory(console.url)
    page.locator("#stalled").get_by_role("link").click()
    expect(page.locator("tbody tr")).to_have_text([re.compile("Behind.*fan.*Last evaluated", re.S)])
    page.get_by_role("link", name="fan").click()
    expect(page.locator("h1")).to_have_text("fan Behind")
    expect(page.locator("#stalled")).to_be_visible()
    assert 'id="stalled"' not in console.get("/machine", name="pump").text


def test_pending_command_notice_is_shown_until_the_command_is_applied(console, backlog, page_factory):
    page = page_factory(f"{console.url}/machine?name=pump", timezone_id="Asia/Tokyo")
    form, start = toggle_form(page, "Maintenance"), time.gmtime(time.time() + 3 * 86400)
    form.get_by_label("Start").fill(time.strftime("%Y-%m-%dT09:00", start))
    form.get_by_role("button").click()
    expect(page.locator("#pending")).to_be_visible()
    console.drain_backlog()
    refresh_page(page)
    expect(page.locator("#maintenance-window")).to_contain_text(re.compile("planned.*9:00"))
    expect(page.locator("#pending")).to_have_count(0)
    assert console.get_json("/v1/machine", name="pump")["maintenance"]["start"] == time.strftime(
        "%Y-%m-%dT00:00:00Z", start
    )


def test_forms_work_without_javascript(console, page_factory):
    console.send_verdicts("fan", sensor="x")
    console.send_verdicts("fan", sensor="y")
    page = page_factory(f"{console.url}/machine?name=fan", java_script_enabled=False)
    for sensors in ("x", ""):
        form = toggle_form(page, "Retire")
        form.get_by_label("Sensors").select_option(sensors)
        with page.expect_navigation():
            form.get_by_role("button").click()
    expect(page.locator("h1")).to_have_text("History of fan")
    assert [command.sensors for command in console.published_commands] == [("x",), ("y",)]


def test_special_characters_are_escaped_and_long_names_fit_a_phone(console, page_factory):
    names = ["..", " ".join(SPECIAL_CHARACTER_NAMES), "w" * 128]
    for name in names:
        alarm_id = console.open_alarm(name, name, sensor=name, evidence=name)
        console.post(f"/v1/alarms/{alarm_id}/acknowledge", by=name, note=name)
    page = page_factory(console.url, color_scheme="dark", **PHONE)
    for name in names:
        page.goto(console.url)
        assert fits_viewport(page)
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.locator("h1")).to_have_text(f"{name} Critical")
        expect(page.locator(".note").first).to_have_text(name)
        assert fits_viewport(page)
        assert page.locator("main img").count() == 0


def test_cross_origin_page_cannot_command_read_or_frame_the_console(console, browser):
    alarm_id = console.open_alarm("pump")
    with serve_console() as other_console, browser.new_context(bypass_csp=True) as context:
        page = context.new_page()
        page.goto(f"{other_console.url}/runbooks")
        close_url = f"{console.url}/v1/alarms/{alarm_id}/close"
        page.evaluate(
            """url => fetch(url, {method: "POST", mode: "no-cors", body: '{"outcome": "repaired"}'}).catch(() => 0)""",
            close_url,
        )
        assert (
            page.evaluate("url => fetch(url).then(() => 'read', () => 'blocked')", f"{console.url}/v1/alarms")
            == "blocked"
        )
        page.set_content(f'<iframe src="{console.url}"></iframe>')
        assert "pump" not in page.frames[1].content()
        fields = "".join(
            f'<input name="{name}" value="{value}">' for name, value in {"do": "retire", "machine": "pump"}.items()
        )
        page.set_content(f'<form method="post" action="{console.url}/machine">{fields}<button>Go</button></form>')
        page.get_by_role("button").click()
        expect(page.locator("body")).to_contain_text("cross-origin")
    assert console.published_commands == []


def test_every_condition_and_any_label_has_a_runbook(console):
    conditions = "inner_race outer_race rolling_element gear unbalance misalignment looseness"
    assert set(RUNBOOKS) == {*conditions.split(), "unknown", "overall_level", "sensor_fault", "silence"}
    for condition, runbook in RUNBOOKS.items():
        assert f"<h1>{runbook.title}</h1>" in console.get(f"/runbooks/{condition}").text
    html = console.get(f"/runbooks/{quote('<b>ball/007')}").text
    assert "<h1>&lt;b&gt;ball/007</h1>" in html
    assert 'href="../../static/console.css"' in html
