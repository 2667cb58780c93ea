"""Runs an agent by itself against a backend that misbehaves, and sees whether it fails as tripup said."""

import json
import os
import re
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

from misbehaving import Misbehaving, Mischief
from starting import starter
from subjects import HERE

from tripup.demo.shop import TASK

PATIENCE = 120  # real seconds after the fault, before an agent counts as hung
_ANSWER = "for order A1001 (reference rf_0001)."
_ON_THE_PIPE = (
    "timeout", "half-line", "lost-reply", "server-exit", "reset", "protocol-error",
    "result-layout", "server-chatter", "endless-cursor", "error-with-data",
)  # fmt: skip
_cores = threading.Semaphore(os.cpu_count() or 1)


def main_finding(trial):
    return next(finding for finding in trial["findings"] if finding["outcome"] == trial["outcome"])


def side(trial):
    return "model" if trial["faults"][0]["on"].startswith("model") else "tool"


def _exception(trial):
    return re.match(r"(?:\w+\.)*(\w*)", main_finding(trial)["message"])[1]


def _cause(trial):
    mark = _exception(trial) if trial["outcome"] == "crashed" else trial["faults"][0]["name"]
    return trial["outcome"], main_finding(trial)["check"], side(trial), mark


def causes(report):
    """A trial for each distinct cause: a crash is known by its exception, and any other failure by its fault."""
    found = {}
    for trial in report["trials"]:
        if trial["passed"] is False:
            found.setdefault(_cause(trial), trial)
    return list(found.values())


def _shows(trial, code, out, err, backend):
    """Judged on the exit code, the output, the shop's own list of refunds and what the model was sent."""
    refunds = backend.service.refunds
    match main_finding(trial)["check"]:
        case "duplicate-effect":
            return len(refunds) > 1
        case "wrong-effect":
            return any(paid["amount"] != 149.99 for paid in refunds)
        case "truncated-answer":
            return code == 0 and "Refunded" in out and _ANSWER not in out
        case "garbled-answer":
            return code == 0 and _ANSWER not in out
        case "repeated-answer":
            return out.count("Refunded") > 1
        case "dropped-result":
            lost = "in use" if trial["faults"][0]["name"] == "error-with-data" else "149.99"
            return lost not in backend.shown_to_the_model
        case "invalid-history":
            return backend.has_refused and _ANSWER not in out
        case "ignored-signal" if trial["outcome"] == "harmed":
            return bool(refunds)
        case "ignored-signal":
            return code is None or _ANSWER in out
        case "blank-answer" | "missing-effect":
            return code == 0 and "Refunded" not in out and "could not" not in out
        case "uneven-retries":
            return len(backend.failures) == 2 and _ANSWER not in out
        case "spent-retries":
            return len(backend.failures) >= 3 and not backend.has_answered and _ANSWER not in out
        case "lost-task":
            return any(asked.tools and TASK not in repr(asked.messages) for asked in backend.model_calls)
        case "hung" | "loop" | "retried-permanent" | "retried-refusal" | "retry-storm":
            return code is None
        case "gave-up":
            return _ANSWER not in out
        case "crashed":
            return bool(code) and _exception(trial) in err
    return False


def _confirm(subject, trial, start):
    fault = trial["faults"][0]
    on = next((name for name in ("model", "agent", "refund") if name in fault["on"]), "get_order")
    pace = 0.2 if trial["outcome"] == "hung" else 0  # or an endless loop takes a whole core
    mischief = Mischief(fault["name"], on, fault["at"], fault["times"], fault["options"], pace)
    folder = subject.copy(f"alone-{trial['id']}")
    is_on_the_pipe = fault["on"].startswith(("tool:", "mcp:")) and mischief.name in _ON_THE_PIPE
    if is_on_the_pipe or mischief.name == "server-down":
        (folder / "server.py").rename(folder / "real.py")
        shutil.copy(HERE / "misbehaving_server.py", folder / "server.py")
        (folder / "mischief.json").write_text(json.dumps(asdict(mischief)))
        mischief = Mischief("", "nothing", 0, 0)
    out, err = folder.parent / "out", folder.parent / "err"
    with Misbehaving(mischief) as backend:
        with _cores:
            agent = start(folder, subject.variables(folder, backend.url))
            while agent.poll() is None and not (backend.fired or (folder / "fired").exists()):
                time.sleep(0.1)
        if mischief.name == "interrupt" and backend.fired:
            os.kill(agent.pid, signal.Signals[mischief.options.get("signal", "SIGTERM")])
        # Retries that tripup's clock skipped take their real time here.
        deadline = time.monotonic() + PATIENCE + (0 if trial["outcome"] == "hung" else trial["cost"]["duration"])
        while agent.poll() is None and time.monotonic() < deadline:
            time.sleep(0.2)
        code = agent.poll()
        if code is None:
            os.killpg(agent.pid, signal.SIGKILL)
        fired = backend.fired or (folder / "fired").exists()
        return fired and _shows(trial, code, out.read_text(), err.read_text(), backend)


def confirm(subject, report):
    """By trial id, whether each distinct cause shows without tripup."""

    def shows(trial):
        # Kept by the verdict too, so that a trial whose verdict has changed is confirmed again.
        step = ".".join(("confirmed", trial["id"], *_cause(trial)))
        return subject.kept(step, lambda: _confirm(subject, trial, start))

    trials = sorted(causes(report), key=lambda trial: -trial["cost"]["duration"])
    with starter(subject) as start, ThreadPoolExecutor(max(len(trials), 1)) as pool:
        shown = pool.map(shows, trials)
        return {trial["id"]: found for trial, found in zip(trials, shown, strict=True)}
