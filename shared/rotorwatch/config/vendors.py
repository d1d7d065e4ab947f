"""How a sensor vendor's JSON maps to captures. Paths name a field, with dots for nesting: `data.x`."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from rotorwatch.errors import BadInput
from rotorwatch.units import get_g_per_unit

FieldPath = Annotated[str, Meta(min_length=1, max_length=200)]
TOPIC_LEVEL = re.compile(r"\$topic\.([1-9]\d*)")
_TOPIC_FILTER = re.compile(r"(?:(?:[^/+#\0]*|\+)/)*(?:[^/+#\0]*|\+|#)")


class Device(Struct, frozen=True, forbid_unknown_fields=True):
    """Where one of the vendor's sensors is mounted."""

    machine: str
    sensor: str | None = None  # by default its address


class Vendor(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]+$")]  # its messages are posted to /v1/vendors/NAME
    topic: str | None = None  # the MQTT topic filter of its messages
    address: FieldPath  # identifies the sensor; `$topic.2` is the second level of the message's topic
    rate: FieldPath | float  # in Hz: a field, or the number itself
    samples: FieldPath | Annotated[dict[Literal["x", "y", "z"], FieldPath], Meta(min_length=1)]
    unit: str | None = None
    sensitivity: str | float | None = None
    time: FieldPath | None = None  # by default a capture is stamped on arrival
    time_unit: Literal["s", "ms"] = "s"  # of a time given as a number
    rpm: FieldPath | None = None
    devices: dict[str, Device] = {}  # by address; any other is a machine of that name

    def __post_init__(self) -> None:
        if self.topic is not None and not (self.topic and _TOPIC_FILTER.fullmatch(self.topic)):
            raise ValueError(f"topic: {self.topic!r} is not an MQTT topic filter, such as acme/+/waveform")
        try:
            get_g_per_unit(self.unit, self.sensitivity)
        except BadInput as error:
            raise ValueError(str(error)) from None
