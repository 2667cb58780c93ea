"""Keeps the runs of one scenario from the user's files and databases, and from each other."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

from tripup.core.changes import Change, SandboxMode
from tripup.core.limits import MAX_OUTPUT
from tripup.engine.agent_runner import AgentRunner
from tripup.engine.context import RunContext
from tripup.engine.signed_in import TokenKeeper
from tripup.proxy.oauth.token_files import RunFiles, small_file, write_file
from tripup.proxy.oauth.unseen import has_rotated
from tripup.sandbox import mounts, overlay
from tripup.sandbox.changes import changes_of
from tripup.sandbox.databases import Copies, Databases
from tripup.sandbox.layer import Layer
from tripup.sandbox.places import Places
from tripup.sandbox.portable import PortableFiles, RunWrites
from tripup.sandbox.sandbox import Sandbox
from tripup.sandbox.start import StartStates
from tripup.sandbox.support import SWITCHED_OFF, remedy
from tripup.store.catalog.home import make_home
from tripup.store.recording.file import ScenarioFacts


class Role(Enum):
    """What a run is for, which decides where it starts from and whether its changes are kept."""

    RECORDING = auto()  # a new baseline, whose writes are real
    REPLAY = auto()  # the baseline of a rerun
    TRIAL = auto()  # a rehearsal too
    SOAK = auto()  # it starts from today's files and rows, and changes none of them


@dataclass
class Contained:
    """The sandbox and the database copies that one run is given."""

    sandbox: Sandbox
    copies: Copies
    watch: RunWrites = field(default_factory=RunWrites)  # in the portable mode


class Containment:
    """Gives each run of a scenario its own files and database copies, by an overlay or in the portable mode."""

    def __init__(self, context: RunContext, runner: AgentRunner) -> None:
        self.notices: list[str] = []
        self._one_at_a_time = context.settings.live_writes or bool(context.settings.reset)
        self._context = context
        self._turn = asyncio.Lock()
        self.last_edited: set[str] = set()  # the paths that the latest run changed, its logs and sessions too
        self._state_paths = runner.state_paths
        home = context.root / ".tripup"
        recordings = context.root / context.settings.recordings
        environment = runner.environment
        user = Path(environment.get("HOME") or Path.home()).resolve()
        self.places = Places(runner.cwd, user, mounts.temporary_folders(environment))
        self.databases = Databases(context.settings.config.databases, runner.known_variables, home, context.scratch)
        # A function shares its folder with the tests around it, whose files must be left alone.
        folder = context.scratch / "nothing" if runner.job.agent.in_process else runner.cwd
        self.portable = PortableFiles(
            replace(self.places, cwd=folder), runner.state_paths, home, context.scratch, [recordings, context.scratch]
        )
        self._starts = StartStates(home, context.scratch, self.places)
        self.overlay: overlay.OverlayFiles | None = None
        why = context.support.no_overlay or context.support.no_interception
        if why and context.support is not SWITCHED_OFF:
            self.notices.append(f"The full sandbox is not available: {why}. {remedy(context.support)}")
        if not context.support.no_overlay and runner.cwd.is_dir():
            view = overlay.view_of(self.places, environment, runner.state_paths)
            if view:
                folders = overlay.OverlayFolders(context.layers, home, recordings, runner.state_paths)
                self.overlay = overlay.OverlayFiles(view, self.places, folders)
            else:
                self.notices.append("Files are in the portable mode: a file system is mounted in the working folder.")

    @property
    def mode(self) -> SandboxMode:
        """How files and connections are contained."""
        return SandboxMode("overlay" if self.overlay else "portable", self._context.support.mode.network)

    @property
    def sees_everything(self) -> bool:
        """Whether every file and connection of a run is seen."""
        return self.mode == SandboxMode("overlay", "intercepted")

    @property
    def knows_the_start(self) -> bool:
        """Whether the files and rows that the recorded baseline started from are all known."""
        return self.databases.knows_start_state and (not self.overlay or self.overlay.knows_start_state)

    @contextlib.asynccontextmanager
    async def run(self, role: Role, facts: ScenarioFacts) -> AsyncIterator[Contained]:
        """Sets up the files, databases and sandbox of one run, and takes them down afterwards."""
        if role is not Role.TRIAL:
            make_home(self._context.root / ".tripup")
        async with contextlib.AsyncExitStack() as stack:
            if facts.server_rotates_tokens:
                self.run_one_at_a_time()
            if self._one_at_a_time:
                await stack.enter_async_context(self._turn)
            keeper = self._token_keeper(role, facts)
            stack.push_async_callback(keeper.write)
            layer, watch = await self._files(role, facts, stack)
            keeper.watch(self._run_files(layer, watch))
            stack.callback(keeper.read)
            copies = await self._databases(role, facts, stack)
            yield Contained(stack.enter_context(self._sandbox(layer, copies)), copies, watch)
            if role is Role.RECORDING:
                facts.lasting_tokens = sorted(self._context.upstream.sign_ins.lasting)

    @contextlib.contextmanager
    def for_imports(self) -> Iterator[Sandbox | None]:
        """Gives the sandbox in which a warm interpreter loads the agent's libraries, or None in the portable mode."""
        if not self.overlay:
            yield None
            return
        with self.overlay.layer() as layer, self._sandbox(layer, {}) as sandbox:
            yield sandbox

    async def changes(self, contained: Contained) -> list[Change] | None:
        """Returns what a run that is over changed in files and rows, or None if that cannot be known."""
        layer = contained.sandbox.layer
        rows = await self.databases.changes(contained.copies)
        if layer is None or self.overlay is None:
            return rows if self._context.settings.config.databases else None
        edits = [edit for edit in layer.edits() if not self.overlay.belongs_to_server(edit.path)]
        self.last_edited = {edit.path for edit in edits}
        token_files = self._context.upstream.sign_ins.token_files_of(self._run_files(layer, contained.watch))
        edits = [edit for edit in edits if edit.path not in token_files]  # staying signed in is no part of the job
        return changes_of(edits, layer.view, self.places) + rows

    def lost_token_files(self, contained: Contained) -> list[str]:
        """Returns the files that a run which is over has left without their refresh token."""
        layer = contained.sandbox.layer
        if layer is None:
            return []
        edits = {
            edit.path: (small_file(layer.view.before(edit.path) or ""), small_file(edit.after or ""))
            for edit in layer.edits()
        }
        return [self.places.name(path) for path in self._context.upstream.sign_ins.lost_from(edits)]

    def keep_server_tokens(self, contained: Contained, facts: ScenarioFacts) -> None:
        """Makes the user's own each file in which a stdio server has just stored a new refresh token."""
        layer = contained.sandbox.layer
        for path, source in self._run_files(layer, contained.watch).written().items():
            before = layer.view.before(path) if layer else self.portable.first_version(path)
            if not has_rotated(before, source, self._context.secrets):
                continue
            facts.server_rotates_tokens = True
            if layer:
                write_file(path, small_file(source))
            else:
                self.portable.stop_restoring(path)

    def learn_from_rehearsal(self, facts: ScenarioFacts, has_mcp_writes: bool) -> None:
        """Tells the agent's files from those of a service, by the rehearsal that has just ended."""
        if self.overlay and has_mcp_writes:
            self.overlay.leave_to_servers(self.last_edited)
        elif not (self.overlay or has_mcp_writes):  # an MCP server's files in the working folder are rewound
            self.portable.leave_to_others(facts.files)
            needed = {before for before, _ in facts.files.values()}
            facts.contents = {digest: text for digest, text in facts.contents.items() if digest in needed}

    def run_one_at_a_time(self) -> None:
        """Makes each later run wait until the one before it is over."""
        self._one_at_a_time = True

    def uncontained_files(self, stray_files: list[str]) -> list[str]:
        """Returns what a baseline wrote that the portable mode cannot keep apart from a person's own work."""
        places = self.places
        files = [path for path in stray_files if not places.is_housekeeping(path)]
        files = [path for path in files if not places.is_temporary_or_hidden(path, existed=True)]
        return [places.name(path) for path in (*files, *self.portable.repositories)]

    def written_texts(self, contained: Contained) -> dict[str, str]:
        """Returns the text of each file that a run has written, by its path from the working folder."""
        layer = contained.sandbox.layer
        if layer:
            sources = {edit.path: Path(edit.after) for edit in layer.edits() if edit.after}
        else:
            named = [*map(Path, contained.watch.written), *self._state_paths]
            within = [file for folder in self._state_paths for file in folder.rglob("*")]
            sources = {str(path): path for path in (*named, *within)}
        texts = {}
        for path, source in sources.items():
            if source.is_file():
                with contextlib.suppress(OSError), source.open("rb") as file:
                    texts[os.path.relpath(path, self.places.cwd)] = file.read(MAX_OUTPUT).decode(errors="replace")
        return texts

    async def aclose(self) -> None:
        """Drops the copies of the databases."""
        await self.databases.close()

    def _token_keeper(self, role: Role, facts: ScenarioFacts) -> TokenKeeper:
        context = self._context
        sign_ins = context.upstream.sign_ins
        sign_ins.lock_file = context.root / ".tripup" / "tokens.lock"
        if role is Role.REPLAY:
            sign_ins.lasting.update(facts.lasting_tokens)
        is_offline = context.settings.model != "live"
        sign_ins.is_soak = role is Role.SOAK
        return TokenKeeper(sign_ins, role in (Role.RECORDING, Role.SOAK), is_offline, self.notices.append)

    def _run_files(self, layer: Layer | None, watch: RunWrites) -> RunFiles:
        if layer:
            return RunFiles(lambda: {path: layer.upper(path) or path for path in layer.stamps()}, lambda path: path)
        portable = self.portable
        return RunFiles(
            lambda: {path: path for path in (*portable.changed_paths(), *watch.written)}, portable.users_version
        )

    async def _files(
        self, role: Role, facts: ScenarioFacts, stack: contextlib.AsyncExitStack
    ) -> tuple[Layer | None, RunWrites]:
        keep = self._context.settings.config.files == "keep"
        if not self.overlay:
            if role is Role.TRIAL:
                return None, await stack.enter_async_context(self.portable.trial(self._one_at_a_time))
            if role is Role.SOAK:
                return None, await stack.enter_async_context(self.portable.temporary_run())
            if role is Role.REPLAY:
                self._starts.unpack(facts)
            else:  # once the baseline has said which files it changed
                stack.callback(self._starts.share, facts, self._context.secrets.hide_output)
            return None, await stack.enter_async_context(self.portable.baseline(facts.files, role is Role.REPLAY, keep))
        if role is Role.RECORDING:
            recording = self.overlay.recording(facts, keep, self._context.secrets.hide_output, self.notices.append)
            return await stack.enter_async_context(recording), RunWrites()
        if role in (Role.REPLAY, Role.SOAK):
            self.overlay.rewind(facts)
        return stack.enter_context(self.overlay.layer()), RunWrites()

    async def _databases(self, role: Role, facts: ScenarioFacts, stack: contextlib.AsyncExitStack) -> Copies:
        if role is Role.RECORDING:
            await self.databases.record(facts)
            return {}
        if role in (Role.REPLAY, Role.SOAK):
            await self.databases.rewind(facts)
        return await stack.enter_async_context(self.databases.copies())

    def _sandbox(self, layer: Layer | None, copies: Copies) -> contextlib.closing[Sandbox]:
        context = self._context
        sandbox = Sandbox(self.places.cwd, layer, context.shared, intercepts=not context.support.no_interception)
        sandbox.variables = self.databases.variables(copies, aliased=sandbox.intercepts)
        return contextlib.closing(sandbox)
