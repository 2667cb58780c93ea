"""`tripup fidelity RECORDING` finds where a world or a mock is easier on an agent than the real service is."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from tripup.cli.terminal_loop import run_async
from tripup.config.load import load_config
from tripup.core.targets import fits_any, target_name
from tripup.core.terminal import Style, say
from tripup.core.text import count
from tripup.errors import TripupError
from tripup.faults.plan.spec import check_target
from tripup.proxy.worlds.fidelity import subjects
from tripup.proxy.worlds.fidelity.gaps import Fidelity, compare, is_portable
from tripup.proxy.worlds.fidelity.samples import Sample, samples_in
from tripup.proxy.worlds.loading import load_world
from tripup.report import files
from tripup.store import approved_writes

_FIXES = {  # by kind of gap
    "no-pages": "serve it in pages, and hold more items than fit in one",
    "no-errors": "refuse what the real service refuses",
    "missing-fields": "add them: the model reads them, and they fill its context",
    "smaller": "give it data of the real size",
    "no-delay": "delay its replies; a world's `delay` costs no real time in a trial",
}


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup fidelity`."""
    parser.add_argument(
        "recordings",
        metavar="RECORDING",
        type=Path,
        nargs="*",
        help="recordings of the real service, as a file or a folder (default: all)",
    )
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--world", metavar="WORLD", help="shop, or a .py file (default: the one in tripup.toml)")
    which.add_argument(
        "--mock", metavar="URL|FILE", help="the URL of a running mock, which is sent only reads, or a recording of it"
    )
    parser.add_argument("--on", metavar="TARGET", action="append", help="only these calls, such as 'http:* /orders*'")
    parser.add_argument("--json", metavar="FILE", help="write the gaps as JSON; - is standard output")


def execute(args: argparse.Namespace) -> int:
    """Compares the world or mock with the recorded calls, and prints the gaps. Returns 1 if there are any."""
    if args.json:
        files.check_writable(args.json, "--json")
    wanted = [check_target(target, "--on") for target in args.on or ["*"]]
    paths = args.recordings or [Path(load_config(Path.cwd()).recordings)]
    samples: list[Sample] = []
    for path in paths:
        if path.name.endswith(approved_writes.SUFFIX):  # `tripup-recordings/*` matches these too
            continue
        samples += [sample for sample in samples_in(path) if fits_any(wanted, sample[0].target)]
    if not samples:
        such = "such " if args.on else ""
        raise TripupError(
            f"the recording holds no {such}call to a tool over HTTP or MCP. "
            "Give one that was made against the real service, with no world."
        )
    found = _compare_with_fake(args, [sample for sample in samples if is_portable(sample[0])])
    if not found.compared:
        raise TripupError("\n  ".join(["no call could be compared:", *found.not_compared[:10]]))
    console = sys.stderr if args.json == files.STDOUT else sys.stdout
    say(console, _lines(found, Style.of(console)))
    if args.json:
        files.write(args.json, [msgspec.json.encode(found)])
    return int(bool(found.gaps))


def _compare_with_fake(args: argparse.Namespace, samples: list[Sample]) -> Fidelity:
    """Puts the recorded requests to a running mock, a mock's recording or a world, and compares the replies."""
    requests = [request for request, _ in samples]
    root = Path.cwd()
    if args.mock and args.mock.startswith(("http://", "https://")):
        return compare(samples, run_async(subjects.ask_server(args.mock, requests)), limits_rate=False)
    if args.mock:
        return compare(samples, subjects.ask_recording(samples_in(Path(args.mock)), requests), limits_rate=False)
    sources = {args.world} if args.world else set(load_config(root).worlds.values())
    if len(sources) != 1:
        raise TripupError("say what to compare with the recording: --world shop, --world FILE.py, or --mock URL.")
    name, world = load_world(root, sources.pop())
    return compare(samples, subjects.ask_world(name, world, requests), limits_rate=bool(world.rate_limit))


def _lines(found: Fidelity, style: Style) -> Iterator[str]:
    for gap in found.gaps:
        yield f"{style(gap.kind, 'red')}  {style(target_name(gap.target), 'bold')}"
        yield style.field("real", gap.real)
        yield style.field("fake", gap.fake)
        yield style.field("fix", _FIXES[gap.kind])
    if found.gaps:
        yield ""
    yield from style.labelled("skipped", found.not_compared)
    totals = f"{count(len(found.gaps), 'gap')} in {count(found.compared, 'call')} compared"
    if found.gaps:
        yield style("KINDER    ", "red") + totals
    else:
        yield style("FAITHFUL  ", "green") + totals
