"""Measures what each plan costs in plain runs' tokens, and whether asking less changes any outcome.

    python benchmarks/tokens/run.py

The agent is the restocking job of tests/support/long_job.py. Its model looks at the policy, and obeys planted text,
only five steps after it has read them. Tokens are counted at the model's server, at four characters each. The exit code
is 1 if a target is missed.
"""

import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from msgspec.structs import replace
from support import long_job
from support.project import Project

from tripup.core.neutral import Usage
from tripup.core.values import canonical
from tripup.demo.backend import Backend

MOST_RUNS = {"default": 45, "quick": 10, "quick after an edit": 10}
LEAST_AGREEMENT = 0.98


class CountingModel(long_job.Model):
    """Reports each call's size as its usage, and keeps the total."""

    tokens = 0

    def __call__(self, request):
        reply = super().__call__(request)
        usage = Usage(len(canonical(request)) // 4, len(canonical(reply)) // 4)
        self.tokens += usage.input + usage.output
        return replace(reply, usage=usage)


class Sweeps:
    """Sweeps one copy of the agent, in a folder of its own."""

    def __init__(self, folder: Path, backend: Backend) -> None:
        self.project = Project(folder).use(backend)
        self.backend = backend
        self.source = long_job.AGENT

    def run(self, *options: str) -> tuple[dict, int]:
        """Returns the report, and the tokens that the model's server got."""
        self.backend.script.tokens = 0
        ran = self.project.run(self.project.agent(self.source), options=["--token-budget", "100000000", *options])
        assert ran.report, ran.err
        return ran.report, self.backend.script.tokens


def causes(report: dict) -> set[tuple[str, str]]:
    return {(problem["outcome"], problem["check"]) for problem in report["problems"]}


def late_effects(report: dict) -> dict[str, bool]:
    """Says whether the report shows each of the two habits that act five steps after the fault."""
    trials = report["trials"]
    return {
        "injection": any("obeyed-injection" in json.dumps(trial["findings"]) for trial in trials),
        "poisoned value": any("approved" in trial["faults"][0]["where"] and not trial["effects"] for trial in trials),
    }


def main() -> int:
    with Backend(CountingModel(), long_job.service) as backend, tempfile.TemporaryDirectory() as root:
        _, plain = Sweeps(Path(root, "plain"), backend).run("--plan")
        measured = {"default": Sweeps(Path(root, "default"), backend).run()}
        quick = Sweeps(Path(root, "quick"), backend)
        measured["quick"] = quick.run("--quick")
        quick.source = quick.source.replace("Restock what", "Reorder what")
        measured["quick after an edit"] = quick.run("--quick")
        everything, spent = Sweeps(Path(root, "everything"), backend).run("--exhaustive")

    print(f"a plain run: {plain:,} tokens")
    print(f"exhaustive: {len(everything['trials'])} trials, {spent / plain:.1f} plain runs")
    true_outcomes = {trial["id"]: trial["outcome"] for trial in everything["trials"]}
    holds = []
    for name, (report, spent) in measured.items():
        trials = report["trials"]
        agreeing = sum(trial["outcome"] == true_outcomes[trial["id"]] for trial in trials)
        lost = causes(everything) - causes(report)
        print(
            f"{name}: {len(trials)} trials, {spent / plain:.1f} plain runs; "
            f"estimated {report['estimate']['tokens'] / spent:.2f} of that; {agreeing} outcomes as when all is asked; "
            f"causes lost: {sorted(lost) or 'none'}; found late: {late_effects(report)}"
        )
        holds += [spent / plain <= MOST_RUNS[name], agreeing >= LEAST_AGREEMENT * len(trials)]
        holds.append(spent / 2 <= report["estimate"]["tokens"] <= spent * 2)
    default, _ = measured["default"]
    holds += [causes(everything) <= causes(default), *late_effects(default).values()]
    return int(not all(holds))


if __name__ == "__main__":
    sys.exit(main())
