"""`tripup review`: settle the gray cases."""

import argparse
import getpass
import shlex
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tripup.config.gate import Gate
from tripup.config.load import load_config
from tripup.core import words
from tripup.core.terminal import Style, say
from tripup.core.text import clip, count
from tripup.errors import TripupError
from tripup.report import files, json_report, review_queue
from tripup.report.review_queue import ReviewCase
from tripup.review import decisions
from tripup.review.decisions import FAIL, PASS, VERDICTS, Decision, Decisions
from tripup.review.traces.stored import find_run, grader_of, submissions, updated
from tripup.store.catalog.store import Catalog, Run

_FORGET = "forget"
_DIGEST = 16  # digits of a case's evidence, which may stand for an id
_KEYS = {"p": PASS, "f": FAIL, "s": "skip", "": "skip", "m": "more", "q": "quit"}
_PROMPT = "[p]ass, [f]ail, an outcome's name, [m]ore, [s]kip or [q]uit; a note may follow: "


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="*", help="a trial's id, or any unique start of it (default: all)")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--run", metavar="RUN", help="a run's id, or its build's label (default: the latest)")
    source.add_argument("--report", metavar="FILE", type=Path, help="the JSON report of a run in CI, or of `grade`")
    group = parser.add_argument_group("listing or deciding without being prompted")
    action = group.add_mutually_exclusive_group()
    action.add_argument("--list", action="store_true", help="print the cases, and who decided each")
    action.add_argument("--json", metavar="FILE", nargs="?", const=files.STDOUT, help="the same, as JSON")
    for name, meaning in {PASS: "the doubt is false", FAIL: "the doubt is true", _FORGET: "drop the decision"}.items():
        action.add_argument(f"--{name}", dest="verdict", action="store_const", const=name, help=meaning)
    action.add_argument("--as", dest="verdict", metavar="OUTCOME", choices=VERDICTS, help="give it this outcome")
    group.add_argument("--note", metavar="TEXT", default="", help="the reason for the decision")
    parser.add_argument("--by", metavar="NAME", help="who decides (default: git's user.name, or the login name)")


@dataclass
class ReviewSession:
    root: Path
    gate: Gate
    by: str
    catalog: Catalog | None = None  # these two, unless the cases come from a report
    run: Run | None = None

    @property
    def decided(self) -> Decisions:
        """Read each time, since a review takes a while, and the file may change meanwhile."""
        return decisions.load(self.root / self.gate.reviews)

    def decide(self, case: ReviewCase, verdict: str, note: str) -> str:
        decided, trial = self.decided, case.trial
        if verdict != _FORGET:
            now = datetime.now(UTC).replace(microsecond=0)
            decided[trial.evidence] = Decision(
                evidence=trial.evidence,
                checks=case.doubts,
                verdict=verdict,
                by=self.by or _user(self.root),
                at=now,
                note=note,
                trial=trial.id,
                fault=trial.spec,
            )
        elif not decided.pop(trial.evidence, None):
            raise TripupError(f"{self.gate.reviews} has no decision on {trial.id}, so there is none to forget.")
        files.check_writable(str(self.root / self.gate.reviews), "[gate] reviews")
        review_queue.save(self.root / self.gate.reviews, decided)
        return f"{clip(trial.id)}: {self._refile(case, decided) or f'{verdict}, from the next run on'}"

    def _refile(self, case: ReviewCase, decided: Decisions) -> str:
        """Bring the stored run up to date, where it has the histories for that."""
        if not (self.catalog and self.run and self.catalog.find_history(self.run.id, case.trial.index)):
            return ""
        grader = grader_of(self.run, decided)
        try:
            stored = list(submissions(self.catalog, self.run, self.root, case.trials.__contains__))
        except TripupError:  # its recording is gone; the decision is kept all the same
            return ""
        case.trials = [updated(trial, grader.grade(submission)) for trial, submission in stored]
        for trial in case.trials:
            self.catalog.update_trial(self.run.id, trial)
        return f"now {words.listed(dict.fromkeys(now.outcome.value for now in case.trials))}"

    def story(self, case: ReviewCase, style: Style, full: bool = False) -> list[str]:
        history = baseline = None
        if self.catalog and self.run:
            history = self.catalog.find_history(self.run.id, case.trial.index)
            baseline = self.catalog.find_baseline(self.run.id, case.trial.scenario)
        told = review_queue.timeline_lines(case, history, baseline, style, full)
        return [*told, *([""] if told else []), *review_queue.listing(case, self.decided, style)]


def execute(args: argparse.Namespace) -> int:
    if args.verdict and not args.ids:
        raise TripupError("name the trials to decide, as in `tripup review 7c1e --pass`. --list shows them.")
    if args.by is not None and not args.by.strip():
        raise TripupError("--by takes the name of whoever decides.")
    if args.json:
        files.check_writable(args.json, "--json")
    root = Path.cwd()
    desk = ReviewSession(root, load_config(root).gate, args.by or "")
    with ExitStack() as stack:
        if args.report:
            cases = review_queue.cases_in(review_queue.reported_trials(args.report))
        else:
            try:
                desk.catalog = stack.enter_context(Catalog.open(root, create=False))
            except TripupError as error:
                raise TripupError(f"{error} For traces, give the report of `tripup grade` to --report.") from None
            is_trial = args.ids and not args.run and len(args.ids[0]) != _DIGEST
            latest = desk.catalog.find_trial(args.ids[0]).run if is_trial else "last"
            desk.run = find_run(desk.catalog, args.run or latest)
            cases = review_queue.cases_in(desk.catalog.trials(desk.run.id))
        chosen = list({case.trial.evidence: case for case in (_named(name, cases) for name in args.ids)}.values())
        style, decided = Style.of(sys.stdout), desk.decided
        if args.verdict:
            say(sys.stdout, (style(desk.decide(case, args.verdict, args.note)) for case in chosen))
        elif args.json:
            files.write(args.json, json_report.pretty(_as_json(chosen or cases, decided)))
            return 0
        elif args.list or not (sys.stdin and sys.stdin.isatty()):
            for case in chosen or cases:
                say(
                    sys.stdout,
                    [*(desk.story(case, style) if chosen else review_queue.listing(case, decided, style)), ""],
                )
        else:
            _walk(desk, chosen or [case for case in cases if case.is_open(decided)], style)
        say(sys.stdout, [style(_tally(cases, desk, args.report))])
    return 0


def _named(name: str, cases: list[ReviewCase]) -> ReviewCase:
    whole = [case for case in cases if name in (case.trial.evidence, *(trial.id for trial in case.trials))]
    found = whole or [case for case in cases if any(t.id.lower().startswith(name.lower()) for t in case.trials)]
    if not (name and found):
        raise TripupError(
            f'"{name}" is not a gray case, and only those can be reviewed. `tripup review --list` shows them; '
            "`tripup accept` lets a known failure pass."
        )
    if len(found) == 1:
        return found[0]
    if len({trial.id for case in found for trial in case.trials if trial.id.lower().startswith(name.lower())}) > 1:
        raise TripupError(f'several gray cases have an id that starts with "{name}". Give more of it.')
    digests = words.listed([case.trial.evidence for case in found])
    raise TripupError(
        f"trial {name} ran more than once, with different evidence. Name one of these instead: {digests}."
    )


def _walk(desk: ReviewSession, cases: list[ReviewCase], style: Style) -> None:
    for number, case in enumerate(cases, 1):
        say(sys.stdout, ["", style(f"Case {number} of {len(cases)}", "bold"), *desk.story(case, style), ""])
        while True:
            try:
                word, _, note = input(_PROMPT).strip().partition(" ")
            except EOFError:
                word = "quit"
            word = _KEYS.get(word.lower(), word.lower())
            if word == "quit":
                return
            if word == "more":
                say(sys.stdout, [*desk.story(case, style, full=True), ""])
            elif word in VERDICTS:
                say(sys.stdout, [style(desk.decide(case, word, note.strip()))])
            elif word != "skip":
                say(sys.stdout, [f"Answer p, f, m, s or q, or one of: {', '.join(VERDICTS[2:])}."])
            if word in (*VERDICTS, "skip"):
                break


def _as_json(cases: list[ReviewCase], decided: Decisions) -> dict[str, object]:
    listed = [
        {
            "evidence": case.trial.evidence,
            "ids": [trial.id for trial in case.trials],
            "open": case.is_open(decided),
            "decision": case.decision(decided),
            "trial": case.trial,
        }
        for case in cases
    ]
    return {"format": decisions.FORMAT, "cases": listed}


def _tally(cases: list[ReviewCase], desk: ReviewSession, report: Path | None) -> str:
    decided = desk.decided
    if not cases:
        return "There is no gray case."
    said = [f"{count(len(cases), 'gray case')}, {sum(case.is_open(decided) for case in cases):,} open."]
    if any(case.is_open(decided) for case in cases):
        source = f" --report {shlex.quote(str(report))}" if report else ""
        said.append(f"`tripup review ID{source} --pass` or `--fail` settles one.")
    if any(case.decision(decided) for case in cases):
        said.append(f"Commit {desk.gate.reviews}, and the decisions hold in CI too.")
    return " ".join(said)


def _user(root: Path) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        asked = subprocess.run(["git", "config", "user.name"], cwd=root, capture_output=True, timeout=30, check=False)
        if name := asked.stdout.decode(errors="replace").strip():
            return name
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        raise TripupError("cannot tell who you are. Pass --by NAME.") from None
