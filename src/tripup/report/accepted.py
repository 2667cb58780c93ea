"""Reads and writes the accepted failures: a small file, meant to be committed, of those that a team lives with."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tripup.config.gate import outcomes_named
from tripup.config.tables import parse_toml, read_text
from tripup.core import words
from tripup.core.verdicts import Outcome, Trial
from tripup.errors import TripupError, did_you_mean, refuse_newer
from tripup.report.files import toml_table
from tripup.report.problems import SEVERITY

FORMAT = 1
_HEADER = f"""\
# Failures that tripup's gate lets pass. Anything new or worse still fails.
# `tripup accept` rewrites this file and keeps each `reason`. Commit it.
format = {FORMAT}
"""


class Accepted(Struct, forbid_unknown_fields=True):
    """One accepted failure, as a `[[failure]]` table holds it."""

    id: str  # of the trial
    outcome: str
    checks: list[str] = []  # those that may fail; if it is empty, any may
    fault: str = ""  # for whoever reads the file
    model: str = ""
    reason: str = ""

    @property
    def line(self) -> str:
        """The entry in one line, for the list of what is fixed."""
        return f"{self.fault or self.id} (was {self.outcome})"

    def covers(self, trial: Trial) -> bool:
        """Returns whether the trial is no worse: a milder outcome, or the same one with no new kind of finding."""
        if trial.outcome == self.outcome:
            return not self.checks or _deciding_checks(trial) <= set(self.checks)
        if trial.passed is None:  # no milder than a failure, since nobody knows how it went
            return False
        return SEVERITY[trial.outcome] > SEVERITY[Outcome(self.outcome)]


Acceptances = Mapping[tuple[str, str], Accepted]  # by trial id and model


def entry_for(trial: Trial) -> Accepted:
    """Returns the entry that would accept this trial's failure."""
    fault = trial.spec or words.faults_line(trial)
    return Accepted(trial.id, trial.outcome.value, sorted(_deciding_checks(trial)), fault, trial.model)


def updated(before: Acceptances, trials: Iterable[Trial], with_inconclusive: bool = False) -> Acceptances:
    """Returns the acceptances with these trials' failures added, and without what they show to be fixed.

    Cases that the trials did not judge stay, and `with_inconclusive` they are added too.
    Of several repeats of a case, the worst is accepted.
    """
    passed: set[tuple[str, str]] = set()
    failed: dict[tuple[str, str], Accepted] = {}
    for trial in trials:
        key = (trial.id, trial.model)
        if trial.passed:
            passed.add(key)
            continue
        is_accepted = key in before and before[key].covers(trial)
        if trial.passed is None and not (with_inconclusive or is_accepted):
            continue
        earlier = failed.get(key)
        if earlier and (earlier.covers(trial) or (trial.passed is None and earlier.outcome != trial.outcome)):
            continue
        entry = entry_for(trial)
        if earlier and earlier.outcome == trial.outcome:
            entry.checks = sorted({*earlier.checks, *entry.checks})
        if key in before:
            entry.reason = before[key].reason
        failed[key] = entry
    return {key: entry for key, entry in before.items() if key not in passed} | failed


def dumps(accepted: Acceptances) -> str:
    """Returns the text of the file for these acceptances."""
    lines = [_HEADER]
    for entry in sorted(accepted.values(), key=lambda entry: (entry.fault, entry.id, entry.model)):
        values = {name: value for name, value in msgspec.structs.asdict(entry).items() if value}
        lines += [*toml_table("failure", values), ""]
    return "\n".join(lines)


def load(path: Path) -> Acceptances:
    """Reads and validates the file of accepted failures. A missing file holds none."""
    if not path.exists():
        return {}
    document = parse_toml(read_text(path), str(path))
    stored_format = document.get("format")
    if isinstance(stored_format, int):
        refuse_newer(str(path), stored_format, FORMAT)
    _refuse_unknown(document, ("format", "failure"), str(path))
    try:
        tables = msgspec.convert(document.get("failure", []), list[dict[str, object]])
    except msgspec.ValidationError:
        raise TripupError(f"{path}: each accepted failure must be a [[failure]] table.") from None
    entries = [_parse_entry(table, f"{path}, failure {number}") for number, table in enumerate(tables, 1)]
    return {(entry.id, entry.model): entry for entry in entries}


def _parse_entry(table: dict[str, object], place: str) -> Accepted:
    _refuse_unknown(table, Accepted.__struct_fields__, place)
    try:
        entry = msgspec.convert(table, Accepted)
        entry = replace(entry, id=entry.id.strip().lower(), outcome=entry.outcome.strip().lower())
        outcomes_named([entry.outcome])
    except (msgspec.ValidationError, TripupError) as error:
        raise TripupError(f"{place}: {error}") from None
    if not re.fullmatch("[0-9a-f]{12}", entry.id):
        raise TripupError(f'{place}: "{entry.id}" is not a whole trial id. `tripup show ID` prints all 12 digits.')
    return entry


def _refuse_unknown(table: Mapping[str, object], known: tuple[str, ...], place: str) -> None:
    for key in table:
        if key not in known:
            raise TripupError(f'{place}: there is no key named "{key}". {did_you_mean(key, known)}')


def _deciding_checks(trial: Trial) -> set[str]:
    """Returns the names of the checks that made the trial fail, or that kept it from being judged."""
    if trial.failed_checks:
        return set(trial.failed_checks)
    if trial.needs_review:
        return {finding.check for finding in trial.findings if finding.needs_review}
    return {
        finding.check for finding in trial.findings if finding.outcome is trial.outcome and not finding.needs_review
    }
