"""The definition of the engine's stored records. Working classes copy to and from these types.

| key | value, as MessagePack |
|---|---|
| `device:NAME` | `StoredDevice`: small, and committed with the device's incidents |
| `models:NAME` | `StoredModels`: large, and saved now and then |
| `outages` | `StoredIncident`s of the broker and of whole sources, by the name they go under |
| `source:KEY` | A table of text that the decoder remembers, such as Sparkplug's aliases |

`baseline.py` is packed inside `StoredModels`, and `notifications.py` has a table of its own.
A change to any of them needs a new FORMAT and a migration, and a test fails without one.
"""

from typing import TypeVar

import msgspec

FORMAT = 2

DEVICE = "device:"
MODELS = "models:"
OUTAGES = "outages"
SOURCE = "source:"

_T = TypeVar("_T")


def copy_as(value: object, kind: type[_T]) -> _T:
    """Copy between a working struct and a stored one whose fields have the same names."""
    return msgspec.convert(value, kind, from_attributes=True)
