"""What Apprise asks of particular services. Their hosts are fixed, so no request leaves here."""

import io
import json
import time
from email.utils import formatdate
from urllib.parse import parse_qs

import apprise
import pytest
import requests

from agent.notify import child, failures
from agent.notify.types import Job, Notification

KEY, UUID = "a" * 32, "11111111-2222-3333-4444-555555555555"
OPENING = Notification("title", "body", "failure", "ringing", "page1")
ENDING = Notification("title", "over", "info", "quiet", "page1", ends_page=True)


class Wire:
    def __init__(self):
        self.requests, self.replies = [], []

    def send(self, request, **_):
        self.requests.append(request)
        response = requests.Response()
        response.status_code, headers = self.replies.pop(0) if self.replies else (200, {})
        response.headers.update(headers)
        response.request, response.url = request, request.url
        response.raw = io.BytesIO(b'{"requestId": "r", "status": 1}')
        return response

    def job(self, url, text, recipient=None):
        return child.send(
            Job(0, url, text, recipient), apprise.Apprise.instantiate(url, child.ASSET)
        )

    @property
    def last(self):
        body = self.requests[-1].body
        return f"{self.requests[-1].url} {body.decode() if isinstance(body, bytes) else body}"


@pytest.fixture
def wire(monkeypatch):
    wire = Wire()
    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", lambda _, *a, **k: wire.send(*a))
    monkeypatch.setattr(apprise.URLBase, "throttle", lambda *_, **__: None)
    monkeypatch.setattr(
        requests.Session, "get_redirect_target", requests.Session.get_redirect_target
    )
    failures.watch_http()
    return wire


@pytest.mark.parametrize(
    ("url", "ends"),
    [
        (f"pagerduty://{KEY}@{KEY}", '"event_action": "resolve"'),
        (f"pagerduty://{KEY}@{KEY}?action=trigger&dedup=mine", '"event_action": "resolve"'),
        (f"splunk://route@{KEY}/mine", '"RECOVERY"'),
        (f"victorops://route@{KEY}?action=critical", '"RECOVERY"'),
        (f"opsgenie://{UUID}/@ann/@bob", "/page1/close?identifierType=alias"),
        (f"jira://{UUID}", "/page1/close?identifierType=alias"),
        ("pagertree://int_abcdefghijk", "resolve"),
        (f"squadcast://{KEY}", "resolve"),
        (f"signl4://{KEY}", "resolve"),
        (f"ilert://{KEY}", "RESOLVE"),
        (f"firehydrant://{KEY}", "CLOSED"),
        (f"incidentio://{'B' * 26}/{KEY}", "resolved"),
        (f"goalert://goalert.invalid/{UUID}", "close"),
        (f"opsimate://{KEY}@opsimate.invalid", "resolved"),
    ],
)
def test_an_ending_ends_its_own_page(wire, url, ends):
    assert wire.job(url, None).service.is_pager
    assert wire.job(url, OPENING, 0).result == "sent"
    assert len(wire.requests) == 1 and "page1" in wire.last and ends not in wire.last
    wire.job(url, ENDING, 0)
    assert len(wire.requests) == 2 and "page1" in wire.last and ends in wire.last


@pytest.mark.parametrize(
    ("url", "opening", "ending"),
    [
        ("ntfy://ntfy.invalid/a", "max", "low"),
        ("ntfy://ntfy.invalid/a?priority=high", "high", "low"),
        ("https://ntfy.sh/a", "max", "low"),
        (f"pover://{'u' * 30}@{'t' * 30}", "1", "-1"),
        (f"pover://{'u' * 30}@{'t' * 30}?priority=emergency", "2", "-1"),
        ("gotify://gotify.invalid/token", "8", "0"),
    ],
)
def test_a_critical_opening_rings_and_an_ending_does_not(wire, url, opening, ending):
    def priority(text):
        wire.job(url, text)
        request = wire.requests[-1]
        if "pover" in url:
            return parse_qs(request.body)["priority"][0]
        return request.headers.get("X-Priority") or str(json.loads(request.body)["priority"])

    assert (priority(OPENING), priority(ENDING)) == (opening, ending)


@pytest.mark.parametrize(("code", "result"), [(301, "unsure"), (302, "unsure"), (307, "sent")])
def test_a_redirect_counts_only_if_it_keeps_the_text(wire, code, result):
    wire.replies = [(code, {"Location": "/moved"})]
    assert wire.job("json://hook.invalid/a", OPENING).result == result
    assert all("body" in each.body for each in wire.requests)


@pytest.mark.parametrize(
    ("header", "wait_s"),
    [("120", 120), (lambda: formatdate(time.time() + 600), 600), ("soon", 0), ("9" * 400, 86400)],
)
def test_retry_after_is_read(wire, header, wait_s):
    wire.replies = [(429, {"Retry-After": header() if callable(header) else header})]
    outcome = wire.job("ntfy://ntfy.invalid/a", OPENING)
    assert "limits" in outcome.why and outcome.retry_after_s == pytest.approx(wait_s, abs=30)


def test_one_recipient_of_a_url_is_sent_to_alone(wire):
    url = f"tgram://123456789:{KEY}/111/222/333"
    assert wire.job(url, None).service.recipients == 3
    wire.job(url, OPENING, 1)
    assert len(wire.requests) == 1 and "222" in wire.last


def test_a_long_text_is_cut_and_its_link_is_not(wire):
    link = f"Answer: https://a_b_.example.com/answer?token={'x' * 90}"
    wire.job(
        f"pover://{'u' * 30}@{'t' * 30}", Notification("t", "word " * 900, "info", footer=link)
    )
    assert parse_qs(wire.requests[0].body)["message"][0].endswith(link)
