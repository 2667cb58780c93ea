"""`tripup view` in a thread of the test's own process, and real jobs' records with no job behind them."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager

from tripup.config.gate import Gate
from tripup.report.pages import server
from tripup.rescue import jobs, proposals
from tripup.rescue.entries import RECORD_FORMAT, Ended, Opened, Proposed, Started
from tripup.rescue.record import JobRecord


@contextmanager
def viewing(root):
    """Serves the project at `root`, and gives the address."""
    started = Future()

    async def serve():
        stop = asyncio.Event()
        async with server.serving(server.application(root, Gate()), [0]) as address:
            started.set_result((address, asyncio.get_running_loop(), stop))
            await stop.wait()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    thread.start()
    address, loop, stop = started.result(timeout=60)
    try:
        yield address
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()


class RecordedJob(ExitStack):
    """Writes what a job would write, and holds its lock for as long as it would."""

    def __init__(self, root, *arguments):
        super().__init__()
        folder = jobs.new_folder(root)
        command = ["python", "batch.py", *arguments]
        self.record = JobRecord.create(folder, Opened(RECORD_FORMAT, folder.name, "batch.py", command, {}, str(root)))
        self.id = folder.name
        self.start()

    def start(self):
        self.enter_context(jobs.owning(self.record.path.parent))
        self.record.append(Started())

    def propose(self):
        about = {"failed": "the provider has no quota left", "detected": "HTTP 429", "kept": "2 model calls"}
        proposal = Proposed(proposals.new_id(), "switch", proposal='send the later calls to "backup"', **about)
        self.record.append(proposal)
        return proposal

    def end(self, ending):
        self.record.append(Ended(ending))
        self.close()

    def answers(self):
        self.record.refresh()
        return [(decided.answer, decided.by) for _, decided in proposals.answered(self.record)]
