"""The status as Prometheus metrics. No label holds a device's name, so the series stay few."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import get_args

from agent.ingest.reasons import RejectedReason
from agent.model.events import Kind
from agent.model.status import CommandCounts, NotifyStatus, Status
from agent.model.views import DeviceState
from agent.web.prometheus import metric, process_metrics


def metrics(status: Status, http_dropped: int) -> bytes:
    names = {"site": status.site, "agent": status.agent or "", "version": status.version}
    families = [
        metric("stare_agent_info", "This agent's site, name and version.", [(names, 1)]),
        _single("problems", "Faults of the agent itself.", len(status.problems)),
        _single("http_dropped_clients_total", "HTTP clients cut off.", http_dropped),
        *_input(status),
        *_detection(status),
        *_delivery(status),
        *_people(status),
        process_metrics(status.time.timestamp() - status.uptime_s),
    ]
    return "".join(families).encode()


def _input(status: Status) -> Iterator[str]:
    counts, inbox = status.counts, status.inbox
    yield _single("messages_total", "Messages handled.", counts.messages)
    yield _labelled(
        "ignored_messages_total", "Messages that are no reading.", "reason", counts.ignored
    )
    rejected = _with_zeros(get_args(RejectedReason), counts.rejected)
    yield _labelled("rejected_messages_total", "Broken messages.", "reason", rejected)
    yield _single(
        "faulty_values_total", "Values null, not finite or invalid.", counts.faulty_values
    )
    yield _single("refused_values_total", "Values of fields past the limit.", counts.refused_fields)
    yield _single("inbox_messages", "Messages waiting to be handled.", inbox.queued)
    yield _single("inbox_dropped_messages_total", "Messages lost to a full inbox.", inbox.dropped)
    yield _single(
        "redelivered_messages_total", "Messages delivered twice, and skipped.", inbox.repeated
    )


def _detection(status: Status) -> Iterator[str]:
    counts = status.counts
    states = _with_zeros(get_args(DeviceState), Counter(device.state for device in status.devices))
    still_open = _with_zeros(
        get_args(Kind), Counter(incident.kind for incident in status.incidents)
    )
    opened = _with_zeros(get_args(Kind), counts.incidents)
    alerts = _with_zeros(("mahalanobis", "stare"), counts.alerts)
    stale = sum(len(device.stale) for device in status.devices)
    withheld = sum(len(device.withheld) for device in status.devices)
    unacknowledged = sum(incident.acknowledged is not True for incident in status.incidents)
    yield _single("readings_total", "Readings judged.", counts.readings)
    yield _labelled("devices", "Devices in each state.", "state", states)
    yield _single("stale_fields", "Fields that are not being judged.", stale)
    yield _single("evicted_devices_total", "Devices that gave way at max_devices.", counts.evicted)
    yield _labelled("alerts_total", "Alerts, those in digests included.", "detector", alerts)
    yield _single("folded_alerts_total", "Alerts folded into a digest.", counts.folded)
    yield _single("muted_alerts_total", "Alerts withheld by a mute.", counts.muted)
    yield _labelled("incidents_total", "Incidents opened.", "kind", opened)
    yield _labelled("open_incidents", "Incidents open now.", "kind", still_open)
    yield _single("unacknowledged_incidents", "Open and not acknowledged.", unacknowledged)
    yield _single("withheld_incidents", "Held back by a mute now.", withheld)
    yield _single("model_errors_total", "Failures of a device's model.", counts.model_errors)


def _delivery(status: Status) -> Iterator[str]:
    links, outbox = {"local": status.local, "upstream": status.upstream}, status.outbox
    up = {name: link.connected for name, link in links.items()}
    troubled = {name: link.problem is not None for name, link in links.items()}
    connects = {name: link.connects for name, link in links.items()}
    yield _labelled("link_up", "1 while connected to the broker.", "link", up)
    yield _labelled(
        "link_problem", "1 while the status names a fault of the link.", "link", troubled
    )
    yield _labelled("link_connects_total", "Connections made to the broker.", "link", connects)
    yield _single("outbox_messages", "Messages waiting to go upstream.", outbox.queued)
    yield _single("outbox_bytes", "Size of the messages waiting.", outbox.queued_bytes)
    yield _single("outbox_delivered_messages_total", "Messages acknowledged.", outbox.delivered)
    yield _single(
        "outbox_dropped_messages_total", "Messages lost to a full outbox.", outbox.dropped
    )
    yield _single("outbox_refusals_total", "Refusals by the upstream broker.", outbox.refused)


def _people(status: Status) -> Iterator[str]:
    """The metrics of notifications and of remote commands."""

    def by_address(name: str, meaning: str, value: Callable[[NotifyStatus], float]) -> str:
        return _labelled(
            name, meaning, "address", {each.address: value(each) for each in status.notify}
        )

    yield by_address("notify_problem", "1 while it cannot be reached.", lambda a: bool(a.problem))
    yield by_address("notify_waiting", "Notifications not yet delivered.", lambda a: a.waiting)
    yield by_address("notify_sent_total", "Notifications delivered.", lambda a: a.sent)
    yield by_address("notify_dropped_total", "Incidents given up.", lambda a: a.dropped)
    for name, meaning, counts in (
        ("remote_commands_total", "Messages on the commands topic.", status.commands),
        ("answers_total", "Answers to notifications, and refused tokens.", status.answers),
    ):
        counts = counts or CommandCounts()
        outcomes = {"accepted": counts.accepted, "refused": sum(counts.refused.values())}
        yield _labelled(name, meaning, "outcome", outcomes)


def _with_zeros(keys: Iterable[str], counts: Mapping[str, int]) -> dict[str, int]:
    """The counts, with 0 for each key that has none yet.

    Prometheus's `increase` misses the first event of a series that does not start at 0.
    """
    return dict.fromkeys(keys, 0) | dict(counts)


def _single(name: str, meaning: str, value: float) -> str:
    return metric(f"stare_{name}", meaning, value)


def _labelled(name: str, meaning: str, label: str, values: Mapping[str, float]) -> str:
    """A metric with one label, and a series for each key of `values`."""
    return metric(f"stare_{name}", meaning, [({label: key}, n) for key, n in values.items()])
