import json
import os
import re
import signal
import subprocess
from contextlib import suppress
from itertools import islice
from urllib.request import ProxyHandler, build_opener

import pytest

from agent.demo import processes
from agent.demo.machines import FAULTS, LAST_STEP, READINGS_PER_S, simulate
from agent.model.errors import AgentError
from support.broker import is_listening, wait_for
from support.command import COMMAND
from support.rig import Rig


def test_each_fault_is_one_incident_that_opens_and_resolves_in_its_time():
    rig = Rig(readings=400)
    steps = []
    for step, machines in enumerate(islice(simulate(rig.utc_s), LAST_STEP + 500)):
        rig.wait(1 / READINGS_PER_S)
        for device, values in machines.items():
            rig.send(device, **values)
        steps += [step] * (len(rig.incidents()) - len(steps))
        rig.events[:] = rig.incidents()
    assert rig.story() == [(f.device, how) for f in FAULTS for how in ("open", "recovered")]
    for fault, opened, resolved in zip(FAULTS, steps[::2], steps[1::2], strict=True):
        assert fault.start <= opened < fault.end <= resolved < LAST_STEP
    assert re.search(r"power averages \d+ .*, usually", rig.incidents()[-2].summary)
    assert steps[0] < 15 * READINGS_PER_S


@pytest.mark.parametrize(
    ("options", "broker"), [([], "Mosquitto"), (["--embedded-broker"], "amqtt")]
)
def test_the_demo_explains_a_fault_and_cleans_up_after_ctrl_c(tmp_path, options, broker):
    output, scratch = tmp_path / "output", tmp_path / "scratch"
    scratch.mkdir()
    with output.open("wb") as file:
        demo = subprocess.Popen(
            [COMMAND, "demo", *options],
            stdout=file,
            stderr=file,
            env=os.environ | {"TMPDIR": str(scratch)},
            start_new_session=True,
        )
    try:
        wait_for(
            lambda: "INCIDENT" in output.read_text() or demo.poll() is not None,
            output.read_text,
            timeout_s=150,
        )
        said = output.read_text()
        assert re.search(r"INCIDENT +freezer-3: temperature .*usually -19", said), said
        page = re.search(r"http://\S+", said)[0]
        port = int(re.search(rf"{broker} on 127.0.0.1:(\d+)", said)[1])
        with build_opener(ProxyHandler({})).open(f"{page}api/status") as reply:
            status = json.load(reply)
        assert len(status["devices"]) == 4
        assert status["upstream"]["connected"]

        os.killpg(demo.pid, signal.SIGINT)
        assert demo.wait(60) == 0
        assert "Traceback" not in output.read_text()
        assert not is_listening(port)
        assert list(scratch.iterdir()) == []
    finally:
        with suppress(ProcessLookupError):
            os.killpg(demo.pid, signal.SIGKILL)
        demo.wait()


def test_with_no_broker_at_all_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    monkeypatch.setattr(processes, "find_spec", lambda _: None)
    with pytest.raises(AgentError, match="install Mosquitto"), processes.broker(tmp_path, 1, False):
        pass
