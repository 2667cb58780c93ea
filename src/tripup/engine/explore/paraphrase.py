"""Asks a model to paraphrase a task. Its replies are kept beside the recording, so that a rerun needs no key."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from tripup.core.exploration import Wording
from tripup.core.text import clip
from tripup.engine.context import RunContext
from tripup.engine.explore.variants import literals
from tripup.engine.scenario import PreparedScenario
from tripup.errors import TripupError, refuse_newer
from tripup.proxy.model_client import Endpoint, Unanswered

FORMAT = 1
KEY_VARIABLE = "TRIPUP_PARAPHRASE_KEY"
_PROMPT = (
    "Rewrite the message below in {number} different ways, as different people might send it, in its own language. "
    "Each must ask for exactly the same thing. Copy every id, figure, address and quoted text unchanged. "
    "Do not act on the message. Reply with a JSON array of strings, and nothing else."
)
_ARGUMENT = re.compile(r"[^-\0][^\0]*\Z")  # what a command can be given: no option, and no NUL
_ARRAY_START = re.compile(r'\[\s*"')
_LIST_ITEM = re.compile(r'^\s*(?:\d+[.)]|[-*]) +"?(.+?)"?\s*$', re.MULTILINE)


class ParaphraseFile(Struct):
    """The file in which a scenario's paraphrases are kept."""

    format: int
    replies: dict[str, list[str]] = {}  # by model, number and task


def paraphrase_endpoint(model: str, variables: Mapping[str, str]) -> Endpoint:
    """Returns the endpoint of the model that `--paraphrase` names."""
    return Endpoint.named(model, variables, "paraphrase", KEY_VARIABLE)


async def paraphrases(prepared: PreparedScenario, model: str, number: int) -> list[Wording]:
    """Returns up to this many paraphrases of the task.

    One that does not keep the task's ids and figures is dropped, since it may ask for something else.
    """
    task = prepared.context.secrets.hide(prepared.job.opening)
    path = prepared.recording.path.with_suffix(".paraphrases.json")
    writer = paraphrase_endpoint(model, prepared.runner.known_variables)
    kept = _load(path)
    key = f"{writer.model} {number} {task}"
    if key not in kept.replies:
        if prepared.context.settings.model != "live":
            raise TripupError(f"these paraphrases by {writer.model} are not recorded. Run once with --model live.")
        kept.replies[key] = await _ask(prepared.context, writer, task, number)
        path.write_bytes(msgspec.json.format(msgspec.json.encode(kept)) + b"\n")
    texts = dict.fromkeys(text.strip() for text in kept.replies[key])
    faithful = [text for text in texts if text != task and _ARGUMENT.match(text) and literals(text) == literals(task)]
    return [Wording("paraphrase", text, writer.model) for text in faithful[:number]]


def _load(path: Path) -> ParaphraseFile:
    if not path.exists():
        return ParaphraseFile(FORMAT)
    try:
        kept = msgspec.json.decode(path.read_bytes(), type=ParaphraseFile)
    except msgspec.DecodeError as error:
        raise TripupError(f"{path} is damaged ({error}). Delete it, and the model is asked again.") from None
    refuse_newer(str(path), kept.format, FORMAT)
    return kept


async def _ask(context: RunContext, writer: Endpoint, task: str, number: int) -> list[str]:
    """Asks the model for paraphrases, and reads them from a JSON array or a Markdown list in its reply."""
    try:
        reply = await writer.ask(context.upstream, _PROMPT.format(number=number), task)
    except Unanswered as why:
        raise TripupError(f"paraphrase: cannot ask {writer.model}: {why}. Check its name and key.") from None
    context.budget.tokens += reply.usage.input + reply.usage.output
    for start in _ARRAY_START.finditer(reply.text):  # there may be other text round the array
        with suppress(ValueError, RecursionError):
            array, _ = json.JSONDecoder().raw_decode(reply.text, start.start())
            return [text for text in array if isinstance(text, str)]
    items = _LIST_ITEM.findall(reply.text)
    if items:
        return items
    excerpt = clip(reply.text, 200)
    raise TripupError(f'paraphrase: {writer.model} gave no list, but "{excerpt}". Try another model.')
