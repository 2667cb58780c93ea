"""Runs a scenario's agent once in a sandbox, and reads what it changed. Every kind of run goes through here."""

import asyncio
from contextlib import closing
from dataclasses import replace
from functools import partial

from tripup.core import log
from tripup.core.calls import LOCAL_SEAMS, History, NextRun, Seam, Source
from tripup.core.changes import Change, Verification
from tripup.core.text import clip
from tripup.engine import next_run
from tripup.engine.containment import Contained, Role
from tripup.engine.run_plan import Confinement, RunPlan, RunResult
from tripup.engine.scenario import ScenarioSetup
from tripup.errors import TripupError
from tripup.proxy.connections import Access
from tripup.proxy.ledger import Ledger
from tripup.proxy.local.session_files import SessionFiles
from tripup.proxy.local.stdio_servers import StdioServers
from tripup.proxy.local.watch import LocalWatch
from tripup.proxy.replayer import Replayer
from tripup.proxy.traced.replayer import TraceReplayer
from tripup.sandbox.activity import Activity
from tripup.sandbox.process.interfaces import Launch

_LONGEST_VERIFY = 600  # seconds
_END_OF_OUTPUT = 1000  # characters
_SHORTEST_ID = 6  # characters; a shorter one may stand in any file
_MOST_LOGGED = 20  # names of what changed
_FIRST_RUNS = (Role.RECORDING, Role.REPLAY)


async def execute(setup: ScenarioSetup, plan: RunPlan, role: Role) -> RunResult:
    """Runs the agent once in a sandbox of its own. The history that it returns holds the run's end state."""
    containment = setup.containment
    if role is Role.RECORDING:  # before the start state is saved
        await _reset_backend(setup)
    async with containment.run(role, setup.recording.facts) as contained:
        if role is not Role.RECORDING:
            await _reset_backend(setup)
        servers = _stdio_servers(setup, role, contained)
        with closing(_local_watch(setup, plan, servers)) as local:
            confinement = _confinement(setup, role, contained, local)
            plan = _completed(setup, plan, role, contained)
            result = await setup.runner.run(plan, confinement)
        if contained.sandbox.failure:
            raise TripupError(
                f"the sandbox could not be entered: {contained.sandbox.failure}. Pass --sandbox off to do without."
            )
        if role is Role.RECORDING:
            setup.recording.facts.found_servers = sorted(servers.found)
        history = result.history
        _keep_server_tokens(setup, contained, history)
        if role in _FIRST_RUNS:
            setup.files_used.code.update(result.exit.code_files)
            setup.files_used.written.update(result.exit.files_written)
        history.changes = _changes_of_the_job(await containment.changes(contained), history, setup, role)
        layer = contained.sandbox.layer
        files = SessionFiles(history, containment.places, layer.upper if layer else lambda path: path)
        history.local = local.calls(history.changes, files)
        _note_refreshes(history, setup, contained)
        if setup.ignores_changes:
            history.changes = None
        result.ports = contained.sandbox.supervisor.own_ports
        if role is not Role.SOAK and setup.context.settings.config.verify and not setup.traced:
            history.verification = await _verify(setup, contained, role)
        if plan.tries_next_run and next_run.is_worth_trying(setup, plan.schedule.baseline, result):
            history.next_run = await _next_run(setup, plan, contained)
        if role is Role.SOAK and history.faults:
            result.written_texts = containment.written_texts(contained)
    changed = [change.name for change in history.changes or ()]
    log.debug("exit %s; changed: %s", history.exit_code, ", ".join(changed[:_MOST_LOGGED]) or "nothing")
    result.disturbed = contained.watch.disturbed
    return result


def new_replayer(setup: ScenarioSetup, ledger: Ledger) -> Replayer:
    """Returns the resolver of one run that is answered from the scenario's recording."""
    context = setup.context
    is_offline = context.settings.model != "live"
    make = partial(TraceReplayer, traced=setup.traced) if setup.traced else Replayer
    return make(
        setup.recording,
        ledger,
        context.secrets,
        context.budget,
        is_offline,
        stand_in=setup.stand_in,
        refusal=setup.upstream_guard.refusal,
    )


def _keep_server_tokens(setup: ScenarioSetup, contained: Contained, history: History) -> None:
    if any(call.dialect == "mcp-stdio" and call.source is Source.LIVE for call in history.calls):
        setup.containment.keep_server_tokens(contained, setup.recording.facts)


async def _next_run(setup: ScenarioSetup, trial: RunPlan, contained: Contained) -> NextRun:
    """Starts the agent again in a trial's sandbox, and returns how that went."""
    plan = next_run.plan_after(trial, setup, new_replayer(setup, setup.new_ledger()))
    servers = _stdio_servers(setup, Role.TRIAL, contained)
    with closing(_local_watch(setup, plan, servers)) as local, log.labelled("next run"):
        result = await setup.runner.run(plan, _confinement(setup, Role.TRIAL, contained, local))
    _keep_server_tokens(setup, contained, result.history)
    return next_run.summary(result.history, is_resume_command=bool(setup.job.agent.resume))


def _completed(setup: ScenarioSetup, plan: RunPlan, role: Role, contained: Contained) -> RunPlan:
    """Returns the plan with what follows from the role and the sandbox: its deadline, seed and observation."""
    settings = setup.context.settings
    observation = replace(
        plan.observation,
        is_complete=setup.containment.sees_everything and not setup.escapes,
        job_in_end_state=setup.job_in_end_state,
    )
    if contained.sandbox.layer:
        activity = Activity(contained.sandbox.layer, setup.containment.places)
        observation = replace(observation, files_changed=activity.since_last_asked)
    plan = replace(plan, observation=observation, notes_code=role in _FIRST_RUNS)
    if role is Role.TRIAL:
        return replace(plan, deadline=setup.deadline, seed=settings.seed)
    if role is Role.SOAK:  # each of its turns has a time limit of its own
        return plan
    return replace(plan, deadline=settings.timeout)


def _note_refreshes(history: History, setup: ScenarioSetup, contained: Contained) -> None:
    """Notes the tokens that a failed refresh has cost, and sets refreshes aside where that loss could be real."""
    if any(call.seam is Seam.REFRESH and call.failed for call in history.calls):
        history.lost_token_files = setup.containment.lost_token_files(contained)
        if history.changes:  # staying signed in is no part of the job, and has a check of its own
            history.changes = [change for change in history.changes if change.name not in history.lost_token_files]
    is_contained = setup.containment.sees_everything and not any(one.escapes for one in history.connections)
    for call in history.set_up:
        call.aside = call.seam is Seam.REFRESH and not is_contained


def _stdio_servers(setup: ScenarioSetup, role: Role, contained: Contained) -> StdioServers:
    """Returns what finds a run's MCP servers. Only a new recording looks for any, so an older one still replays."""
    if role is Role.RECORDING:
        return StdioServers(None if setup.context.settings.config.find_mcp_servers else ())
    known = setup.recording.facts.found_servers
    if known and not contained.sandbox.intercepts:
        raise TripupError(
            f"the recording has the MCP server {known[0]}, which only the Linux sandbox finds by itself. "
            "Put `tripup mcp --` in front of the server's command, and run with --record."
        )
    return StdioServers(known)


def _local_watch(setup: ScenarioSetup, plan: RunPlan, servers: StdioServers) -> LocalWatch:
    """Returns the watch on a run's local calls. A trial whose faults are aimed elsewhere does not stop for them."""
    return LocalWatch(
        seams=LOCAL_SEAMS if plan.watches_local else LOCAL_SEAMS & plan.schedule.seams,
        places=setup.containment.places,
        folders=setup.context.shared,
        may_extend_deadline=not setup.context.settings.timeout,
        servers=servers,
    )


def _confinement(setup: ScenarioSetup, role: Role, contained: Contained, local: LocalWatch) -> Confinement:
    access = Access(
        known=setup.recording.facts.connections,
        database=setup.containment.databases.real_destination,
        admits_new=role in (Role.RECORDING, Role.SOAK),
        local=local,
    )
    return Confinement(contained.sandbox, access, contained.watch.written.extend)


async def _reset_backend(setup: ScenarioSetup) -> None:
    """Runs the `--reset` command, which puts a disposable backend back as it was."""
    context = setup.context
    if not context.settings.reset:
        return
    process = await asyncio.create_subprocess_shell(
        context.settings.reset,
        cwd=context.root,
        env=setup.runner.environment,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await process.communicate()
    if process.returncode:
        last_words = clip(context.secrets.hide_output(output.decode(errors="replace"))[-300:], 300)
        raise TripupError(f"the --reset command exited {process.returncode}. Make it pass by itself. {last_words}")


def _changes_of_the_job(
    changes: list[Change] | None, history: History, setup: ScenarioSetup, role: Role
) -> list[Change] | None:
    """Returns the changes without secrets, and without the files in which the agent keeps its conversation."""
    if changes is None:
        return None
    secrets = setup.context.secrets
    replies = [call.reply for call in history.model_calls if call.reply]
    call_ids = {asked.id for reply in replies for asked in reply.tool_calls if len(asked.id) >= _SHORTEST_ID}
    kept = []
    for change in changes:
        text = "\n".join(change.added)
        holds_the_conversation = any(call_id in text for call_id in call_ids)
        if holds_the_conversation and role in _FIRST_RUNS and change.kind == "file":
            setup.files_used.sessions.add(change.name)
        if holds_the_conversation or change.name in setup.files_used.sessions:
            continue
        change.name = secrets.hide(change.name)
        change.added = secrets.hide_lines(change.added)
        change.removed = secrets.hide_lines(change.removed)
        kept.append(change)
    return kept


async def _verify(setup: ScenarioSetup, contained: Contained, role: Role) -> Verification:
    """Runs the user's `--verify` command on the files and rows that the run left.

    In the full sandbox, what the command itself writes is not kept.
    """
    context = setup.context
    sandbox = contained.sandbox
    launch = Launch(
        ["/bin/sh", "-c", context.settings.config.verify],
        setup.runner.cwd,
        setup.runner.environment | setup.containment.databases.variables(contained.copies, aliased=False),
        deadline=_LONGEST_VERIFY,
    )
    intercepts = sandbox.intercepts
    if sandbox.layer:
        if role is Role.RECORDING:
            sandbox.layer = sandbox.layer.copy()
        sandbox.intercepts = False  # the command is the user's own, and may ask a real service
        launch = replace(launch, sandbox=sandbox)
    ended = await context.launcher.run(launch, context.launcher.clock(False))
    sandbox.intercepts = intercepts
    if ended.code is None:
        return Verification(False, "it did not end")
    output = context.secrets.hide_output(f"{ended.stdout}{ended.stderr}".strip())
    return Verification(ended.code == 0, output[-_END_OF_OUTPUT:])
