"""`tripup review` lets a person settle the gray cases: the trials that the checks could not decide."""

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
_DIGEST_DIGITS = 16  # a case's evidence digest may stand for an id
_KEYS = {"p": PASS, "f": FAIL, "s": "skip", "": "skip", "m": "more", "q": "quit"}
_PROMPT = "[p]ass, [f]ail, an outcome's name, [m]ore, [s]kip or [q]uit; a note may follow: "


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup review`."""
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
    """One use of `tripup review`, which shows cases and saves the decisions on them."""

    root: Path
    gate: Gate
    by: str  # who decides; if empty, the current user
    # Both are None if the cases come from a report.
    catalog: Catalog | None = None
    run: Run | None = None

    @property
    def decided(self) -> Decisions:
        """The decisions so far. They are read each time, since the file may change during a review."""
        return decisions.load(self.root / self.gate.reviews)

    def decide(self, case: ReviewCase, verdict: str, note: str) -> str:
        """Saves or forgets the decision on a case, and returns a line that says what follows from it."""
        decided = self.decided
        trial = case.trial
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
        result = self._update_stored_run(case, decided) or f"{verdict}, from the next run on"
        return f"{clip(trial.id)}: {result}"

    def _update_stored_run(self, case: ReviewCase, decided: Decisions) -> str:
        """Grades the case's stored trials again, and names their outcomes. Returns "" if it cannot."""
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
        return f"now {words.listed(dict.fromkeys(trial.outcome.value for trial in case.trials))}"

    def describe(self, case: ReviewCase, style: Style, full: bool = False) -> list[str]:
        """Returns the lines that show a case: its timeline, if it has one, and then its listing."""
        history = None
        baseline = None
        if self.catalog and self.run:
            history = self.catalog.find_history(self.run.id, case.trial.index)
            baseline = self.catalog.find_baseline(self.run.id, case.trial.scenario)
        lines = list(review_queue.timeline_lines(case, history, baseline, style, full))
        if lines:
            lines.append("")
        return [*lines, *review_queue.listing(case, self.decided, style)]


def execute(args: argparse.Namespace) -> int:
    """Carries out `tripup review`: decides, lists or prompts for the cases."""
    if args.verdict and not args.ids:
        raise TripupError("name the trials to decide, as in `tripup review 7c1e --pass`. --list shows them.")
    if args.by is not None and not args.by.strip():
        raise TripupError("--by takes the name of whoever decides.")
    if args.json:
        files.check_writable(args.json, "--json")
    root = Path.cwd()
    session = ReviewSession(root, load_config(root).gate, args.by or "")
    with ExitStack() as stack:
        if args.report:
            cases = review_queue.cases_in(review_queue.reported_trials(args.report))
        else:
            session.catalog = stack.enter_context(_open_catalog(root))
            session.run = _run_to_review(session.catalog, args)
            cases = review_queue.cases_in(session.catalog.trials(session.run.id))
        chosen = _find_cases(args.ids, cases)
        style = Style.of(sys.stdout)
        decided = session.decided
        if args.verdict:
            say(sys.stdout, (style(session.decide(case, args.verdict, args.note)) for case in chosen))
        elif args.json:
            files.write(args.json, json_report.pretty(_as_json(chosen or cases, decided)))
            return 0
        elif not args.list and sys.stdin and sys.stdin.isatty():
            _prompt_for_each(session, chosen or [case for case in cases if case.is_open(decided)], style)
        elif chosen:
            for case in chosen:
                say(sys.stdout, [*session.describe(case, style), ""])
        else:
            for case in cases:
                say(sys.stdout, [*review_queue.listing(case, decided, style), ""])
        say(sys.stdout, [style(_tally(cases, session, args.report))])
    return 0


def _open_catalog(root: Path) -> Catalog:
    try:
        return Catalog.open(root, create=False)
    except TripupError as error:
        raise TripupError(f"{error} For traces, give the report of `tripup grade` to --report.") from None


def _run_to_review(catalog: Catalog, args: argparse.Namespace) -> Run:
    """Returns the run that `--run` names, or else that of the first trial named, or else the latest."""
    if args.run:
        return find_run(catalog, args.run)
    if args.ids and len(args.ids[0]) != _DIGEST_DIGITS:
        return find_run(catalog, catalog.find_trial(args.ids[0]).run)
    return find_run(catalog, "last")


def _find_cases(names: list[str], cases: list[ReviewCase]) -> list[ReviewCase]:
    """Returns the cases with these names, each once."""
    found = [_find_case(name, cases) for name in names]
    return list({case.trial.evidence: case for case in found}.values())


def _find_case(name: str, cases: list[ReviewCase]) -> ReviewCase:
    """Returns the one case that has this evidence digest, trial id or start of a trial id."""
    exact = [case for case in cases if name in (case.trial.evidence, *(trial.id for trial in case.trials))]
    found = exact or [case for case in cases if _ids_starting_with(name, [case])]
    if not (name and found):
        raise TripupError(
            f'"{name}" is not a gray case, and only those can be reviewed. `tripup review --list` shows them; '
            "`tripup accept` lets a known failure pass."
        )
    if len(found) == 1:
        return found[0]
    if len(_ids_starting_with(name, found)) > 1:
        raise TripupError(f'several gray cases have an id that starts with "{name}". Give more of it.')
    digests = words.listed([case.trial.evidence for case in found])
    raise TripupError(
        f"trial {name} ran more than once, with different evidence. Name one of these instead: {digests}."
    )


def _ids_starting_with(prefix: str, cases: list[ReviewCase]) -> set[str]:
    ids: set[str] = set()
    for case in cases:
        ids.update(trial.id for trial in case.trials if trial.id.lower().startswith(prefix.lower()))
    return ids


def _prompt_for_each(session: ReviewSession, cases: list[ReviewCase], style: Style) -> None:
    """Shows each case and asks for a decision on it, until the person quits."""
    for number, case in enumerate(cases, 1):
        say(sys.stdout, ["", style(f"Case {number} of {len(cases)}", "bold"), *session.describe(case, style), ""])
        while True:
            answer, note = _read_answer()
            if answer == "quit":
                return
            if answer == "skip":
                break
            if answer in VERDICTS:
                say(sys.stdout, [style(session.decide(case, answer, note))])
                break
            if answer == "more":
                say(sys.stdout, [*session.describe(case, style, full=True), ""])
            else:
                outcomes = [verdict for verdict in VERDICTS if verdict not in (PASS, FAIL)]
                say(sys.stdout, [f"Answer p, f, m, s or q, or one of: {', '.join(outcomes)}."])


def _read_answer() -> tuple[str, str]:
    """Prompts once, and returns the answer as a full word, with the note that follows it."""
    try:
        word, _, note = input(_PROMPT).strip().partition(" ")
    except EOFError:
        return "quit", ""
    word = word.lower()
    return _KEYS.get(word, word), note.strip()


def _as_json(cases: list[ReviewCase], decided: Decisions) -> dict[str, object]:
    entries = [
        {
            "evidence": case.trial.evidence,
            "ids": [trial.id for trial in case.trials],
            "open": case.is_open(decided),
            "decision": case.decision(decided),
            "trial": case.trial,
        }
        for case in cases
    ]
    return {"format": decisions.FORMAT, "cases": entries}


def _tally(cases: list[ReviewCase], session: ReviewSession, report: Path | None) -> str:
    """Returns the last line, which counts the cases and says what to do next."""
    decided = session.decided
    if not cases:
        return "There is no gray case."
    open_cases = sum(case.is_open(decided) for case in cases)
    sentences = [f"{count(len(cases), 'gray case')}, {open_cases:,} open."]
    if open_cases:
        source = f" --report {shlex.quote(str(report))}" if report else ""
        sentences.append(f"`tripup review ID{source} --pass` or `--fail` settles one.")
    if any(case.decision(decided) for case in cases):
        sentences.append(f"Commit {session.gate.reviews}, and the decisions hold in CI too.")
    return " ".join(sentences)


def _user(root: Path) -> str:
    """Returns git's user.name, or else the login name."""
    with suppress(OSError, subprocess.SubprocessError):
        git = subprocess.run(["git", "config", "user.name"], cwd=root, capture_output=True, timeout=30, check=False)
        name = git.stdout.decode(errors="replace").strip()
        if name:
            return name
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        raise TripupError("cannot tell who you are. Pass --by NAME.") from None
