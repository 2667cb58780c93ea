"""Prints tripup's speed targets, each as a ratio measured side by side. Run it on an idle machine."""

import argparse
import os
import platform
import sys
from pathlib import Path

import grading
import growth
import proxying
import sandboxing
import sweeps

MEASURES = {
    "help": sweeps.help_time,
    "sweep": sweeps.trials_per_plain_run,
    "waits": sweeps.waits,
    "throughput": proxying.throughput,
    "stream": proxying.chunk_delay,
    "steps": growth.with_steps,
    "trials": growth.with_trials,
    "traces": grading.with_traces,
    "spread": sweeps.spread_digests,
    "cold": sweeps.fast_against_cold,
    "sandbox": sandboxing.against_none,
    "cores": sandboxing.with_cores,
    "files": sandboxing.with_files,
    "hanging": sandboxing.hanging,
}


def main():
    frameworks = Path(__file__).resolve().parents[2] / "examples" / "frameworks"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=f"default: all of {', '.join(MEASURES)}")
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has the agents' frameworks")
    parser.add_argument("--agent", action="append", type=Path, help="a refund agent, in place of the examples")
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"), help="where the peers get installed")
    parser.add_argument("--other", help="another tripup program, for `sandbox` to compare with")
    options = parser.parse_args()
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"there is no measure named {min(unknown)}")
    default = [frameworks / name / "agent.py" for name in ("langgraph", "openai-agents")]
    options.agent = [path.resolve() for path in options.agent or default]
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}")
    for name in options.measures or MEASURES:
        for line in MEASURES[name](options):
            print(f"{name:<11} {line}", flush=True)


if __name__ == "__main__":
    main()
