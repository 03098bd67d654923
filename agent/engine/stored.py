"""The engine's records in the state file.

| key | value, as MessagePack |
|---|---|
| `device:NAME` | `StoredDevice`: small, and committed together with the device's events |
| `models:NAME` | `StoredModels`: large, and saved now and then |
| `outages` | `StoredOutages`: the open incidents of the broker and of whole sources |
| `source:KEY` | A table of text that the decoder remembers, such as Sparkplug's aliases |

The records hold the engine's working structs as they are. The names of their attributes are
stored, and the names of their classes are not. So a class may be renamed or moved freely, but a
change to its attributes needs a new format and a migration, and a test fails without them.
"""

from msgspec import Struct, field

from agent.engine.aggregates import StandingValue
from agent.engine.alerts import StoredAlerts
from agent.engine.battery import BatteryState
from agent.engine.cadence import Cadence
from agent.engine.counter import Counter
from agent.engine.field import Field
from agent.engine.incidents import OpenIncident, Recoveries
from agent.engine.join import Joiner
from agent.engine.limits import StoredLimit
from agent.engine.liveness import Liveness
from agent.engine.mute import StoredMute
from agent.engine.throttle import PendingDigest
from agent.engine.timing import DeviceClock
from agent.model.clocks import DeviceSeconds, GatewayTime

DEVICE = "device:"
MODELS = "models:"
OUTAGES = "outages"
SOURCE = "source:"

StoredSource = dict[str, str]


class StoredOutages(Struct):
    saved: GatewayTime
    incidents: dict[str, list[OpenIncident]]
    """By the name that they go under. Their device time is the monotonic time of that run."""


class StoredDevice(Struct):
    """All of a device but what its models have learned."""

    saved: GatewayTime
    """At the next start, every monotonic time in the record is moved on by the time since this.
    So the time for which the agent was stopped counts towards no deadline."""
    source: str
    liveness: Liveness
    clock: DeviceClock
    topic: str | None = None
    is_established: bool = False
    fields: dict[str, Field] = {}
    message_gaps: Cadence = field(default_factory=Cadence)
    heard_s: DeviceSeconds | None = None
    joiner: Joiner = field(default_factory=Joiner)
    incidents: list[OpenIncident] = []
    recoveries: Recoveries = []
    limits: list[StoredLimit] = []
    standing: dict[str, StandingValue] = {}
    former_name: str | None = None
    """The name that `rename` took from the device, if that name had limits."""
    refused_fields: set[str] = set()
    """Up to MAX_FIELDS of the fields that have found no room."""
    mute: StoredMute | None = None
    alerts_sent: list[GatewayTime] = []
    digest: PendingDigest | None = None
    checksums: bytes = b""
    """The checksums by which duplicates are recognised, as 32-bit little-endian numbers."""
    battery: BatteryState = field(default_factory=BatteryState)

    @classmethod
    def new(cls, source: str, now: GatewayTime) -> "StoredDevice":
        """The record of a device that has never been heard."""
        return cls(now, source, Liveness.starting(now), DeviceClock.starting(now))


class StoredModels(Struct):
    """What a device's models have learned. `learn` and `rename` give this to another device."""

    alerts: StoredAlerts
    counters: dict[str, Counter]
    baseline: bytes | None
    """A `Baseline` for each field, packed apart and compressed with zlib. It is None in state from
    an earlier format."""
