from typing import NamedTuple

import pytest

from agent.model.events import utc
from agent.replay.recording import open_recording
from agent.replay.tables.table_file import TableFile
from agent.replay.types import Account, TableOptions


class Read(NamedTuple):
    rows: list[tuple[str, str, dict[str, float]]]
    """Device, UTC time and values."""
    faults: list[tuple[str, ...]]
    states: list[dict[str, bool]]
    account: Account

    @property
    def times(self):
        return [time for _, time, _ in self.rows]

    @property
    def values(self):
        return [values for _, _, values in self.rows]

    @property
    def skipped(self):
        return {reason: tally.count for reason, tally in self.account.skipped.items()}


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Read text or bytes as the table `log.csv`."""
    path = tmp_path_factory.mktemp("table") / "log.csv"

    def read(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_recording(path) as recording:
            table = TableFile(recording, TableOptions(**options), lambda *_: None)
        readings = [reading for _, _, reading in table.readings()]
        rows = [
            (each.device, utc(each.time_s).replace(tzinfo=None).isoformat(" "), each.values)
            for each in readings
        ]
        faults, states = [each.faults for each in readings], [each.states for each in readings]
        return Read(rows, faults, states, table.account)

    return read
