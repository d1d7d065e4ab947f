"""Runs the examples in docs/sending.md, unchanged except for the ports."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from rotorwatch.config.fleet import load_fleet
from rotorwatch.models.registry import load_model
from tests.ingest.harness import SAMPLES, serve_ingest
from tests.ingest.mosquitto import find_executable, run_mosquitto
from tests.support import find_free_ports, wait_until

MARKDOWN = (Path(__file__).parents[2] / "docs/sending.md").read_text()


def test_curl_mqtt_and_python_examples_send_their_captures(tmp_path):
    find_executable("curl")
    port = find_free_ports()
    with run_mosquitto(tmp_path, port) as log_path, serve_ingest(mqtt=f"mqtt://127.0.0.1:{port}") as ingest:
        wait_until(lambda: "Sending SUBACK" in log_path.read_text())
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", MARKDOWN, re.DOTALL):
            assert len(code.splitlines()) <= 10
            code = re.sub(r"\b(8701|1883)\b", lambda match: str(port if match[0] == "1883" else ingest.port), code)
            subprocess.run(["sh" if language == "sh" else sys.executable, "-c", code], cwd=tmp_path, check=True)
        wait_until(lambda: len(ingest.captures) == 8)
    assert Counter(capture.origin.machine for capture in ingest.captures) == {"fan-1": 3, "fan-2": 3, "pump-3": 2}


def test_vendor_mapping_example_decodes_its_message(tmp_path):
    (tmp_path / "fleet.yaml").write_text(re.search(r"```yaml\n(.*?)```", MARKDOWN, re.DOTALL)[1])
    message = re.search(r'`(\{"device.*)`', MARKDOWN)[1].replace("[...]", str(SAMPLES.tolist()))
    with serve_ingest(load_fleet(tmp_path / "fleet.yaml", load_model)) as ingest:
        assert ingest.post(message, "/v1/vendors/acme").text == '{"accepted": 3}'
    assert (ingest.captures[0].origin.machine, ingest.captures[0].origin.time) == ("pump-3", 1_790_000_000)
