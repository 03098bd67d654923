"""SciPy is large and slow to import, so only the commands that run the detectors may load it."""

import os

import pytest

from support.command import run


@pytest.mark.parametrize("command", ["--version", "check", "status"])
def test_a_command_that_needs_no_detector_does_not_import_scipy(command, tmp_path):
    site_file = tmp_path / "site.yaml"
    site_file.write_text(f"site: shop\nstate_dir: {tmp_path}\nsources:\n  - topic: a/{{device}}\n")
    result = run(command, "--config", site_file, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "agent.cli" in imported
    assert command == "--version" or "agent.site_file" in imported
    assert "scipy" not in imported
