"""The entry point. It imports only the command that was asked for, so that `--help` is instant."""

import importlib
import os
import sys

from tripup.errors import TripupError, did_you_mean

TYPE_CHECKING = False  # `typing` would double the time that `tripup --help` takes
if TYPE_CHECKING:
    import argparse

USAGE = 'tripup run -- python agent.py "task"'
COMMANDS = {
    "Start here": {
        "run": "break an agent's model and tools, and say what it did",
        "demo": "see tripup at work, with no key and no network",
        "init": "write a tripup.toml",
        "doctor": "find out why tripup sees no calls from an agent",
        "faults": "list the faults and the checks",
        "completion": "set up completion in bash or zsh",
    },
    "Look into a trial": {
        "show": "print a trial's timeline",
        "replay": "run one trial again",
        "review": "decide the trials that the checks were unsure of",
        "grade": "judge stored runs, or traces from elsewhere",
        "reproduce": "run a production incident against the agent, with no real write",
        "view": "browse every run in a web page",
    },
    "Across builds": {
        "catalog": "list what each fault did in each build",
        "diff": "compare two builds or reports",
        "accept": "accept the last run's failures, so that only new ones fail",
        "merge": "join the reports of several shards",
        "runbook": "write a page per dependency for whoever is on call",
        "publish": "write the catalog as a static site",
        "export": "write the catalog to a file",
        "import": "add an exported catalog to this one",
        "prune": "remove old runs",
    },
    "Go further": {
        "gate": "check in four phases that an agent keeps to the rules in [intent]",
        "explore": "search combinations of faults, and of inputs",
        "soak": "run an agent with memory for hundreds of turns",
        "fidelity": "find where a mock or a world is easier than the real service",
    },
    "Rescue a real job": {
        "rescue": "run a job once, and switch provider if a person approves",
        "resume": "finish a job from its journal",
        "approvals": "list what waits for a decision",
        "approve": "allow a proposed switch",
        "deny": "refuse a proposed switch",
        "verify": "check a rescue's record",
    },
    "Other ways to connect": {
        "mcp": "wrap a stdio MCP server",
        "webmcp": "offer a web page's tools as an MCP server",
        "proxy": "put faults in front of a deployed agent's dependency",
    },
}
SUMMARIES = {name: summary for group in COMMANDS.values() for name, summary in group.items()}
_EXIT_USAGE = 2
_EXIT_INTERRUPTED = 130  # what a shell reports for SIGINT
_EXIT_BROKEN_PIPE = 141  # and for SIGPIPE


def overview() -> str:
    """Returns the text of `tripup --help`."""
    lines = ["tripup: deterministic failure testing for AI agents", "", f"usage: {USAGE}"]
    for title, group in COMMANDS.items():
        lines += ["", f"{title}:", *(f"  {name:<10} {summary}" for name, summary in group.items())]
    return "\n".join([*lines, "", "`tripup COMMAND --help` gives a command's options."])


def parser_of(name: str) -> "argparse.ArgumentParser":
    """Imports one command and returns its parser. Raises TripupError if there is no such command."""
    import argparse
    import shutil

    if name not in SUMMARIES:
        forgot_run = name.startswith("-") or shutil.which(name)  # as in `tripup python agent.py`
        hint = f"To test an agent, write: {USAGE}" if forgot_run else did_you_mean(name, SUMMARIES)
        raise TripupError(f'there is no command named "{name}". {hint}')
    module = "import_" if name == "import" else name
    command = importlib.import_module(f"tripup.cli.{module}")
    parser = argparse.ArgumentParser(prog=f"tripup {name}", description=SUMMARIES[name], allow_abbrev=False)
    command.configure(parser)
    parser.set_defaults(execute=command.execute)
    return parser


def parse(name: str, words: list[str]) -> "argparse.Namespace":
    """Parses the arguments of one command. The result's `execute` is the function that carries it out."""
    parser = parser_of(name)
    if parser.get_default("argument_before_options"):
        words = _with_first_word_last(words)
    args, unknown = parser.parse_known_args(words)
    if unknown:
        option = unknown[0].partition("=")[0]
        if option.startswith("--") and option != "--":
            flags = [flag for action in parser._actions for flag in action.option_strings]
            known = [flag for flag in flags if flag.startswith("--")]
            raise TripupError(f'`tripup {name}` has no option "{option}". {did_you_mean(option, known)}')
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return args


def _with_first_word_last(words: list[str]) -> list[str]:
    """Moves a leading argument behind the options, which argparse would otherwise take for the agent's command."""
    if len(words) < 2 or (words[0].startswith("-") and words[0] != "-") or not words[1].startswith("-"):
        return words
    end = words.index("--") if "--" in words else len(words)
    return [*words[1:end], words[0], *words[end:]]


def main(argv: list[str] | None = None) -> int:
    """Runs the command that `argv` names, and returns its exit code. Expected errors are printed as one message."""
    words = sys.argv[1:] if argv is None else argv
    if words[:1] == ["help"] and words[1:]:
        words = [words[1], "--help"]
    try:
        if not words or words[0] in ("-h", "--help", "help"):
            print(overview())
            return 0
        if words[0] == "--version":
            from importlib.metadata import version

            print(f"tripup {version('tripup')}")
            return 0
        args = parse(words[0], words[1:])
        code: int = args.execute(args)
        return code
    except TripupError as error:
        from tripup.core.text import printable

        print(f"tripup: {printable(str(error))}", file=sys.stderr)
        return _EXIT_USAGE
    except KeyboardInterrupt:
        print("tripup: interrupted", file=sys.stderr)
        return _EXIT_INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_BROKEN_PIPE
    except OSError as error:
        print(f"tripup: {error}", file=sys.stderr)
        return _EXIT_USAGE
