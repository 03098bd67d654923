"""Runs every benchmark, each in a process of its own."""

import argparse
import subprocess
import sys

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "--data", required=True, help="the folder that holds stare/, recordings/, field/ and sites/"
)
parser.add_argument("--java", help="the src folder of a compiled copy of kaist-dmlab/STARE")
given = parser.parse_args()
data = ["--data", given.data]
runs = [
    ["stare", *data, *(["--java", given.java] if given.java else [])],
    ["engine", *data],
    ["calls"],
    ["quality", *data],
    ["detection", *data],
    *([name] for name in ("daemon", "pages", "replay", "history", "sites", "cluster", "messages")),
    *([name] for name in ("chaos", "truth", "sd_card", "soak")),
]
failed = []
for name, *options in runs:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *options]).returncode:
        failed.append(name)
sys.exit(f"These failed: {', '.join(failed)}" if failed else 0)
