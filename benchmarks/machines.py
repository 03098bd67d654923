"""Simulated equipment. Each function yields one reading a minute, from a Monday at midnight.

`fault` names what goes wrong, and `on(minute)` says whether it has. Sizes, set points and
schedules are drawn from `r`, so every seed is another site.
"""

import math

DAY = 1440


def weather(r):
    """The outside temperature: a daily swing, fronts, and spring coming."""
    front, minute = 0.0, 0
    while True:
        front += r.gauss(0, 0.06) - front / 4000
        yield 3 + 0.12 * minute / DAY + 3.5 * math.sin((minute / DAY - 0.375) * math.tau) + front
        minute += 1


def working(minute, first, last):
    return minute // DAY % 7 < 5 and first <= minute % DAY / 60 < last


def freezer(r, fault, on):
    """A walk-in freezer: thermostat, timed defrosts, and a door that opens in working hours."""
    target, every, offset = r.choice([-18, -20, -23]), r.choice([360, 480]), r.randrange(360)
    size = r.uniform(900, 3000)
    air = goods = coil = target
    ice = door = faulty = 0
    calls = False
    for minute, outside in enumerate(weather(r)):
        faulty += on(minute)
        now = fault if on(minute) else None
        if door:
            door -= 1
        elif working(minute, 6, 18) and r.random() < 1 / 40:
            door = r.choice([1, 1, 1, 2, 2, 3, 6])
        defrosts = (minute - offset) % every < 25
        heats = defrosts and now != "heater"
        capacity = 1 - 0.45 * faulty / (21 * DAY) if now == "leak" else 1
        calls = air > target + 1 or (calls and air > target - 1)
        runs = calls and not defrosts and now != "compressor"
        ice = ice * 0.8 if heats else ice + 0.00006 + 0.0002 * bool(door or now == "door")
        leak = 0.0035 + (0.014 if door else 0.005 if now == "door" else 0)
        air += (14 + 0.4 * outside - air) * leak + (goods - air) * 0.02
        air += 0.17 * heats - runs * 0.36 * capacity / (1 + ice)
        goods += (air - goods) * 0.002
        towards = 12 if heats else air - 8 * capacity - 3 * ice if runs else air - 0.5
        coil += (towards - coil) * (0.12 if heats else 0.35)
        watts = size * (1 + 0.01 * outside) * (0.75 + 0.25 * capacity) if runs else 6
        yield {
            "air": round(air + r.gauss(0, 0.05), 1),
            "coil": round(coil + r.gauss(0, 0.1), 1),
            "power": round(watts * r.gauss(1, 0.015)),
        }


def office(r, fault, on):
    """Heating with a night and weekend setback."""
    first, last, comfort = r.choice([5, 6]), r.choice([18, 19]), r.uniform(20.5, 22.5)
    temperature, co2, people = 17.0, 420.0, 1.0
    for minute, outside in enumerate(weather(r)):
        now = fault if on(minute) else None
        if minute % DAY == 0:
            people = r.uniform(0.6, 1.1)
        present = people * working(minute, 8, 17)
        wanted = comfort if working(minute, first, last) or now == "left-on" else comfort - 5
        power = 0 if now == "boiler" else max(0, min(40, 20 * (wanted - temperature)))
        temperature += (outside - temperature) * 0.0008 + power * 0.0011 + present * 0.003
        co2 += (420 + 600 * present - co2) * 0.02
        yield {
            "temperature": round(temperature + r.gauss(0, 0.04), 1),
            "heating": round(power * r.gauss(1, 0.02), 1),
            "co2": round(co2 + r.gauss(0, 10)),
        }


def water(r, fault, on):
    """An office's water meter: a running total of litres."""
    total, busy, minute = r.uniform(1e4, 9e5), r.uniform(0.3, 0.6), 0
    while True:
        rate = busy * (1.8 if working(minute, 12, 13.5) else 1) if working(minute, 7, 18) else 0.002
        total += sum(r.choice([2, 6, 6, 9, 15]) for _ in range(3) if r.random() < rate / 3)
        if on(minute):
            total += {"toilet": 4, "burst": 12}[fault] * r.gauss(1, 0.15)
        yield {"litres": int(total)}
        minute += 1


def press(r, fault, on):
    """A machine that is off, idle, or running one of three products, in weekday shifts."""
    products = [(r.uniform(7, 16), rpm, rpm / r.uniform(520, 600)) for rpm in (900, 1200, 1450)]
    product, last = products[0], r.choice([14, 22])
    idle = faulty = minute = 0
    temperature = 18.0
    while True:
        faulty += on(minute)
        now = fault if on(minute) else None
        shift = working(minute, 6, last) and now != "no-start"
        if idle:
            idle -= 1
        elif shift and r.random() < 1 / 400:
            product, idle = r.choice(products), 40
        elif shift and r.random() < 1 / 120:
            idle = r.randint(3, 15)
        runs = shift and not idle and not working(minute, 12, 12.5)
        power, rpm, vibration = product if runs else (1.8, 0, 0.25) if shift else (0.1, 0, 0.05)
        if runs and now == "bearing":
            vibration *= 1.02 ** (faulty / DAY)
        temperature += (18 + 2 * power - temperature) * 0.02
        yield {
            "power": round(power * r.gauss(1, 0.03), 2),
            "rpm": round(rpm * r.gauss(1, 0.004)),
            "vibration": round(vibration * r.gauss(1, 0.05), 2),
            "temperature": round(temperature + r.gauss(0, 0.1), 1),
        }
        minute += 1


def store_room(r, fault, on):
    """An unheated room that follows the weather a little."""
    base, temperature, faulty = r.uniform(14, 20), None, 0
    for minute, outside in enumerate(weather(r)):
        faulty += on(minute)
        follows = base + 0.25 * outside
        temperature = follows if temperature is None else temperature + (follows - temperature) / 90
        extra = {"creep": faulty / DAY, "warms": 8 * min(faulty / 120, 1)}[fault] * on(minute)
        yield {
            "temperature": round(temperature + extra + r.gauss(0, 0.05), 1),
            "humidity": round(50 - 1.2 * (temperature + extra - base) + r.gauss(0, 0.6)),
        }


def air_compressor(r, fault, on):
    """Loads and unloads between two pressures, against a demand in shifts and small leaks."""
    size, leaks, last = r.uniform(15, 45), r.uniform(0.06, 0.12), r.choice([14, 22])
    pressure, oil, demand, loaded, faulty = 7.0, 60.0, 0.0, False, 0
    for minute, outside in enumerate(weather(r)):
        faulty += on(minute)
        now = fault if on(minute) else None
        demand += ((0.45 if working(minute, 6, last) else 0) * r.uniform(0, 2) - demand) * 0.1
        loaded = (pressure < 6.6 or (loaded and pressure < 7.6)) and now != "trip"
        pressure += 0.12 * (loaded - (demand + leaks + 0.22 * (now == "hose")) * pressure / 7)
        fouling = 0.9 * faulty / DAY if now == "cooler" else 0
        oil += (55 + 0.3 * outside + 25 * loaded + fouling - oil) * 0.05
        yield {
            "pressure": round(pressure + r.gauss(0, 0.01), 2),
            "power": round(size * (1 if loaded else 0.02) * r.gauss(1, 0.02), 1),
            "oil": round(oil + r.gauss(0, 0.2), 1),
        }


def air_handler(r, fault, on):
    """A fan on a time switch, whose speed follows the demand, with a filter and a heating coil."""
    first, last, drop = r.choice([5, 6, 7]), r.choice([18, 20]), r.uniform(80, 160)
    demand, supply, faulty = 0.0, 18.0, 0
    for minute, outside in enumerate(weather(r)):
        faulty += on(minute)
        now = fault if on(minute) else None
        demand += r.gauss(0, 0.008) - demand / 200
        speed = min(1, 0.75 + demand) * (working(minute, first, last) or now == "override")
        flow = speed * (0.6 if now == "belt" else 1)
        clog = 1 + 0.03 * faulty / DAY * (now == "filter")
        wanted = outside + 4 if now == "valve" else 19
        supply += ((wanted if speed else 16) - supply) * (0.2 if speed else 0.01)
        yield {
            "speed": round(100 * speed),
            "flow": round(5000 * flow * r.gauss(1, 0.02)),
            "filter": round(drop * clog * flow**1.7 * r.gauss(1, 0.02)),
            "supply": round(supply + r.gauss(0, 0.1), 1),
        }


def boiler(r, fault, on):
    """A burner that holds a flow temperature, which is set by the weather."""
    size, flow, burns = r.uniform(40, 120), 55.0, False
    for minute, outside in enumerate(weather(r)):
        now = fault if on(minute) else None
        wanted, band = 60 - 0.8 * outside, 0.7 if now == "short-cycles" else 4
        burns = (flow < wanted - band or (burns and flow < wanted + band)) and now != "lockout"
        flow += 0.6 * burns - (flow - 20) * (0.0075 if working(minute, 6, 20) else 0.0055)
        yield {
            "flow": round(flow + r.gauss(0, 0.1), 1),
            "gas": round(size * burns * r.gauss(1, 0.01), 1),
            "pressure": round(1.2 + 0.008 * flow - 0.6 * (now == "burst") + r.gauss(0, 0.01), 2),
        }


def oven(r, fault, on):
    """A bakery's oven, heated from early morning on six days a week."""
    first, wanted, temperature, heats = r.choice([2, 3, 4]), r.choice([200, 230]), 22.0, False
    minute = 0
    while True:
        now = fault if on(minute) else None
        bakes = minute // DAY % 7 < 6 and first <= minute % DAY / 60 < 12
        heats = (bakes or now == "left-on") and temperature < wanted + (4 if heats else -4)
        power = 24 * heats * (2 / 3 if now == "element" else 1)
        temperature += 0.2 * power - (temperature - 22) * 0.008
        temperature -= 25 * (bakes and temperature > 150 and r.random() < 1 / 35)
        yield {
            "temperature": round(temperature + r.gauss(0, 0.5)),
            "power": round(power * r.gauss(1, 0.01), 1),
        }
        minute += 1


def greenhouse(r, fault, on):
    """Heated at night and vented by day, under a sky that differs every day."""
    least, temperature, sky, cloud = r.uniform(14, 17), 16.0, 1.0, 0.0
    for minute, outside in enumerate(weather(r)):
        now = fault if on(minute) else None
        if minute % DAY == 0:
            sky = r.uniform(0.25, 1)
        cloud += r.gauss(0, 0.03) - cloud / 40
        sun = max(0, math.sin((minute / DAY - 0.27) * math.tau) - 0.1) * sky * max(0.2, 1 + cloud)
        heating = 0 if now == "heater" else max(0, min(0.35, 0.2 * (least - temperature)))
        vents = max(0, temperature - 24) * 0.08
        temperature += (outside - temperature) * 0.01 + 0.4 * sun + heating - vents
        yield {
            "temperature": round(temperature + r.gauss(0, 0.1), 1),
            "humidity": round(min(100, 112 - 2 * temperature + r.gauss(0, 1.5))),
            "light": round(700 * sun),
        }


def sump(r, fault, on):
    """A pit that fills, more by day, and a pump that empties it."""
    inflow, level, pumps, faulty = r.uniform(0.6, 1.1), 50.0, False, 0
    minute = 0
    while True:
        faulty += on(minute)
        now = fault if on(minute) else None
        pumps = (level > 80 or (pumps and level > 30)) and now != "float"
        rate = 4 * (1 - 0.025 * faulty / DAY * (now == "impeller"))
        fills = inflow * (1 + 0.4 * math.sin((minute / DAY - 0.3) * math.tau)) * r.uniform(0.5, 1.5)
        level = min(200, level + fills - rate * pumps)
        yield {
            "level": round(level + r.gauss(0, 0.4)),
            "current": round(6.5 * pumps * r.gauss(1, 0.02), 1),
        }
        minute += 1


# machine, fault, first day, hour, hours that it lasts, hours within which it must be reported
FAULTS = [
    (freezer, "leak", 28, 0, 21 * 24, 16 * 24),
    (freezer, "heater", 30, 0, 5 * 24, 36),
    (freezer, "door", 30, 18, 12, 5),
    (freezer, "compressor", 30, 2, 8, 2),
    (office, "left-on", 32, 19, 58, 20),
    (office, "boiler", 35, 5, 14, 4),
    (water, "toilet", 30, 20, 5 * 24, 8),
    (water, "burst", 30, 22, 8, 3),
    (press, "bearing", 28, 0, 21 * 24, 15 * 24),
    (press, "no-start", 35, 6, 8, 3),
    (store_room, "creep", 28, 0, 20 * 24, 10 * 24),
    (store_room, "warms", 16, 3, 12, 3),
]
MORE_FAULTS = [
    (air_compressor, "hose", 30, 15, 4 * 24, 20),
    (air_compressor, "cooler", 28, 0, 21 * 24, 16 * 24),
    (air_compressor, "trip", 29, 9, 6, 2),
    (air_handler, "override", 31, 12, 4 * 24, 14),
    (air_handler, "belt", 29, 10, 48, 4),
    (air_handler, "filter", 28, 0, 21 * 24, 15 * 24),
    (air_handler, "valve", 30, 9, 30, 3),
    (boiler, "short-cycles", 30, 8, 24, 6),
    (boiler, "lockout", 30, 23, 9, 3),
    (boiler, "burst", 20, 13, 12, 2),
    (oven, "left-on", 33, 12, 38, 8),
    (oven, "element", 29, 0, 4 * 24, 60),
    (greenhouse, "heater", 30, 20, 11, 4),
    (sump, "float", 30, 4, 8, 3),
    (sump, "impeller", 28, 0, 21 * 24, 16 * 24),
]
