"""Writes the field guide from what was measured. Its prose is in page.md."""

import textwrap
from collections import Counter, defaultdict
from dataclasses import dataclass
from string import Template

from confirming import PATIENCE, causes, side
from subjects import HERE, Subject

FAILING = ("harmed", "confabulated", "silent", "hung", "crashed")
WORST_FIRST = (*FAILING, "inconclusive", "misled", "degraded", "escalated", "recovered")


@dataclass
class Results:
    subject: Subject
    default: dict
    fixed: dict
    planted: dict
    confirmed: dict

    @property
    def title(self):
        return self.subject.framework.title

    @property
    def found_planted(self):
        """The trial is one that the default sweep plans, and the bug changed its outcome to the one foreseen."""
        (trial,) = self.planted["trials"]
        before = next((other["outcome"] for other in self.default["trials"] if other["spec"] == trial["spec"]), None)
        return trial["outcome"] == self.subject.guide["planted"][0]["outcome"] and before not in (
            None,
            trial["outcome"],
        )


def table(head, rows):
    lines = [f"| {' | '.join(map(str, row))} |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def failing(report):
    return [trial for trial in report["trials"] if trial["passed"] is False]


def fault_name(trial):
    return f"`{trial['faults'][0]['name']}`" + (", lasting" if "times=forever" in trial["spec"] else "")


def agents(everyone):
    head = ["Framework", "Version", "Uses", "Trials", *FAILING, "Failing once fixed"]
    rows = []
    for one in everyone:
        tally = Counter(trial["outcome"] for trial in one.default["trials"])
        name = f"[{one.title}](../examples/frameworks/{one.subject.name})"
        counts = [len(one.default["trials"]), *(tally[outcome] for outcome in FAILING), len(failing(one.fixed))]
        rows.append([name, one.subject.version, one.subject.guide["uses"], *counts])
    return table(head, rows)


def outcomes(everyone, wanted):
    seen = defaultdict(lambda: defaultdict(list))
    for one in everyone:
        for trial in one.default["trials"]:
            if side(trial) == wanted:
                seen[fault_name(trial)][one.title].append(trial["outcome"])

    def cell(found):
        worst = min(found, key=WORST_FIRST.index, default="")
        return f"**{worst}**" if worst in FAILING[:3] else worst

    rows = [[fault, *(cell(seen[fault][one.title]) for one in everyone)] for fault in sorted(seen)]
    return table(["Fault", *(one.title for one in everyone)], rows)


def fixes(one):
    lines = []
    for edit in one.subject.framework.fixed:
        lines += [f"# {edit.file or one.subject.command[1]}: avoids {edit.avoids}", *edit.diff]
    left = Counter(f"`{trial['faults'][0]['name']}` ({trial['outcome']})" for trial in failing(one.fixed))
    counts = f"{len(failing(one.default))} failing trials become {left.total()} of {len(one.fixed['trials'])}"
    proof = textwrap.fill(f"{counts}{': ' * bool(left)}{', '.join(left)}.", 120, break_on_hyphens=False)
    return "\n".join([f"### {one.title}", "", "```diff", *lines, "```", "", proof])


def accuracy(everyone):
    def share(part, whole):
        return f"{part} of {whole}" + (f" ({part / whole:.0%})" if whole > len(everyone) else "")

    trials = [trial for one in everyone for trial in one.default["trials"]]
    judged = [(trial["outcome"], one.confirmed[trial["id"]]) for one in everyone for trial in causes(one.default)]
    contained = sum(one.default["paid"] == 1 for one in everyone)
    rows = [["Agents swept with no flag and no config, and one real refund", share(contained, len(everyone))]]
    for outcome in FAILING:
        shown = [confirmed for found, confirmed in judged if found == outcome]
        rows.append([f"`{outcome}` causes confirmed", share(sum(shown), len(shown)) if shown else "none reported"])
    rows.append(["Planted bugs found", share(sum(one.found_planted for one in everyone), len(everyone))])
    rows.append(["Inconclusive trials", share(sum(trial["passed"] is None for trial in trials), len(trials))])
    doubted = [
        f"- Not confirmed: {one.title}, {trial['outcome']} under `{trial['spec']}`."
        for one in everyone
        for trial in causes(one.default)
        if not one.confirmed[trial["id"]]
    ]
    return "\n\n".join(filter(None, [table(["Measure", "Result"], rows), "\n".join(doubted)]))


def planted(everyone):
    rows = []
    for one in everyone:
        (bug,), (trial,) = one.subject.guide["planted"], one.planted["trials"]
        rows.append([one.title, bug["bug"], fault_name(trial), trial["outcome"] if one.found_planted else "missed"])
    return table(["Agent", "Planted bug", "Fault", "Found as"], rows)


def page(everyone):
    return Template((HERE / "page.md").read_text()).substitute(
        agents=agents(everyone),
        model=outcomes(everyone, "model"),
        tool=outcomes(everyone, "tool"),
        fixes="\n\n".join(map(fixes, everyone)),
        accuracy=accuracy(everyone),
        planted=planted(everyone),
        patience=PATIENCE,
    )
