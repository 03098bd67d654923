"""The broker's retained messages, which it hands over at each subscription.

Such a message is the last word on its values, but of unknown age. So the values that differ from
those known reach the limits and the history. They are no sign of life, and the models do not
get them.
"""

from agent.config.detection import DeviceSettings
from agent.engine.device import Device
from agent.engine.sample import Sample
from agent.engine.sensor_faults import KNOWN_GAPS
from agent.engine.timing import sensor_time_s
from agent.model.clocks import GatewayTime
from agent.model.readings import Reading
from agent.model.words import as_text


def shows_danger(retained: Reading, settings: DeviceSettings) -> bool:
    """Whether an alarm is on, or a state is wrong. Only that gives an unknown device a place.

    Such a sensor may never say it again. One that sends numbers soon will, unless it is long gone.
    """
    for name, sent in (retained.values | retained.states | retained.texts).items():
        if any(
            each.is_on_text and each.forbids(as_text(sent)) for each in settings.limits_of(name)
        ):
            return True
    for name, state in retained.states.items():
        limits = settings.limits_of(name)
        if any(limit.state == (not state) for limit in limits):
            return True
        if state and name in retained.alarms and not limits:
            return True
    return False


def take_retained(device: Device, retained: Reading, topic: str, now: GatewayTime) -> None:
    device.flush_joiner(now)
    values = retained.values | {name: float(state) for name, state in retained.states.items()}
    if device.limits.of_texts:
        sample = device.limits.with_texts(Sample(retained, device.clock.at(now), values, ()))
        retained, values = sample.reading, sample.values
    if news := {name: x for name, x in values.items() if _is_news(device, name, x, retained)}:
        # A stated time is believed as far back as the device's last message.
        when = device.clock.at(now)
        age_s = max(now.utc_s - (retained.time_s or now.utc_s), 0.0)
        when = when.moved_to(max(when.device_s - age_s, min(device.heard_s, when.device_s)))
        sample = device.admit_fields(Sample(retained, when, news, ()), now)
        device.topic = device.topic or topic
        device.limits.check(sample)
        for name, value in sample.values.items():
            device.fields.by_name[name].topic = topic
            device.fields.by_name[name].hold(value, when.utc_s)
            device.aggregates.add(name, value, when)
        device.touch()
    for name in values.keys() & device.fields.known:
        device.fields.by_name[name].retained = values[name]


def _is_news(device: Device, name: str, value: float, retained: Reading) -> bool:
    """Whether a retained value is valid, differs from the field's, and may well be newer.

    A sensor that has stopped retaining leaves its last retained message behind for good. So a
    number is no news if it was the retained one last time too. And where the next number is due
    anyway, a retained one counts only if it breaks a limit.
    """
    field, stated_s = device.fields.by_name.get(name), sensor_time_s(retained)
    if not device.sensor_faults.is_valid(name, value):
        return False
    if field is None or field.value is None:
        return True
    is_same = value == field.value and retained.texts.get(name) == field.text
    if is_same or (stated_s is not None and stated_s <= field.stated_s):
        return False
    cadence = field.cadence
    if field.kind == "number" and value == field.retained:
        return False
    if field.kind == "number" and len(cadence.gaps_s) >= KNOWN_GAPS and cadence.is_even():
        checks = device.limits.of_readings.get(name, ())
        return any(not check.bounds.holds(value) for check in checks)
    return True
