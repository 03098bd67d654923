"""Generated sensor signals."""

import numpy as np

DAY_S = 86400


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def correlated_in_time(count, memory, seed=0):
    """An AR(1) process of unit variance."""
    level, values = 0.0, []
    for step in noise(count, seed=seed) * (1 - memory**2) ** 0.5:
        values.append(level := memory * level + step)
    return np.array(values)


def room(days, every_s, seed=0):
    """Temperature and humidity with a daily cycle."""
    daily = np.sin(np.arange(0, days * DAY_S, every_s) * 2 * np.pi / DAY_S + seed)
    rows = np.c_[21 + 2 * daily, 45 - 4 * daily] + noise(len(daily), 2, seed=seed) * [0.1, 0.8]
    return rows.round(1)


def freezer(hours, every_s, defrost_every_h=None, stops_at_h=None, seed=0):
    """Temperature and current. The compressor runs for 15 minutes in about every 40."""
    random = np.random.default_rng(seed)
    temperature, running, rows = -19.0, False, []
    for time_s in range(0, int(hours * 3600), min(every_s, 10)):
        running = temperature > -18 or (running and temperature > -20)
        per_minute = -2 / 15 if running else 2 / 25
        if defrost_every_h and (time_s / 3600 + 0.4) % defrost_every_h < 0.4:
            running, per_minute = False, 0.6
        elif stops_at_h and time_s >= stops_at_h * 3600:
            running, per_minute = False, (18 - temperature) / 460
        elif temperature > -17:
            per_minute = -0.4
        temperature += per_minute * min(every_s, 10) / 60 * random.uniform(0.7, 1.3)
        if time_s % every_s == 0:
            rows.append((temperature, 4.0 if running else 0.2))
    return (np.array(rows) + noise(len(rows), 2, seed=seed) * [0.05, 0.03]).round(2)
