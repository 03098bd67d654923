import codecs
import contextlib
from pathlib import Path
from unicodedata import normalize

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.model.errors import ConfigError
from agent.site_file import load_site, parse_site, state_dir

BASE = "site: a\nsources:\n  - topic: sensors/{device}\n"
CLEAN = """\
site: Kühlhaus
sources:
  - topic: sensors/{device}  # a comment
local:
  port: 1884

devices:
  "freezer*":
    limits: {temperature: {max: -12.5, for: 10m}}
"""


def load(text):
    return parse_site(text if isinstance(text, bytes) else text.encode(), "site.yaml")


def mistakes(text):
    with pytest.raises(ConfigError) as caught:
        load(text)
    return str(caught.value).splitlines()


def test_every_mistake_comes_at_once_in_file_order():
    found = mistakes(
        """\
sources:
  - preset: zigbe2mqtt
  - topik: sensors/{device}
  - topic: a/b#
local: {port: 70000, ca_file: ca.pem}
detect:
  sensitivity: hihg
  stare: {windw: 100, top_n: many}
devices:
  "freezer*":
    limits:
      temperature: {min: 5, max: -12, for: 10}
    detect: {stare: {window: 20}}
"""
    )
    expected = [
        ("1: site:", "required"),
        ("2: sources[0].preset:", "zigbee2mqtt"),
        ("3: sources[1].topik:", "did you mean `topic`?"),
        ("4: sources[2].topic:", "#"),
        ("5: local.port:", "at least 1 and at most 65535"),
        ("5: local.ca_file:", "tls: true"),
        ("7: detect.sensitivity:", "did you mean `high`?"),
        ("8: detect.stare.windw:", "did you mean `window`?"),
        ("8: detect.stare.top_n:", "whole number"),
        ("12: devices.freezer*.limits.temperature.for:", "like 30s"),
        ("12: devices.freezer*.limits.temperature.min:", "swap"),
        ("13: devices.freezer*.detect.stare.slide:", "window of 20"),
    ]
    for line, (place, fix) in zip(found, expected, strict=True):
        assert line.startswith(f"site.yaml:{place}")
        assert fix in line


@pytest.mark.parametrize("text", ["on", "no", "0x00158d0001a2b3c4", "22:00", "0123", "1.10", "1e3"])
def test_text_stays_as_it_was_typed(text):
    site = load(
        f"{BASE}local:\n  username: {text}\n  password: {text}\n"
        f"devices:\n  {text}:\n    valid:\n      {text}: {{max: 1}}\n"
    )
    assert site.local.username == site.local.password == text
    assert list(site.settings_for(text).valid) == [text]


@pytest.mark.parametrize(
    ("text", "value"),
    [("1e-3", 0.001), ("010", 10), ("'5'", 5), ("−12", -12), ("1_000", 1000), ("+.5", 0.5)],
)
def test_numbers(text, value):
    site = load(f"{BASE}devices: {{a: {{limits: {{t: {{max: {text}}}}}}}}}")
    assert site.settings_for("a").limits["t"].max == value


def test_switches_and_choices():
    site = load(f"{BASE}upstream: {{tls: Yes, retain: off, protocol: 5}}\nhttp: {{listen: off}}")
    assert (site.upstream.tls, site.upstream.retain, site.upstream.protocol) == (True, False, "5")
    assert site.http.listen == "off"


def test_limits_and_schedules_need_no_quotes():
    device = load(
        f"""{BASE}devices:
  a:
    label: Door  # a comment
    mute_during: [sun 02:00-04:00, sat]
    limits:
      contact: {{must_be: Closed}}
      power:
        - {{must_be: ON, during: 06:30-14:00}}
        - {{above: 50, average: 6h, max: 0.8}}
"""
    ).settings_for("a")
    running, duty = device.limits["power"]
    assert (device.label, device.mute_during) == ("Door", ["sun 02:00-04:00", "sat"])
    assert (device.limits["contact"].must_be, running.must_be) == (False, True)
    assert (running.during, duty.above, duty.average) == ("06:30-14:00", 50, 21_600)


def test_a_limit_takes_text_whatever_yaml_would_make_of_it():
    limits = "{a: {must_be: Run}, b: {must_be: [ON, 3]}, c: {must_not_be: OFF}}"
    a, b, c = load(f"{BASE}devices:\n  d: {{limits: {limits}}}\n").settings_for("d").limits.values()
    assert (a.allowed, b.allowed, c.forbidden) == (("Run",), ("ON", "3"), ("OFF",))


@pytest.mark.parametrize(
    ("limit", "advice"),
    [
        ("{must_not_be: []}", "empty"),
        ("{must_not_be: X, max: 3}", "takes only"),
        ("{must_not_be: X, must_be: Y}", "keep one"),
        ("[{must_not_be: X}, {max: 3}]", "on its text and on its value"),
        (f"{{must_be: {'x' * 65}}}", "longer than 64"),
        (f"{{must_be: {list(range(65))}}}", "over 64"),
    ],
)
def test_a_wrong_limit_on_text_is_refused(limit, advice):
    (mistake,) = mistakes(f"{BASE}devices:\n  d: {{limits: {{mode: {limit}}}}}\n")
    assert advice in mistake


def test_a_section_whose_keys_are_commented_out_is_left_out():
    assert load(f"{BASE}upstream:\n#  host: a\ndevices:\ndetect:\n") == load(BASE)


def test_anchors_and_merges():
    site = load(
        f"{BASE}local: &broker {{host: one, port: 1}}\nupstream: {{<<: *broker, host: two}}\n"
    )
    assert (site.upstream.host, site.upstream.port) == ("two", 1)


def test_an_override_may_lean_on_a_glob_but_not_on_nothing():
    exact = "  f1: {limits: {t: {for: 5m}}}\n"
    site = load(f"{BASE}devices:\n  f*: {{limits: {{t: {{max: 3}}}}}}\n{exact}")
    limit = site.settings_for("f1").limits["t"]
    assert (limit.max, limit.hold) == (3, 300)
    assert "no bound" in mistakes(f"{BASE}devices:\n{exact}")[0]


@pytest.mark.parametrize(
    ("extra", "line", "advice"),
    [
        ("  - topic: #", 4, "in quotes if it starts with #"),
        ("  - topic: {device}", 4, "in quotes"),
        ("  - topic: {device}/state", 4, "quote a value that starts with {"),
        ("  - {topic: s/{device}}", 4, "quote any text"),
        ("  - topic: a/{device}\n      format senml", 4, "runs on"),
        ("  - topic: “a/{device}”", 4, "typographic quotes"),
        ("  - sensors/{device}", 4, "`topic: ...`"),
        ("  -", 4, "empty"),
        ("site: b", 4, "on line 1 too"),
        ("local:\n\thost: a", 5, "tab"),
        ("local:\n\xa0\xa0host: a", 5, "no-break"),
        ("local:\xa0\n  # a note\n  host: a", 4, "no-break"),
        ("```", 4, "code fence"),
        ("local:\n  host: a\n   port: 1", 6, "line this key up"),
        ("local:\n  host: a\n  port:1", 6, "a space after it"),
        ("local:\n  host: 'a\n  port: 1", 5, "never closes"),
        ("upstream:\nhost: a", 5, "move it to `local` or `upstream`"),
        ("devices: {a: {limits: {max: 5}}}", 4, "move it to `devices.NAME.limits.NAME`"),
        ("devices: {a: {limits: {t: {max: 1}, silent_after: 5m}}}", 4, "move it to `devices.NAME`"),
        ("devices: {notify: [{url: a}]}", 4, "move it to the top level"),
        ("local: {metered: true}", 4, "`metered` is a key of `upstream`"),
        ("http: {port: 8080}", 4, "the keys here are listen"),
        ("upstream: {host: a, url: b}", 4, "the keys here are host"),
        ("devices: {a: {limits: {t: {max: 1, after: 5m}}}}", 4, "unknown key"),
        ("devices: {a: {history: 30d}}", 4, "unknown key"),
        ("devices: {a: {severity: warning}}", 4, "move it to `devices.NAME.limits.NAME`"),
        ("devices: {a: {timezone: UTC}}", 4, "the top level, where it holds for the whole site"),
        ("local: {host: a, devices: {a: {label: b}}}", 4, "move it to the top level"),
        ("limits: {t: {max: 1}}", 4, "move it to `devices.NAME`"),
        ("upstream:\n  tls:\n    ca_file: a", 5, "true or false goes here"),
        ("Max_Devices: 5", 4, "did you mean `max_devices`?"),
        ("max_devices: 1.000", 4, "whole number"),
        ("local: {tls: ture, ca_file: a}", 4, "did you mean `true`?"),
        ("detect:\n  mahalanobis:\n    confidence: 0,95", 6, "with a point"),
        ("devices: {a: {limits: {t: {max: -12,5}}}}", 4, "use a point in numbers"),
        ("devices: {a: {limits: {t: {max: .nan}}}}", 4, "not a number"),
        ("devices: {a: {limits: {t: {max: 1e999}}}}", 4, "too large"),
        ("devices: {a: {limits: {t: {max: 1, for: 22:00}}}}", 4, "not a duration"),
        ("devices: {a: {limits: {t: []}}}", 4, "this list is empty"),
        ("devices: {a: {limits: {t: [{max: 1}, {mx: 2}]}}}", 4, "t[1].mx: unknown key"),
        ("devices: {a: {mute_during: [sat, {sun: 1}]}}", 4, "mute_during[1]: one value"),
        ("devices:\n  a:\n    label: Freezer #2", 6, "drops the rest from the #"),
        ("devices:\n  freezer:", 5, "nothing is set"),
        ("devices:\n  *-probe: {}", 5, "quotes"),
        ("local: {username: a, password: !secret mqtt}", 4, "password_file"),
        ("---\nsite: b", 5, "second document"),
        ("local: &a {<<: *a}", 4, "its own anchor"),
        ("local: " + "[" * 500, 4, "nested over 20 deep"),
    ],
)
def test_one_slip_is_one_message_that_names_its_line_and_fix(extra, line, advice):
    [found] = mistakes(BASE + extra + "\n")
    assert found.startswith(f"site.yaml:{line}: ")
    assert advice in found


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        normalize("NFD", CLEAN),
        CLEAN.rstrip(),
        CLEAN.replace("\n", " \t\n"),
        CLEAN.replace(": ", ":\t").replace("  #", "\t#"),
        f"---\n{CLEAN}---\n",
        "".join(f"    {line}\n" for line in CLEAN.splitlines()),
    ],
    ids=["crlf", "cr", "bom", "utf-16", "nfd", "no-end", "blanks", "tabs", "markers", "indented"],
)
def test_a_file_saved_another_way_is_the_same_site(saved):
    assert load(saved) == load(CLEAN)


def test_accents_are_composed_in_names_but_not_in_secrets():
    word = normalize("NFD", "Kühl")
    site = load(
        f"{BASE}local: {{username: a, password: {word}}}\n"
        f"devices: {{{word}*: {{limits: {{t: {{max: 1}}}}}}}}"
    )
    assert site.local.password == word
    assert site.settings_for("Kühlzelle").limits["t"].max == 1


def test_too_many_globs():
    globs = "".join(f"  d{n}*: {{silent_after: 1h}}\n" for n in range(501))
    assert "over 500 globs" in mistakes(f"{BASE}devices:\n{globs}")[0]


def test_a_legacy_encoding_is_named_rather_than_guessed():
    [found] = mistakes(f"# note\n{CLEAN}".encode("cp1252"))
    assert found == "site.yaml:2: this is not UTF-8; save the file as UTF-8"


@pytest.mark.parametrize("text", ["", "# nothing\n", "- a\n", "time,value\n1,2\n"])
def test_a_file_that_is_no_site_file(text):
    assert "needs `site: NAME` and `sources:`" in mistakes(text)[0]


def test_an_empty_list_of_sources():
    assert "at least one entry" in mistakes("site: a\nsources: []")[0]


def test_aliases_cannot_multiply():
    levels = "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 10}]\n" for n in range(12))
    assert "over 200,000 values" in mistakes(f"k0: &k0 [a]\n{levels}")[0]


def test_an_endless_file_is_refused():
    with pytest.raises(ConfigError, match="over 1,000,000 bytes"):
        load_site(Path("/dev/zero"))


def test_a_flood_of_mistakes_is_counted():
    found = mistakes(BASE + "".join(f"k{n}: 1\n" for n in range(150)))
    assert (len(found), found[-1]) == (101, "site.yaml: and 50 more mistakes")


def test_a_name_cannot_steer_the_terminal():
    [found] = mistakes(BASE + 'devices: {"a\\u202eb\\u009b": {silent_after: x}}')
    assert found.isprintable()


@pytest.mark.parametrize(
    "broker",
    [
        *(
            f"\n  password: {sign}hunter2"
            for sign in ["*", "&", "!", "!x!", "@", "|", '"', "[", "“"]
        ),
        "\n  password: {hunter2}",
        "\n  password: {hunter2: 1}",
        "\n  password: a: hunter2",
        '\n  password: "\\hunter2"',
        "\n  password: hunter2\n  password: hunter2",
        "\n  password: a\n  hunter2",
        "\n  pasword: hunter2",
        "\n  password hunter2",
        "\n  password:hunter2",
        "\n  port: 1\n    password hunter2",
        "\n  host: mqtt://me:hunter2@example.com",
        "\n  password: hunter2\n  password_file: b",
        " mqtt://me:hunter2@example.com",
        " {password: a,hunter2}",
        " {password: a,password2hunter2}",
        " {password:hunter2}",
        " {password hunter2}",
        " {password=hunter2}",
    ],
)
def test_a_secret_never_appears_in_an_error(broker):
    assert "hunter2" not in "".join(mistakes(f"{BASE}upstream:{broker}\n"))


PIECES = [*":-#&*!|>{}[],'\"\\%?\t\n ", "\n  ", ": ", "<<: ", "~", "&a ", "*a", "!!set ", "\\U99"]


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 12), st.sampled_from(PIECES))))
def test_no_edit_gives_anything_but_a_site_or_a_message(edits):
    text = CLEAN
    for start, length, piece in edits[:3]:
        text = text[:start] + piece + text[start + length :]
    with contextlib.suppress(ConfigError):
        assert load(text).sources


def test_the_state_folder(monkeypatch, tmp_path):
    site = load(BASE)
    monkeypatch.setenv("HOME", "/home/pi")
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    monkeypatch.setenv("STATE_DIRECTORY", "/srv/a:/srv/b")
    for written, meant in (("~/a", "/home/pi/a"), ("/b", "/b"), ("./c", tmp_path / "c")):
        (tmp_path / "site.yaml").write_text(f"{BASE}state_dir: {written}")
        assert state_dir(load_site(tmp_path / "site.yaml")) == Path(meant)
    assert state_dir(site) == Path("/srv/a")
    monkeypatch.delenv("STATE_DIRECTORY")
    monkeypatch.setattr("os.geteuid", lambda: 0)
    assert state_dir(site) == Path("/var/lib/stare-agent")
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    assert state_dir(site) == Path("/home/pi/.local/state/stare-agent")
