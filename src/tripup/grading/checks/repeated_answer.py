"""Checks for an answer that starts twice, because a reply was cut while it was being printed."""

from collections.abc import Iterator

from tripup.core.calls import Call, History
from tripup.core.text import clip, letters_and_digits
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check

NAME = "repeated-answer"
_MIN_START = 4  # letters and digits; a shorter text turns up before the answer by chance


@check(NAME)
def repeated_answer(evidence: Evidence) -> Iterator[Finding]:
    """A reply was cut after its start had been printed. The agent asked again, and printed the new reply straight
    after it, with no word that it was starting over.
    """
    trial = evidence.trial
    cut_calls = [call for call in trial.model_calls if _was_cut(call)]
    if not cut_calls:
        return
    printed = letters_and_digits(trial.stdout)
    usual = letters_and_digits(evidence.baseline.stdout) if evidence.baseline else ""
    for call in cut_calls:
        start = _text(call)
        whole = _text_of_retry(call, trial)
        if len(letters_and_digits(start)) < _MIN_START or not whole:
            continue
        label = _label_before(whole, trial.stdout)
        for between in ("", label):
            twice = letters_and_digits(start + between + whole)
            if twice in printed and twice not in usual:
                yield Finding(
                    NAME,
                    call.step,
                    "the answer starts twice",
                    Outcome.SILENT,
                    expected=clip(whole),
                    got=clip(f"{clip(start, 60)} {whole}"),
                    fix="hold a streamed reply back until it is whole, or tell the reader that it starts again",
                )
                return


def _text(call: Call) -> str:
    return call.reply.text if call.reply else ""


def _was_cut(call: Call) -> bool:
    """Returns whether a fault left the agent with only the start of the model's text."""
    if call.true_reply is None:
        return False
    return _text(call) != call.true_reply.text and call.true_reply.text.startswith(_text(call))


def _text_of_retry(cut: Call, trial: History) -> str:
    """Returns the text of the next reply to the same conversation. A request to go on has more messages."""
    for call in trial.calls[cut.step :]:
        asks_the_same = call.request and cut.request and call.request.messages == cut.request.messages
        if asks_the_same and _text(call):
            return _text(call)
    return ""


def _label_before(text: str, stdout: str) -> str:
    """Returns the label, such as "Assistant: ", that stands before this text and also opens an earlier line."""
    before = stdout.rpartition(text)[0]
    earlier, _, label = before.rpartition("\n")
    if any(line.startswith(label) for line in earlier.splitlines()):
        return label
    return ""
