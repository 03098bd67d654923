"""The reasons why a message gives no reading. They label metrics, so the sets are fixed."""

from typing import Literal

IgnoredReason = Literal[
    "own_output",
    "no_source",
    "excluded_topic",
    "command",
    "availability",
    "housekeeping",
    "duplicate",
    "cached",
    "death",
    "retained",
    "empty",
    "filtered",
    "no_measurement",
]
RejectedReason = Literal[
    "topic_too_long",
    "too_large",
    "too_deep",
    "batch_too_long",
    "too_many_fields",
    "name_too_long",
    "not_json",
    "not_a_number",
    "not_csv",
    "not_senml",
    "not_influx",
    "not_ruuvi",
    "not_sparkplug",
    "unknown_alias",
    "no_values",
    "no_device",
    "not_finite",
]


class BrokenMessage(Exception):
    """Raised anywhere below the decoder, which turns it into `Rejected`.

    `detail` goes to the log and the status, so it never quotes the payload, which may be secret.
    """

    def __init__(self, reason: RejectedReason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail
