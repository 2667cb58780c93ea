"""The offline rules stay within the thresholds of their benchmark."""

import subprocess
import sys
from pathlib import Path

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "verdicts" / "rules.py"


def test_the_thresholds_hold_and_no_check_raises():
    ran = subprocess.run([sys.executable, BENCHMARK], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
