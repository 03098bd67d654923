import pytest

from agent.config.commands import Commands
from agent.config.credentials import command_secret, notify_url
from agent.config.delivery import Upstream
from agent.config.notify import Notify
from agent.config.section import Section
from agent.model.errors import ConfigError
from agent.site_file import load_located, load_located_site, top_level_keys

BASE = "site: north\nsources:\n  - topic: sensors/{device}\n"
URL = "ntfys://robot:hunter2@ntfy.example.com/plant"
FILE_KEYS = {
    "upstream.password_file": "upstream: {username: a, password_file: '%s'}",
    "local.ca_file": "local: {tls: true, ca_file: '%s'}",
    "local.cert_file": "local: {tls: true, cert_file: '%s'}",
    "local.key_file": "local: {tls: true, cert_file: site.yaml, key_file: '%s'}",
    "notify[0].url_file": "notify: [{url_file: '%s'}]",
    "commands.secret_file": "commands: {secret_file: '%s'}",
}


@pytest.fixture
def load(tmp_path):
    def load(extra):
        (tmp_path / "site.yaml").write_text(f"{BASE}{extra}\n")
        return load_located_site(tmp_path / "site.yaml")

    return load


def refusal(load, extra):
    with pytest.raises(ConfigError) as caught:
        load(extra)
    assert "hunter2" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("key", FILE_KEYS)
@pytest.mark.parametrize("typed", ["hunter2", "/hunter2/x", "hunter2" * 50, URL])
def test_a_secret_typed_in_place_of_its_file_is_not_repeated(load, monkeypatch, key, typed):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", "/")
    assert f"site.yaml:4: {key}: " in refusal(load, FILE_KEYS[key] % typed)


@pytest.mark.parametrize(
    ("extra", "advice"),
    [
        (f"notify: {URL}", "write `- url: ...`"),
        (f"notify:\n  - {URL}", "write `- url: ...`"),
        (f"notify:\n  url: {URL}", "start each entry with `- `"),
        (f"notify:\n  - url:{URL}", "`url: ...`"),
        (f"notify:\n  - uri: {URL}", "did you mean `url`?"),
        (f"notify:\n  - url_file: {URL}", "after `url:`"),
        (f"notify:\n  - url: [{URL}]", "one value"),
        (f"notify:\n  - url: {URL}\n    url_file: site.yaml", "keep one"),
        (f"notify:\n  - {URL}: critical", "no `key: value`"),
        (f"notify:\n  - url: {URL}\n    severity: {URL}", "after `url:`"),
        (f"notify:\n  - url: {URL}\n    devices: []", "nothing would be sent"),
        (f"notify: [{{url: '{URL}', remind_every: 5ms}}]", "at least 1s"),
        ("notify: [{url: ntfy.example.com/hunter2}]", "no Apprise URL"),
        ("notify: [{url: json://a/b,hunter2}]", "quote text that holds a comma"),
        ("notify: [{severity: critical}]", "give url or url_file"),
        ("notify:\n" + f"  - url: {URL}\n" * 51, "over 50 entries"),
        (f"url: {URL}", "move it to `notify[N]`"),
        (f"state_dir: {URL}", "under `notify:`"),
        (f"agent: {URL}", "under `notify:`"),
        (f"upstream:\n  host: {URL}", "no scheme"),
        (f"devices:\n  {URL}:", "nothing is set"),
        ("upstream: {username: a, password: 'hunter2\tx'}", "tab"),
    ],
)
def test_a_misplaced_url_gets_advice_and_is_not_repeated(load, extra, advice):
    assert advice in refusal(load, extra)


@pytest.mark.parametrize("content", ["", "hunter2", f"{URL}\n{URL}", f"url: {URL}"])
def test_a_url_file_must_hold_one_url(load, tmp_path, content):
    (tmp_path / "pager").write_text(content)
    assert "notify[0].url_file: this file" in refusal(load, "notify: [{url_file: pager}]")


def test_files_are_credentials_or_else_beside_the_site_file(load, tmp_path, monkeypatch):
    (credentials := tmp_path / "credentials").mkdir()
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(credentials))
    (tmp_path / "pager").write_bytes(f"\ufeff {URL} \r\n\r\n".encode())
    (tmp_path / "north.key").write_text("beside")
    (credentials / "north.key").write_text("passed by systemd\n")
    site = load("notify: [{url_file: pager}]\ncommands: {secret_file: '{site}.key'}")
    assert notify_url(site.notify[0]) == URL
    assert command_secret(site.commands, site.site) == "passed by systemd"


def test_a_short_command_secret_is_refused(load, tmp_path):
    (tmp_path / "key").write_text("hunter2")
    assert "too short" in refusal(load, "commands: {secret_file: key}")


class Office(Section, frozen=True):
    upstream: Upstream
    notify: list[Notify] = []
    commands: Commands = Commands()


def test_another_kind_of_file_is_located_and_checked_alike(tmp_path):
    file = tmp_path / "office.yaml"
    file.write_text("upstream: {host: a}\ncommands: {secret_file: '{site}.key'}\n")
    (tmp_path / "south.key").write_text("the secret of the south")
    assert top_level_keys(file) == {"upstream", "commands"}
    assert command_secret(load_located(file, Office).commands, "south") == "the secret of the south"
    file.write_text("notify: [{url_file: lost}]\n")
    with pytest.raises(ConfigError, match=r"(?s)upstream: this is required.*url_file: cannot read"):
        load_located(file, Office)
