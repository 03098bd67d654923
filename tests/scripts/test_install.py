"""The real installer, pip and wheel, in a folder. What needs root or systemd is a stand-in."""

import gzip
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pip
import pytest

from agent import VERSION
from agent.site_file import load_site

CHECKOUT = Path(__file__).parents[2]
FORMAT_1 = CHECKOUT / "tests/upgrade/format_1/state.db.gz"
SITE = "site: north\nsources:\n  - preset: zigbee2mqtt\n"
SYSTEMCTL = """
echo "$*" >>"$STARE_AGENT_TOP/calls"
failure=$STARE_AGENT_TOP/fail-once-$2
if [[ $1 == *restart && -e $failure ]]; then
    source "$failure"
    rm "$failure"
    exit 1
fi
"""
# The venv borrows pip and the dependencies from the tests' own, so nothing is downloaded.
PYTHON = f"""
[[ $2 == "import ensurepip" ]] && exit
[[ $2 == venv ]] || exec "{sys.executable}" "$@"
"{sys.executable}" "$@" --without-pip
cd "$4"/lib/*/site-packages && echo "{Path(pip.__file__).parents[1]}" >borrowed.pth
"""


class Gateway:
    def __init__(self, folder):
        self.checkout, self.top = folder / "check out", folder / "top"
        self.site_file = self.top / "etc/stare-agent/config.yaml"
        self.unit = self.top / "etc/systemd/system/stare-agent.service"
        self.state = self.top / "var/lib/stare-agent/state.db"
        for name in ("agent", "scripts", "systemd"):
            shutil.copytree(CHECKOUT / name, self.checkout / name)
        for name in ("pyproject.toml", "README.md", "config.example.yaml", ".gitignore"):
            shutil.copy(CHECKOUT / name, self.checkout)
        for name in ("etc/systemd/system", "run/systemd/system", "usr/bin", "usr/local/bin"):
            (self.top / name).mkdir(parents=True)
        idle = ("chgrp", "getent", "journalctl", "sleep", "systemd-sysusers", "userdel")
        programs = dict.fromkeys(idle, "") | {"systemctl": SYSTEMCTL, "python3": PYTHON}
        for name, text in programs.items():
            (self.top / "usr/bin" / name).write_text(f"#!/bin/bash\n{text}")
            (self.top / "usr/bin" / name).chmod(0o755)

    def run(self, *command):
        (self.top / "calls").write_text("")
        environment = os.environ | {
            "STARE_AGENT_TOP": str(self.top),
            "PATH": f"{self.top}/usr/bin:{os.environ['PATH']}",
            "PIP_NO_INDEX": "1",
            "PIP_NO_DEPS": "1",
            "PIP_IGNORE_INSTALLED": "1",
            "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this one backwards
        }
        options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL}
        return subprocess.run(command, env=environment, cwd=self.top, **options)

    def install(self, *options, status=0):
        result = self.run(self.checkout / "scripts/install", *options)
        assert result.returncode == status, result.stderr
        return result

    def calls(self):
        return [line.split()[0] for line in (self.top / "calls").read_text().splitlines()]

    def version(self):
        return self.run(self.top / "usr/local/bin/stare-agent", "--version").stdout.split()[-1]

    def pull(self, version, over=VERSION):
        source = self.checkout / "agent/__init__.py"
        source.write_text(source.read_text().replace(over, version))

    def releases(self):
        return list((self.top / "opt/stare-agent/releases").iterdir())


@pytest.fixture
def gateway(tmp_path):
    return Gateway(tmp_path)


def test_install_upgrade_and_removal(gateway):
    assert "is running" in gateway.install().stdout
    assert gateway.calls()[:3] == ["enable", "daemon-reload", "restart"]
    assert gateway.unit.read_text() == (CHECKOUT / "systemd/stare-agent.service").read_text()
    assert load_site(gateway.site_file).site == os.uname().nodename
    assert gateway.site_file.stat().st_mode & 0o777 == 0o640
    assert gateway.site_file.parent.stat().st_mode & 0o007 == 0

    gateway.site_file.write_text(SITE)
    gateway.state.parent.mkdir(parents=True)
    gateway.state.write_text("models")
    assert "Nothing changed" in gateway.install().stdout
    assert "restart" not in gateway.calls()

    gateway.pull("9.0")
    gateway.install()
    assert "restart" in gateway.calls()
    assert (gateway.version(), len(gateway.releases())) == ("9.0", 1)

    assert gateway.run(gateway.top / "opt/stare-agent/uninstall").returncode == 0
    assert gateway.calls()[0] == "disable"
    left = [path.name for path in gateway.top.rglob("stare-agent*") if not path.is_dir()]
    assert (left, list((gateway.top / "opt").iterdir())) == ([], [])
    assert (gateway.site_file.read_text(), gateway.state.read_text()) == (SITE, "models")

    assert gateway.run(gateway.checkout / "scripts/uninstall", "--purge").returncode == 0
    assert list(gateway.top.rglob("stare-agent*")) == []


def test_a_failed_upgrade_leaves_what_ran_before(gateway, tmp_path):
    given = tmp_path / "given.yaml"
    given.write_text(SITE)
    gateway.install("--config", given)

    given.write_text(SITE + "max_devises: 5\n")
    assert "did you mean `max_devices`" in gateway.install("--config", given, status=78).stderr
    assert gateway.calls() == []

    given.write_text(SITE + "max_devices: 5\n")
    gateway.pull("9.0")
    # The new release upgrades the state, and then fails.
    gateway.state.parent.mkdir(parents=True)
    gateway.state.write_bytes(old_state := gzip.decompress(FORMAT_1.read_bytes()))
    upgrade = (
        "import sys, pathlib, agent.upgrade.formats as s; s.open_store(pathlib.Path(sys.argv[1]))"
    )
    upgrade_state = (
        f"opt/stare-agent/current/bin/python -c '{upgrade}' var/lib/stare-agent && "
        "cp var/lib/stare-agent/state.db upgraded"
    )
    (gateway.top / "fail-once-stare-agent").write_text(upgrade_state)
    assert "running again" in gateway.install("--config", given, status=1).stderr
    assert gateway.calls().count("restart") == 2
    assert gateway.site_file.read_text() == SITE
    assert (gateway.version(), len(gateway.releases())) == (VERSION, 1)
    assert gateway.state.read_bytes() == old_state != (gateway.top / "upgraded").read_bytes()

    # Adding the fleet's service upgrades the gateway's too, and that one fails.
    given.write_text("upstream: {host: broker}\n")
    (gateway.top / "fail-once-stare-agent").write_text(upgrade_state)
    assert "running again" in gateway.install("--office", given, status=1).stderr
    assert (gateway.top / "calls").read_text().endswith("restart stare-agent\n")
    assert (gateway.version(), gateway.state.read_bytes()) == (VERSION, old_state)

    given.write_text("upstream: {host: another-broker}\n")
    gateway.site_file.unlink()
    gateway.unit.unlink()
    gateway.pull(VERSION, over="9.0")
    assert "fleet --config" in gateway.install("--office", given).stdout
    assert "restart stare-agent-fleet" in (gateway.top / "calls").read_text()
    assert "Nothing changed" in gateway.install().stdout
    assert not gateway.site_file.exists()


def test_a_32_bit_system_with_no_wheels_is_told_so(gateway):
    (gateway.top / "usr/bin/getconf").write_text("#!/bin/sh\necho 32\n")
    (gateway.top / "usr/bin/getconf").chmod(0o755)
    script = f'source "{gateway.checkout}/scripts/environment.sh"; pip_install "$0" ./none.whl'
    result = gateway.run("bash", "-c", script, sys.prefix)
    assert result.returncode == 1
    assert "32-bit" in result.stderr.splitlines()[-1]


def test_an_image_gets_a_whole_package_that_starts_at_boot(gateway, tmp_path):
    (gateway.top / "run/systemd/system").rmdir()
    gateway.site_file.parent.mkdir()
    (gateway.site_file.parent / "secret").write_text("word\n")
    (tmp_path / "given.yaml").write_text(SITE + "local: {username: a, password_file: secret}\n")

    assert "next boot" in gateway.install(f"--config={tmp_path}/given.yaml").stdout
    assert gateway.calls() == ["enable"]
    [installed] = gateway.releases()[0].glob("lib/*/site-packages/agent")
    assert files_in(installed) == files_in(gateway.checkout / "agent")


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder) for path in paths if "__pycache__" not in path.parts}
