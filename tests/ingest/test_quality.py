"""Gateways' words for a bad value. The messages are composed, after their makers' documentation."""

import pytest

from support.decoding import decode, fields

BAD = {"Code": 0x808C0000, "Symbol": "BadSensorFailure"}
NEURON = {"node": "modbus", "group": "grp"}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ([{"NodeId": "T", "Value": 0, "StatusCode": BAD}], {"T": "fault"}),
        ([{"NodeId": "T", "StatusCode": BAD}], {"T": "fault"}),
        (
            [{"NodeId": "T", "Value": 4, "Status": {"Symbol": "UncertainLastUsableValue"}}],
            {"T": "fault"},
        ),
        ([{"NodeId": "T", "Value": 4, "StatusCode": {"Code": 0, "Symbol": "Good"}}], {"T": 4}),
        ([{"NodeId": "T", "Value": {"Value": 0, "StatusCode": BAD}}], {"T.Value": "fault"}),
        *(
            ([{"name": "T", "value": 0, key: bad}], {"T": "fault"})
            for key, bad in [
                ("statusCode", "0x80050000"),
                ("quality", "0x80000000"),
                ("quality", "0x18"),
                ("statusCode", {"value": BAD["Code"]}),
                ("quality", "OPC_QUALITY_BAD"),
                ("quality", "NOT_CONNECTED"),
                ("quality", "Comm Failure"),
                ("error", "timeout"),
            ]
        ),
        *(
            ([{"name": "T", "value": 4, key: good}], {"T": 4})
            for key, good in [
                ("statusCode", "0x00000000"),
                ("quality", "0xC0"),
                ("status", "NO_ERROR"),
                ("error", "none"),
                ("error", "No error"),
                ("error", []),
                ("error", False),
            ]
        ),
        ({"T": {"Value": 0, "Status": BAD["Code"]}}, {"T.Value": "fault"}),
        ({"T": {"StatusCode": BAD["Code"], "SourceTimestamp": "x"}}, {"T.Value": "fault"}),
        ({"T": {"Value": 0, "Status": BAD}}, {"T.Value": "fault"}),
        ({"T": {"Value": 0, "StatusCode": BAD["Code"]}}, {"T.Value": "fault"}),
        ({"T": {"Status": BAD, "SourceTimestamp": "x"}}, {"T.Value": "fault"}),
        ({"T": {"Value": 4, "StatusCode": 0}}, {"T.Value": 4}),
        ({"Value": 95, "Status": "failing"}, {"Value": 95}),
        ({"value": 95, "quality": 3}, {"value": 95, "quality": 3}),
        (
            {"tags": [{"name": "a", "value": 4}, {"name": "b", "error": 2014}]},
            {"a": 4, "b": "fault"},
        ),
        ({"tags": [{"name": "b", "error": 2014}]}, {"b": "fault"}),
        ([{"name": "a", "value": 4, "errorCode": 0}], {"a": 4}),
        (
            NEURON | {"values": {"a": 4}, "errors": {"b": 2014}},
            {"values.a": 4, "values.b": "fault"},
        ),
        ({"values": {"a": 4}, "errors": {"crc": 5}}, {"values.a": 4, "errors.crc": 5}),
    ],
)
def test_a_bad_value_is_a_fault_and_its_code_is_no_measurement(message, expected):
    assert fields(decode({"topic": "s/{device}"}, "s/plc", message)) == expected
