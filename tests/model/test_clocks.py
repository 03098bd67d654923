"""mypy must refuse a mix-up of two clocks, and nothing else."""

import re
import subprocess
import sys
from pathlib import Path

RIGHT = [
    "gateway.mono_s + 5 < gateway.mono_s",
    "gateway.moved_to(gateway.mono_s - 5)",
    "device.moved_to(device.device_s + (gateway.mono_s - gateway.mono_s))",
    "gateway.utc_s - device.utc_s > 60",
]
WRONG = [
    "gateway.mono_s < device.device_s",
    "gateway.mono_s >= gateway.utc_s",
    "gateway.mono_s - device.device_s > 60",
    "gateway.moved_to(device.device_s + 5)",
    "device.moved_to(min(device.device_s, gateway.mono_s))",
    "GatewayTime(gateway.utc_s, gateway.mono_s)",
]


def test_mypy_sees_a_mix_up_of_clocks(tmp_path):
    lines = ["from agent.model.clocks import *", "gateway: GatewayTime", "device: DeviceTime"]
    lines += RIGHT + WRONG
    (tmp_path / "uses.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", f"--cache-dir={tmp_path}", tmp_path / "uses.py"]
    output = subprocess.run(
        command, capture_output=True, text=True, cwd=Path(__file__).parents[2], check=False
    ).stdout
    refused = {lines[int(n) - 1] for n in re.findall(r"uses.py:(\d+): error", output)}
    assert refused == set(WRONG)
