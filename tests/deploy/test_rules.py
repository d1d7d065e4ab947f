from pathlib import Path

import pytest

from tests.deploy.tools import run_program


@pytest.mark.parametrize("test_file", sorted(Path(__file__).parent.glob("rules/*.yml")), ids=lambda path: path.stem)
def test_alerting_rules_pass_their_promtool_tests(test_file):
    assert "SUCCESS" in run_program("promtool", "test", "rules", test_file)
