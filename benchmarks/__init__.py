"""Measurements of speed, memory, delivery and detection quality. See docs/benchmarks.md."""

import os
import sys
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The benchmarks start brokers and daemons with the tests' own helpers.
sys.path.append(str(Path(__file__).parent.parent / "tests"))
