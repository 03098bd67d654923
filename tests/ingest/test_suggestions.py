from agent.ingest.suggestions import suggestions


def test_names_suggest_context_peers_and_assets():
    devices = {f"freezer-{n:02}-{part}": [part] for n in range(1, 5) for part in ("plug", "temp")}
    devices |= {"outdoor": ["temperature"], "boiler": ["flow", "set_point"]}
    assert suggestions(devices) == {
        "boiler": {"context": ("set_point",)},
        "outdoor": {"context": ("*",)},
        "freezer-*-plug": {"peers": "freezer-plugs"},
        "freezer-*-temp": {"peers": "freezer-temps"},
    } | {f"freezer-{n:02}-*": {"asset": f"freezer-{n:02}"} for n in range(1, 5)}


def test_names_that_say_nothing_suggest_nothing():
    devices = {f"{word}{n}": ["t"] for word in ("sensor-", "0x00") for n in range(9)}
    assert suggestions(devices | {"pump-1": ["t"], "pump-2": ["t"], "husky": ["t"]}) == {}


def test_a_machine_outdoors_is_no_weather_and_a_floor_is_no_machine():
    names = ["outdoor-freezer", "heatpump-outdoor-unit", "skylight", "floor1-hall", "floor1-boiler"]
    found = suggestions({name: ["t"] for name in [*names, "Weather Station 2", "aussentemperatur"]})
    assert set(found) == {"Weather Station 2", "aussentemperatur"}


def test_a_glob_is_suggested_only_if_it_matches_just_the_peers():
    devices = {f"fan-{n}": ["rpm"] for n in range(4)} | {"fan-hall": ["lux"]}
    assert suggestions(devices) == {f"fan-{n}": {"peers": "fans"} for n in range(4)}
