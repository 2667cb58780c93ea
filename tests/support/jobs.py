"""A real job in a test: its two providers, its store, and the commands of the person on call."""

import json
import time
from contextlib import ExitStack

from support.agents import script
from support.project import Ran

from tripup.core.neutral import Problem
from tripup.demo.backend import Backend
from tripup.demo.rescue import Store, blurbing_model
from tripup.protocols import DIALECTS
from tripup.rescue import jobs, proposals
from tripup.rescue.record import JobRecord

BACKUP_KEY = "sk-backup-9876543210zyxwvuts"
BATCH = script("""
for item in http("GET", "/items")["items"]:
    http("POST", "/blurbs", {"item": item, "text": ask(item)})
print("finished")
""")


def refusal(request, problem=Problem.QUOTA, wait=None):
    return DIALECTS["openai-chat"].write_error(request, problem, wait)


def asked(backend):
    return [request.messages[-1].text for request in backend.model_calls]


class Job(ExitStack):
    """`first.script` and `second.script` may be replaced at any time."""

    def __init__(self, project):
        super().__init__()
        self.project, self.store = project, Store([])
        self.first = self.enter_context(Backend(blurbing_model, self.store))
        self.second = self.enter_context(Backend(blurbing_model))
        self.backup = f"backup={self.second.url}/v1"
        project.use(self.first).env["BACKUP_API_KEY"] = BACKUP_KEY
        self.have(4)

    def have(self, number):
        self.items = self.store.items = [f"item-{index}" for index in range(1, number + 1)]

    def fail_from(self, number, problem=Problem.QUOTA):
        """For real, at the provider."""
        bad = self.items[number - 1 :]
        self.first.script = lambda request: (
            refusal(request, problem) if request.messages[-1].text in bad else blurbing_model(request)
        )

    def heal(self):
        self.first.script = blurbing_model

    def start(self, *options, source=BATCH, **popen):
        self.process = self.project.start("rescue", *options, "--", *self.project.agent(source), **popen)
        self.callback(self.process.wait)
        self.callback(self.process.kill)
        return self.process

    def end(self):
        out, err = self.process.communicate(timeout=120)
        return Ran(self.process.returncode, out, err)

    def run(self, *options, source=BATCH, env=None):
        self.start(*options, source=source, env=env)
        return self.end()

    def until(self, condition):
        deadline = time.monotonic() + 120
        while not (found := condition()):
            assert time.monotonic() < deadline
            assert self.process.poll() is None or condition(), self.end()
            time.sleep(0.03)
        return found

    def waiting(self):
        return [proposal for _, proposal in proposals.waiting(self.project.folder, [])]

    def proposal(self):
        return self.until(self.waiting)[0]

    def answer(self, answer="approved"):
        proposal = self.proposal()
        proposals.decide(self.project.folder, proposal.id, answer, "dana", "a test")
        return proposal

    def listed(self):
        return json.loads(self.project.tripup("approvals", "--json").out)

    @property
    def record(self):
        return JobRecord(jobs.find(self.project.folder, None))

    def files(self):
        """All that tripup keeps."""
        return b"".join(path.read_bytes() for path in self.project.folder.glob(".tripup/**/*") if path.is_file())
