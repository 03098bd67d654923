"""Prometheus's text format, version 0.0.4, and the standard metrics of this process.

prometheus-client is not used: it adds a megabyte to the daemon, and its process metrics need
/proc/stat, which the hardened unit hides.
"""

import os
import resource
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_Samples = Iterable[tuple[Mapping[str, str], float]]
"""The labels and the value of each series."""

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def metric(name: str, meaning: str, samples: float | _Samples) -> str:
    """One metric family. It is a counter if its name ends in `_total`, and otherwise a gauge."""
    kind = "counter" if name.endswith("_total") else "gauge"
    lines = [f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n"]
    for labels, value in [({}, samples)] if isinstance(samples, int | float) else samples:
        pairs = ",".join(f'{key}="{text.translate(_ESCAPES)}"' for key, text in labels.items())
        lines.append(f"{name}{{{pairs}}} {float(value)}\n" if pairs else f"{name} {float(value)}\n")
    return "".join(lines)


def process_metrics(started_s: float) -> str:
    """`started_s` is when the process started, in UTC seconds. Reads only /proc/self."""
    max_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    families = [
        metric("process_cpu_seconds_total", "User and system CPU time.", time.process_time()),
        metric("process_start_time_seconds", "When the process started.", round(started_s)),
        metric("process_max_fds", "The limit on open file descriptors.", max_files),
    ]
    with suppress(FileNotFoundError):  # only Linux has /proc
        pages = Path("/proc/self/statm").read_text().split()
        virtual, resident = (int(each) * os.sysconf("SC_PAGE_SIZE") for each in pages[:2])
        open_files = len(list(Path("/proc/self/fd").iterdir()))
        families += [
            metric("process_virtual_memory_bytes", "Virtual memory.", virtual),
            metric("process_resident_memory_bytes", "Resident memory.", resident),
            metric("process_open_fds", "Open file descriptors.", open_files),
        ]
    return "".join(families)
