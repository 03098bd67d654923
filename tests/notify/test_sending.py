"""The child process and Apprise, against real servers on loopback."""

from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from agent.config.notify import Notify
from agent.notify import processes
from agent.notify.child import without_markup
from agent.notify.processes import ChildProcesses, try_each
from agent.notify.types import Notice, NoticeBatch, Notification, TrackedNotice
from agent.notify.wording import notification
from support.broker import free_port, wait_for
from support.receivers import Mailbox, Webhook

NAME = "<b>Kühl</b> [x](y) @everyone <at>boss</at> =?utf-8?q?a?=\r\nBcc: spy@example.com"
SHOWN = NAME.replace("\r\n", "\\r\\n")
HELLO = Notification("title", "body", "info")


@pytest.fixture(autouse=True, scope="module")
def no_proxy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture(scope="module")
def tried():
    """One child sends an incident with a hostile name to all of these."""
    notice = Notice(id="1", device="d", name=NAME, what="silent", severity="warning", summary=NAME)
    text = notification(NoticeBatch("opening", [TrackedNotice(notice, 0)], 0, 0), "north", [])
    with ExitStack() as stack:
        hooks = {
            name: stack.enter_context(Webhook()) for name in ("json", "ntfy", "chat", 401, 400)
        }
        boxes = {name: stack.enter_context(Mailbox()) for name in ("text", "html", "some")}
        hooks[401].status, hooks[400].status = 401, 400
        urls = {
            "json": hooks["json"].url,
            "ntfy": f"ntfy://{hooks['ntfy'].address}/plant?mode=private",
            "chat": f"mmost://{hooks['chat'].address}/{'a' * 26}",
            401: hooks[401].url,
            400: hooks[400].url,
            "text": boxes["text"].url(),
            "html": boxes["html"].url() + "&format=html",
            "some": boxes["some"].url("tech@example.com,nobody@example.com"),
            "nobody": boxes["some"].url("nobody@example.com"),
            "closed": f"json://robot:hunter2@127.0.0.1:{free_port()}/hunter2",
            "not tls": hooks["json"].url.replace("json:", "jsons:"),
            "unknown": "hunter://hunter2",
        }
        outcomes = try_each([(Notify(url=url), text) for url in urls.values()])
    return SimpleNamespace(
        hooks=hooks, boxes=boxes, outcomes=dict(zip(urls, outcomes, strict=True))
    )


@pytest.mark.parametrize("service", ["json", "ntfy"])
def test_a_service_that_shows_plain_text_gets_the_name_as_it_is(tried, service):
    [post] = tried.hooks[service].posts
    assert (tried.outcomes[service].result, post["message"]) == ("sent", SHOWN)


def test_a_chat_gets_no_markup_and_no_mention(tried):
    [post] = tried.hooks["chat"].posts
    assert "＜b＞Kühl＜/b＞ ［x］(y) ＠everyone" in post["text"]
    assert not set(post["text"]) & set("<>[]@")


def test_a_mail_has_no_forged_header_and_no_forged_html(tried):
    [plain], [rich] = tried.boxes["text"].mails, tried.boxes["html"].mails
    assert plain.get_content_type() == "text/plain"
    assert plain.get_content().strip() == SHOWN
    assert plain["Subject"] == f"north: WARNING {SHOWN.replace('=?', '= ?')}, silent"
    assert (plain["Bcc"], tried.boxes["text"].recipients) == (None, ["tech@example.com"])
    assert "&lt;b&gt;Kühl&lt;/b&gt;" in rich.get_body(["html"]).get_content()


@pytest.mark.parametrize(
    ("case", "result", "why"),
    [
        (401, "failed", "HTTP 401 Unauthorized; check the password"),
        (400, "refused", "HTTP 400"),
        ("some", "unsure", "reaches only some of its recipients"),
        ("nobody", "refused", "answers 550"),
        ("closed", "failed", "refuses the connection"),
        ("not tls", "failed", "TLS cannot be started"),
        ("unknown", "failed", "cannot use this URL"),
    ],
)
def test_a_failure_names_its_cause_and_nothing_of_the_url(tried, case, result, why):
    outcome = tried.outcomes[case]
    assert outcome.result == result
    assert why in outcome.why
    assert "hunter" not in outcome.why


@pytest.mark.parametrize("scheme", ["discord", "workflows", "slack", "tgram", "zulip", "https"])
def test_only_what_could_be_markup_is_changed(scheme):
    plain = "cold_room-1: t is -3.5 °C (R&D), since 14:05 CET"
    marked = "_a_ *b* `c` <!here> @all ~d~ ||e|| # &lt; AA:cd:EF"
    safe = without_markup(
        Notification(marked, f"{plain}\n{marked}", "info"), f"{scheme}://a", is_plain=True
    )
    assert safe.title == "＿a＿ ＊b＊ ｀c｀ ＜!here＞ ＠all ～d～ ｜｜e｜｜ ＃ ＆lt; AA：cd:EF"
    assert safe.body == f"{plain}\n{safe.title}"


def test_each_recipient_of_a_mail_has_an_outcome_of_its_own():
    with Mailbox() as box:
        entry = Notify(url=box.url("a@example.com") + "&cc=nobody@example.com&bcc=z@example.com")
        sending, outcomes = ChildProcesses(), {}
        numbers = [sending.start(entry, HELLO, 0, place) for place in range(3)]
        wait_for(lambda: outcomes.update(sending.collect(0)) or len(outcomes) == 3)
        sending.close()
    assert [outcomes[each].result for each in numbers] == ["sent", "refused", "sent"]
    assert sorted(box.recipients) == ["a@example.com", "z@example.com"]


def children():
    tasks = Path("/proc/self/task").glob("*/children")
    found = [Path("/proc", pid) for task in tasks for pid in task.read_text().split()]
    return [pid for pid in found if b"agent.notify.child" in (pid / "cmdline").read_bytes()]


def test_services_that_hang_delay_no_other_and_are_given_up_with_their_process():
    sending, outcomes = ChildProcesses(), {}
    with Webhook() as slow, Webhook() as quick:
        slow.open.clear()
        hung = [sending.start(Notify(url=slow.url), HELLO, 0) for _ in range(40)]
        wait_for(lambda: sending.collect(0) or slow.tries == 40)
        number = sending.start(Notify(url=quick.url), HELLO, 0)
        wait_for(lambda: outcomes.update(sending.collect(0)) or outcomes)
        assert (list(outcomes), quick.titles) == ([number], ["title"])
        [child] = children()
        assert b"hunter2" not in (child / "cmdline").read_bytes() + (child / "environ").read_bytes()
        outcomes = sending.collect(processes.TIMEOUT_S)
        assert [outcomes[each].result for each in hung] == ["unsure"] * 40
        sending.end_idle()
        assert not (sending.is_busy or children())


@pytest.mark.parametrize(("program", "why"), [("/bin/false", "ended early"), ("/no", "be started")])
def test_a_child_that_cannot_run_is_a_failed_try(monkeypatch, program, why):
    monkeypatch.setattr("sys.executable", program)
    [outcome] = try_each([(Notify(url="json://127.0.0.1"), None)])
    assert why in outcome.why
