"""`sensor_fault` incidents: fields that keep being null, not finite or outside `valid`."""

from msgspec import Struct

from agent.config.detection import Bounds
from agent.core.incidents import sentences
from agent.core.incidents.limits import bounded
from agent.core.incidents.tracker import IncidentTracker, OpenIncident
from agent.model.readings import Stamp
from agent.model.views import Counts

OPENS_AT = 10.0
SLOW_OPENS_AT = 5.0
SLOW_AFTER_S = 300.0
"""A sensor that has been failing for this long needs only SLOW_OPENS_AT."""
GOOD_VALUE = 0.5
"""What a good value takes off the level. A bad one adds 1, so up to a third may be bad."""
GOOD_RUN = 10
"""Good values in a row that end the trouble. An incident needs more if it came and went."""
MAX_GOOD_RUN = 100


class Trouble(Struct):
    since_s: float
    began_s: float
    """`since_s` on the monotonic clock."""
    level: float = 0.0
    good_run: int = 0
    bad: int = 0
    values: int = 0
    """From the first bad one to the latest."""


class Faults:
    """Memory: at most one Trouble for each of the device's fields."""

    def __init__(
        self,
        valid: dict[str, Bounds],
        ledger: IncidentTracker,
        troubles: dict[str, Trouble],
        shift_s: float,
    ) -> None:
        self.troubles = troubles
        self._valid = valid
        self._ledger = ledger
        for trouble in troubles.values():
            trouble.began_s += shift_s

    def sift(
        self, values: dict[str, float], faults: tuple[str, ...], now: Stamp, counts: Counts
    ) -> tuple[dict[str, float], tuple[str, ...]]:
        """The values that may be used, and the fields that have none."""
        bad: dict[str, float | None] = dict.fromkeys(faults)
        for name, bounds in self._valid.items():
            if name in values and not bounds.holds(values[name]):
                bad[name] = values[name]
        if bad:
            counts.faulty_values += len(bad)
            values = {name: value for name, value in values.items() if name not in bad}
        if bad or self.troubles:
            self._follow(values, bad, now)
        return values, tuple(bad)

    def forget(self, name: str, time_s: float) -> None:
        self.troubles.pop(name, None)
        self._ledger.clear("sensor_fault", name, "retired", time_s)

    def _follow(self, good: dict[str, float], bad: dict[str, float | None], now: Stamp) -> None:
        for name in [name for name in self.troubles if name in good]:
            self._improve(name, good, now.utc_s)
        failed = [name for name in bad if self._worsen(name, now)]
        if failed:
            fields = [bounded(name, bad[name], self._valid.get(name)) for name in failed]
            since_s = min(self.troubles[name].since_s for name in failed)
            what = sentences.sensor_fault(fields)
            self._ledger.open(
                OpenIncident("sensor_fault", "warning", what, since_s, fields, failed), now.utc_s
            )

    def _worsen(self, name: str, now: Stamp) -> bool:
        """Whether this bad value is the one that makes it an incident."""
        trouble = self.troubles.setdefault(name, Trouble(now.utc_s, now.mono_s))
        trouble.bad += 1
        trouble.values += trouble.good_run + 1
        trouble.level, trouble.good_run = min(trouble.level + 1, OPENS_AT), 0
        opens_at = SLOW_OPENS_AT if now.mono_s - trouble.began_s >= SLOW_AFTER_S else OPENS_AT
        return trouble.level >= opens_at and not self._ledger.holds("sensor_fault", name)

    def _improve(self, name: str, good: dict[str, float], time_s: float) -> None:
        trouble = self.troubles[name]
        trouble.level -= GOOD_VALUE
        trouble.good_run += 1
        if self._ledger.holds("sensor_fault", name):
            # A loose contact gives runs of good values by chance, the longer the rarer it fails.
            over = trouble.good_run >= min(GOOD_RUN * trouble.values // trouble.bad, MAX_GOOD_RUN)
        else:
            over = trouble.level <= 0 or trouble.good_run >= GOOD_RUN
        if over:
            del self.troubles[name]
            self._ledger.clear("sensor_fault", name, "recovered", time_s, good)
