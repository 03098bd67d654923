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
        _one("problems", "Faults of the agent itself.", len(status.problems)),
        _one("http_dropped_clients_total", "HTTP clients cut off.", http_dropped),
        *_input(status),
        *_detection(status),
        *_delivery(status),
        *_people(status),
        process_metrics(status.time.timestamp() - status.uptime_s),
    ]
    return "".join(families).encode()


def _input(status: Status) -> Iterator[str]:
    counts, inbox = status.counts, status.inbox
    yield _one("messages_total", "Messages handled.", counts.messages)
    yield _each("ignored_messages_total", "Messages that are no reading.", "reason", counts.ignored)
    rejected = _all(get_args(RejectedReason), counts.rejected)
    yield _each("rejected_messages_total", "Broken messages.", "reason", rejected)
    yield _one("faulty_values_total", "Values null, not finite or invalid.", counts.faulty_values)
    yield _one("refused_values_total", "Values of fields past the limit.", counts.refused_fields)
    yield _one("inbox_messages", "Messages waiting to be handled.", inbox.queued)
    yield _one("inbox_dropped_messages_total", "Messages lost to a full inbox.", inbox.dropped)
    yield _one(
        "redelivered_messages_total", "Messages delivered twice, and skipped.", inbox.repeated
    )


def _detection(status: Status) -> Iterator[str]:
    counts = status.counts
    states = _all(get_args(DeviceState), Counter(device.state for device in status.devices))
    still_open = _all(get_args(Kind), Counter(incident.kind for incident in status.incidents))
    opened = _all(get_args(Kind), counts.incidents)
    alerts = _all(("mahalanobis", "stare"), counts.alerts)
    stale = sum(len(device.stale) for device in status.devices)
    withheld = sum(len(device.withheld) for device in status.devices)
    unacknowledged = sum(incident.acknowledged is not True for incident in status.incidents)
    yield _one("readings_total", "Readings judged.", counts.readings)
    yield _each("devices", "Devices in each state.", "state", states)
    yield _one("stale_fields", "Fields that are not being judged.", stale)
    yield _one("evicted_devices_total", "Devices that gave way at max_devices.", counts.evicted)
    yield _each("alerts_total", "Alerts, those in digests included.", "detector", alerts)
    yield _one("folded_alerts_total", "Alerts folded into a digest.", counts.folded)
    yield _one("muted_alerts_total", "Alerts withheld by a mute.", counts.muted)
    yield _each("incidents_total", "Incidents opened.", "kind", opened)
    yield _each("open_incidents", "Incidents open now.", "kind", still_open)
    yield _one("unacknowledged_incidents", "Open and not acknowledged.", unacknowledged)
    yield _one("withheld_incidents", "Held back by a mute now.", withheld)
    yield _one("model_errors_total", "Failures of a device's model.", counts.model_errors)


def _delivery(status: Status) -> Iterator[str]:
    links, outbox = {"local": status.local, "upstream": status.upstream}, status.outbox
    up = {name: link.connected for name, link in links.items()}
    troubled = {name: link.problem is not None for name, link in links.items()}
    connects = {name: link.connects for name, link in links.items()}
    yield _each("link_up", "1 while connected to the broker.", "link", up)
    yield _each("link_problem", "1 while the status names a fault of the link.", "link", troubled)
    yield _each("link_connects_total", "Connections made to the broker.", "link", connects)
    yield _one("outbox_messages", "Messages waiting to go upstream.", outbox.queued)
    yield _one("outbox_bytes", "Size of the messages waiting.", outbox.queued_bytes)
    yield _one("outbox_delivered_messages_total", "Messages acknowledged.", outbox.delivered)
    yield _one("outbox_dropped_messages_total", "Messages lost to a full outbox.", outbox.dropped)
    yield _one("outbox_refusals_total", "Refusals by the upstream broker.", outbox.refused)


def _people(status: Status) -> Iterator[str]:
    def by_address(name: str, meaning: str, value: Callable[[NotifyStatus], float]) -> str:
        return _each(
            name, meaning, "address", {each.address: value(each) for each in status.notify}
        )

    yield by_address("notify_problem", "1 while it cannot be reached.", lambda a: bool(a.problem))
    yield by_address("notify_waiting", "Notifications not yet delivered.", lambda a: a.waiting)
    yield by_address("notify_sent_total", "Notifications delivered.", lambda a: a.sent)
    yield by_address("notify_dropped_total", "Incidents given up.", lambda a: a.dropped)
    commands = status.commands or CommandCounts()
    outcomes = {"accepted": commands.accepted, "refused": sum(commands.refused.values())}
    yield _each("remote_commands_total", "Messages on the commands topic.", "outcome", outcomes)


def _all(keys: Iterable[str], counts: Mapping[str, int]) -> dict[str, int]:
    """A series that starts at 0 lets `increase` see its first event."""
    return dict.fromkeys(keys, 0) | dict(counts)


def _one(name: str, meaning: str, value: float) -> str:
    return metric(f"stare_{name}", meaning, value)


def _each(name: str, meaning: str, label: str, values: Mapping[str, float]) -> str:
    return metric(f"stare_{name}", meaning, [({label: key}, n) for key, n in values.items()])
