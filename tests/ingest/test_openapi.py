import json

import msgspec
import pytest

from rotorwatch_services.ingest.payloads import Upload
from tests.ingest.harness import serve_ingest

UPLOAD_FIELDS = msgspec.structs.fields(Upload)


@pytest.fixture(scope="module")
def ingest():
    with serve_ingest() as server:
        yield server


def test_document_describes_every_field_with_its_limits(ingest):
    schema = json.loads(ingest.get("/openapi.json").text)["components"]["schemas"]["Capture"]
    properties = schema["properties"]
    assert set(properties) == {field.name for field in UPLOAD_FIELDS}
    assert schema["required"] == [field.name for field in UPLOAD_FIELDS if field.required]
    assert all(field["description"] and "default" not in field for field in properties.values())
    assert (properties["machine"]["maxLength"], properties["rate"]["minimum"]) == (128, 100)
    assert properties["x"]["minItems"] == 256


def test_page_lists_every_field_and_loads_no_external_resource(ingest):
    page = ingest.get("/docs").text
    assert all(f"<code>{field.name}</code>" in page for field in UPLOAD_FIELDS)
    assert "<td>number or string" in page
    assert "<td>float32, int16" in page
    assert "//" not in page.replace(ingest.url, "")
