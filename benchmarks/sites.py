"""`fleet` and its page, with many simulated gateways on a real Mosquitto. Times are wall time."""

import argparse
import json
import resource
import statistics
import tempfile
import threading
import time
from pathlib import Path

import psutil

from support.broker import Mosquitto, wait_for
from support.office import Office, brief, listings, status, will

PATHS = (
    "/",
    "/?show=incidents&page=2",
    "/?q=site-7",
    "/site?name=site-5",
    "/metrics",
    "/api/fleet",
)
RUNS, REQUESTS = 5, 20
Messages = list[tuple[str, bytes]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=1000)
    sites = parser.parse_args().sites
    mixes = {
        "5% offline, 20% with 3 incidents": lambda n: None if n % 20 == 1 else 3 * (n % 5 == 0),
        "each with 20 incidents": lambda _: 20,
    }
    for title, incidents_of in mixes.items():
        print(f"\n{sites:,} sites, {title}")
        _measure([_messages(number, incidents_of(number)) for number in range(sites)])


def _messages(number: int, incidents: int | None) -> Messages:
    """A site's last will if `incidents` is None, and otherwise its status and its report."""
    site, ids = f"site-{number}", {"run": "9f2c41", "report": "3e5a689f"}
    if incidents is None:
        return listings(will(site, **ids))
    message = status(site, incidents=[brief(n) for n in range(incidents)]) | ids
    return listings(message, devices=[f"freezer-{n}" for n in range(40)])


def _measure(sites: list[Messages]) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(Path(folder, "broker")) as broker,
        broker.client() as client,
        # Nothing is ever due to this address, but the notifier tracks every incident and outage.
        Office(
            Path(folder, "office"),
            broker,
            notify=[{"url": f"json://127.0.0.1:{broker.guarded_port}", "after": "1d"}],
        ) as office,
    ):
        client.publish_all([each for messages in sites for each in messages], retain=True)
        assert len(json.loads(office.run("fleet", "--json").stdout)) == len(sites)
        for arguments in (["fleet"], ["fleet", "--json"]):
            times_s = _times_s(lambda a=arguments: office.run(*a).check_returncode(), RUNS)
            print(f"  {' '.join(arguments):<26}{_spread(times_s, 1, 's')}")
        peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
        print(f"  {'largest command so far':<26}{peak_mb:.0f} MB")
        office.serve()
        wait_for(lambda: len(json.loads(office.get("/api/fleet"))) == len(sites))
        stop = threading.Event()
        gateways = threading.Thread(target=_report_each_minute, args=[client, sites, stop])
        gateways.start()
        try:
            _measure_server(office)
        finally:
            stop.set()
            gateways.join()


def _measure_server(office: Office) -> None:
    server = psutil.Process(office.process.pid)
    for path in PATHS:
        times_s = _times_s(lambda path=path: office.get(path), REQUESTS, pause_s=0.25)
        print(f"  {path:<26}{_spread(times_s, 1000, 'ms')}")
    before_s = sum(server.cpu_times()[:2])
    time.sleep(10)
    print(f"  {'with no visitor':<26}{(sum(server.cpu_times()[:2]) - before_s) / 10:.1%} of a core")
    peak_kb = Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    print(f"  {'peak memory of --serve':<26}{int(peak_kb) * 1024 / 1e6:.0f} MB")


def _report_each_minute(client, sites: list[Messages], stop: threading.Event) -> None:
    online = [messages for messages in sites if len(messages) > 1]
    while not stop.is_set():
        for messages in online:
            if stop.wait(60 / len(online)):
                return
            client.publish_all(messages, retain=True)


def _times_s(job, count: int, pause_s: float = 0) -> list[float]:
    times_s = []
    for _ in range(count):
        time.sleep(pause_s)
        began_s = time.perf_counter()
        job()
        times_s.append(time.perf_counter() - began_s)
    return times_s


def _spread(times_s: list[float], scale: float, unit: str) -> str:
    median, slowest = scale * statistics.median(times_s), scale * max(times_s)
    return f"median {median:.3g} {unit}, slowest {slowest:.3g} {unit}"


if __name__ == "__main__":
    main()
