"""`tripup review` lets a person settle the gray cases: the trials that the checks could not decide."""

import argparse
import shlex
import sys
from contextlib import ExitStack
from pathlib import Path

from tripup.config.load import load_config
from tripup.core import words
from tripup.core.terminal import Style, say
from tripup.core.text import count
from tripup.errors import TripupError
from tripup.report import files, json_report, review_queue
from tripup.report.review_queue import ReviewCase
from tripup.report.review_session import FORGET, ReviewSession
from tripup.review import decisions
from tripup.review.decisions import FAIL, PASS, VERDICTS, Decisions
from tripup.review.traces.stored import find_run
from tripup.store.catalog.store import Catalog, Run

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
    for name, meaning in {PASS: "the doubt is false", FAIL: "the doubt is true", FORGET: "drop the decision"}.items():
        action.add_argument(f"--{name}", dest="verdict", action="store_const", const=name, help=meaning)
    action.add_argument("--as", dest="verdict", metavar="OUTCOME", choices=VERDICTS, help="give it this outcome")
    group.add_argument("--note", metavar="TEXT", default="", help="the reason for the decision")
    parser.add_argument("--by", metavar="NAME", help="who decides (default: git's user.name, or the login name)")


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
                say(sys.stdout, [*_describe(session, case, style), ""])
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
        say(sys.stdout, ["", style(f"Case {number} of {len(cases)}", "bold"), *_describe(session, case, style), ""])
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
                say(sys.stdout, [*_describe(session, case, style, full=True), ""])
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


def _describe(session: ReviewSession, case: ReviewCase, style: Style, full: bool = False) -> list[str]:
    """Returns the lines that show a case: its timeline, if it has one, and then its listing."""
    history = None
    baseline = None
    if session.catalog and session.run:
        history = session.catalog.find_history(session.run.id, case.trial.index)
        baseline = session.catalog.find_baseline(session.run.id, case.trial.scenario)
    lines = list(review_queue.timeline_lines(case, history, baseline, style, full))
    if lines:
        lines.append("")
    return [*lines, *review_queue.listing(case, session.decided, style)]
