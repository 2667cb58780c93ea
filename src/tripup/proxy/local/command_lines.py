"""Reads a command line: which program it is for, who wrote it, and whether it only asks about the machine."""

import os
import re
import shlex
from dataclasses import dataclass

from tripup.core.neutral import ModelReply
from tripup.core.values import json_or_text, leaves
from tripup.grading.checks.grounding.words import is_general_tool
from tripup.proxy.local.calls import values_of

SHELLS = {"sh", "bash", "dash", "ash", "zsh", "ksh", "fish"}
# These only start another program. One of them may be what limits its time, so the fault is for that other program.
_WRAPPERS = {"env", "timeout", "nice", "ionice", "nohup", "setsid", "stdbuf", "time", "flock", "bwrap", "unshare"}
_PROBES = re.compile(
    r"(uname|arch|which|whereis|whoami|id|hostname|ldconfig|ldd|objdump|lscpu|lsb_release|getconf|locale|nproc|sysctl"
    r"|nvidia-smi|ip|ifconfig|stty|tput|clear|ps|pgrep|pkill|kill|logger|sleep|command -v)( .*)?"
    r"|\S+ (--version|-version|-V|-v|version|--help)"
    r"|git (-\S+ (\S+ )??)*(rev-parse|describe|symbolic-ref|remote|branch --show-current)\b.*"
    r"|git (-\S+ (\S+ )??)*config (--\S+ )*\w+\.\S+",
    re.DOTALL,
)
# With these, an agent that is a shell script does what other agents do in their own process.
_SCRIPT_TOOLS = re.compile(
    r"curl|wget|jq|yq|sed|g?awk|mawk|e?grep|cut|tr|cat|head|tail|tee|sort|wc|xargs|echo|printf|expr|date|base64"
    r"|basename|dirname|mktemp|python|node|perl"
)
_PART_OF_THE_AGENT = re.compile(r"tripup_seams/shim\.py|\btripup mcp\b|from multiprocessing\.|esbuild --service")
_PREPARES = {"cd", "set", "export", "source", ".", "umask", "ulimit", "trap", "shopt", "unset"}
_LEADS_IN = re.compile(r"\w+=.*|-.*|[\d.]+[smh]?|exec|eval|command|if|while|!")
_NAME = re.compile(r"\w[\w.+-]*")


@dataclass(frozen=True)
class CommandLine:
    """The arguments of one `execve`."""

    path: str
    words: list[str]

    @property
    def program(self) -> str:
        return _program_name(self.path)

    @property
    def script(self) -> str | None:
        """What a shell is told to run: the text after `-c`, or a file and its arguments. None for anything else."""
        if self.program not in SHELLS:
            return None
        rest = self.words[1:]
        takes_text = False
        while rest and rest[0].startswith(("-", "+")):
            option = rest.pop(0)
            takes_text |= re.fullmatch(r"-[a-z]*c[a-z]*", option) is not None
            if re.fullmatch(r"[-+][a-zA-Z]*[oO]|--rcfile|--init-file", option):
                rest = rest[1:]
        if not rest:
            return None
        return rest[0] if takes_text else shlex.join(rest)

    @property
    def text(self) -> str:
        """The command as a person would type it."""
        return self.script or shlex.join([self.program, *self.words[1:]])

    @property
    def name(self) -> str:
        """The program that the command is for. That of a shell's script is the first that does more than prepare."""
        if self.script is None:
            return self.program
        for part in re.split(r"&&|[;|\n]", self.script):
            words = [word.strip("\"'({") for word in part.split()]
            named = [word for word in words if word and word not in _WRAPPERS and not _LEADS_IN.fullmatch(word)]
            if named and named[0] not in _PREPARES:
                name = _program_name(named[0])
                return name if _NAME.fullmatch(name) else "sh"
        return "sh"

    @property
    def is_wrapper(self) -> bool:
        """Whether it only starts another program. An agent with a sandbox of its own may start itself to do that."""
        return self.program in _WRAPPERS or self.path == "/proc/self/exe" or "sandbox" in self.program

    @property
    def is_session(self) -> bool:
        """Whether it starts a shell that reads its commands from the agent."""
        return self.program in SHELLS and self.script is None

    @property
    def is_part_of_the_agent(self) -> bool:
        """Whether it starts a worker of the agent's runtime, or a local MCP server, which has faults of its own."""
        return _PART_OF_THE_AGENT.search(self.text) is not None

    @property
    def is_probe(self) -> bool:
        """Whether it is one of the commands with which libraries ask about the machine."""
        return _PROBES.fullmatch(re.sub(r"\s*\d?>.*", "", self.text)) is not None

    @property
    def is_script_tool(self) -> bool:
        return _SCRIPT_TOOLS.fullmatch(self.name) is not None

    def was_written_in(self, reply: ModelReply) -> bool:
        """Returns whether the model chose this command, in its text or in a tool's arguments."""
        own = _words(self.text)
        if own <= _words(reply.text):
            return True
        for tool in reply.tool_calls:
            given = " ".join(str(value) for _, value in leaves(json_or_text(tool.arguments)))
            if own <= _words(given):
                return True
            is_wrapped = self.script and any(_words(value) and _words(value) <= own for value in values_of(tool))
            if is_wrapped and is_general_tool(tool.name):
                return True
        return False

    def carries_a_value_of(self, reply: ModelReply) -> bool:
        """Returns whether the model's text, or a value that it gave a tool, is among the arguments."""
        values = [reply.text.strip(), *(value for tool in reply.tool_calls for value in values_of(tool))]
        return any(value and value in word for value in values for word in self.words[1:])


def _program_name(path: str) -> str:
    """Returns a program's name, which is the same for every version of Python."""
    return re.sub(r"^python[\d.]+$", "python", os.path.basename(path))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", re.sub(r"python[\d.]+", "python", text)))
