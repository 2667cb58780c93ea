"""`tripup demo rescue`: a job fails at 73%, a person approves another provider, and it finishes."""

import argparse
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import Any

from tripup.core.neutral import ModelReply, ModelRequest
from tripup.core.terminal import is_interactive
from tripup.demo.backend import Backend, BackendRequest, say
from tripup.demo.helpers import agent_command, announce, tripup
from tripup.errors import TripupError
from tripup.rescue import jobs, proposals
from tripup.rescue.record import JobRecord

ITEMS = [f"item-{number:03}" for number in range(1, 101)]
_FAULT = "rate-limit,on=model,at=73%,times=forever"
_ITEMS_BEFORE_FAULT = 72
_EXIT_NEEDS_A_PERSON = 3
_POLL_INTERVAL = 0.2  # seconds


class Store:
    """A service that lists items and takes a blurb for each."""

    def __init__(self, items: list[str]) -> None:
        self.items = items
        self.blurbs: list[dict[str, Any]] = []

    def __call__(self, request: BackendRequest) -> Any:
        if (request.method, request.path) == ("POST", "/blurbs"):
            self.blurbs.append(request.body)
            return {"id": len(self.blurbs)}
        if request.path == "/items":
            return {"items": self.items}
        return None

    @property
    def written(self) -> list[str]:
        """The item of each blurb that was posted, in order."""
        return [blurb["item"] for blurb in self.blurbs]


def blurbing_model(request: ModelRequest) -> ModelReply:
    """Plays a model that writes a blurb for the item in the last message."""
    return say(f"A fine {request.messages[-1].text}.")


def play(folder: Path, args: argparse.Namespace) -> bool:
    """Runs the demo in `folder`, and returns whether it showed what it should."""
    name = args.approve_as
    if not _has_approver(name):
        folder.rmdir()
        raise TripupError("this demo asks a person to approve. Run it at a terminal, or pass --approve-as NAME.")
    store = Store(ITEMS)
    with Backend(blurbing_model, store) as first, Backend(blurbing_model) as second, ThreadPoolExecutor() as pool:
        variables = {"OPENAI_BASE_URL": f"{first.url}/v1", "SHOP_URL": first.url, "BACKUP_API_KEY": "demo-backup-key"}
        alternate = f"backup={second.url},dialect=anthropic,model=demo-claude"
        words = ["rescue", "--fault", _FAULT, "--steps", "100", "--wait", "3", "--alternate", alternate, "--"]
        announce("A job of 100 items, with no retry, checkpoint or fallback. Its provider will fail at 73%.")
        print(f"tripup {shlex.join(words)} python batch.py\n")
        job_ended = Event()
        approving = pool.submit(_approve, folder, name, job_ended) if name else None
        try:
            code = tripup(folder, variables, *words, *agent_command("batch"))
        finally:
            job_ended.set()
        if approving:
            approving.result()
        was_denied = code == _EXIT_NEEDS_A_PERSON and not second.requests
        if was_denied:
            announce("Not approved, and the alternate has seen nothing. Later the provider is back: tripup resume")
            code = tripup(folder, variables, "resume")
        announce("The record: tripup verify")
        is_intact = tripup(folder, variables, "verify") == 0
    served = [[request.messages[-1].text for request in backend.model_calls] for backend in (first, second)]
    announce("What the services saw")
    print(f"The store got {len(store.blurbs)} writes, for {len(set(store.written))} items.")
    print(f"The OpenAI-style provider served {len(served[0])} calls, and the Anthropic-style one {len(served[1])}.")
    print(f"To see the record as a page: cd {shlex.quote(str(folder))}, then `tripup view`.")
    expected = [ITEMS, []] if was_denied else [ITEMS[:_ITEMS_BEFORE_FAULT], ITEMS[_ITEMS_BEFORE_FAULT:]]
    return code == 0 and is_intact and store.written == ITEMS and served == expected


def _has_approver(name: str | None) -> bool:
    """Returns whether `--approve-as` gave a usable name, or without that option, whether a person can be asked."""
    if name is None:
        return is_interactive()
    return bool(name.strip()) and name.isprintable()


def _approve(folder: Path, name: str, job_ended: Event) -> None:
    """Approves each proposal under `name`, until the job has ended."""
    while not job_ended.wait(_POLL_INTERVAL):
        for record in map(JobRecord, jobs.paths(folder)):
            for proposal in proposals.undecided(record):
                with suppress(TripupError):  # a person at the terminal was quicker
                    proposals.decide(folder, proposal.id, "approved", name, "the demo's script")
