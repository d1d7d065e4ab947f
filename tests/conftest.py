import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

from rotorwatch.errors import Fatal
from tests.support import skip_or_fail

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The directory of public recordings."""
    directory = os.environ.get("ROTORWATCH_TEST_DATA")
    if not directory or not Path(directory).is_dir():
        skip_or_fail("ROTORWATCH_TEST_DATA does not name the directory of public recordings")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    """Real Kafka and Redis, as environment variables. Pass them through `tests.stack.add_unique_prefix`."""
    from tests.stack import run_servers

    with ExitStack() as cleanup:
        try:
            yield cleanup.enter_context(run_servers(tmp_path_factory.mktemp("servers")))
        except Fatal as error:
            skip_or_fail(f"no Kafka or Redis: {error}")
