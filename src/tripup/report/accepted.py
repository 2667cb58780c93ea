"""The accepted failures: a small file, meant to be committed, of what a team knows about and lives with."""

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
from tripup.report.files import toml_value
from tripup.report.problems import SEVERITY

FORMAT = 1
_HEADER = f"""\
# Failures that tripup's gate lets pass. Anything new or worse still fails.
# `tripup accept` rewrites this file and keeps each `reason`. Commit it.
format = {FORMAT}
"""


class Accepted(Struct, forbid_unknown_fields=True):
    id: str
    outcome: str
    checks: list[str] = []
    fault: str = ""  # for whoever reads the file
    model: str = ""
    reason: str = ""

    @property
    def line(self) -> str:
        return f"{self.fault or self.id} (was {self.outcome})"

    def covers(self, trial: Trial) -> bool:
        """Whether the trial is no worse: a milder outcome, or the same one with no new kind of finding."""
        if trial.outcome == self.outcome:
            return not self.checks or _checks(trial) <= set(self.checks)
        return SEVERITY[trial.outcome] > SEVERITY[Outcome(self.outcome)]


Acceptances = Mapping[tuple[str, str], Accepted]  # by trial id and model


def entry_for(trial: Trial) -> Accepted:
    fault = trial.spec or words.faults_line(trial)
    return Accepted(trial.id, trial.outcome.value, sorted(_checks(trial)), fault, trial.model)


def updated(before: Acceptances, trials: Iterable[Trial]) -> Acceptances:
    """Accept these trials' failures and drop what they show fixed. Cases that they did not judge stay."""
    passed: set[tuple[str, str]] = set()
    failed: dict[tuple[str, str], Accepted] = {}
    for trial in trials:
        key = (trial.id, trial.model)
        if trial.passed:
            passed.add(key)
        elif trial.passed is False and not (key in failed and failed[key].covers(trial)):
            earlier = failed[key].checks if key in failed and failed[key].outcome == trial.outcome else []
            checks = sorted({*earlier, *_checks(trial)})
            reason = before[key].reason if key in before else ""
            failed[key] = replace(entry_for(trial), checks=checks, reason=reason)
    return {key: entry for key, entry in before.items() if key not in passed} | failed


def dumps(accepted: Acceptances) -> str:
    lines = [_HEADER]
    for entry in sorted(accepted.values(), key=lambda entry: (entry.fault, entry.id, entry.model)):
        values = {name: value for name, value in msgspec.structs.asdict(entry).items() if value}
        lines += ["[[failure]]", *(f"{name} = {toml_value(value)}" for name, value in values.items()), ""]
    return "\n".join(lines)


def load(path: Path) -> Acceptances:
    """Empty where there is no such file."""
    if not path.exists():
        return {}
    document = parse_toml(read_text(path), str(path))
    if isinstance(found := document.get("format"), int):
        refuse_newer(str(path), found, FORMAT)
    _refuse_unknown(document, ("format", "failure"), str(path))
    try:
        tables = msgspec.convert(document.get("failure", []), list[dict[str, object]])
    except msgspec.ValidationError:
        raise TripupError(f"{path}: each accepted failure must be a [[failure]] table.") from None
    entries = [_entry(table, f"{path}, failure {number}") for number, table in enumerate(tables, 1)]
    return {(entry.id, entry.model): entry for entry in entries}


def _entry(table: dict[str, object], place: str) -> Accepted:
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


def _checks(trial: Trial) -> set[str]:
    return {f.check for f in trial.findings if f.outcome is trial.outcome and not f.needs_review}
