"""The manual is held to the product: its commands parse, its settings load, its links resolve, and its start runs."""

import functools
import itertools
import os
import re
import shlex
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from support.agents import FRAGILE

from tripup.cli.main import SUMMARIES, parse
from tripup.config.include import load_suite
from tripup.config.load import load_config
from tripup.config.schema import Config
from tripup.core.registry import load_all
from tripup.faults.plan.spec import parse_case
from tripup.report import accepted

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EVERY_PAGE = [*PAGES, ROOT / "examples" / "README.md"]


@functools.cache
def tokens(page):
    blocks = MarkdownIt().enable("table").parse(page.read_text())
    return [token for block in blocks for token in (block, *(block.children or ()))]


def fenced(page, *languages):
    return [token.content for token in tokens(page) if token.type == "fence" and token.info in languages]


def typed_lines(page):
    lines = [line for block in fenced(page, "sh") for line in block.replace("\\\n", "").splitlines()]
    for block in fenced(page, "console"):
        lines += re.findall(r"^\$ (.*)", block.replace("\\\n", ""), re.MULTILINE)
    return lines


def tripup_words(line):
    """What follows `tripup` on a shell line, up to a pipe or a redirection."""
    words = shlex.split(line, comments=True)
    rest = words[words.index("tripup") + 1 :] if "tripup" in words else []
    return list(itertools.takewhile(lambda word: word not in ("|", ">", "&&", "&"), rest))


def links(page):
    return [
        token.attrs.get("href") or token.attrs["src"] for token in tokens(page) if token.type in ("link_open", "image")
    ]


def anchors(page):
    titles = (text.content for head, text in itertools.pairwise(tokens(page)) if head.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def help_of(command, capsys):
    with pytest.raises(SystemExit):
        parse(command, ["--help"])
    return capsys.readouterr().out


def typed_commands(page):
    return [words for words in map(tripup_words, typed_lines(page)) if words]


def inline_commands(page):
    """Each distinct `tripup ...` in running text, less the agent's command."""
    spans = (token.content for token in tokens(page) if token.type == "code_inline")
    return sorted({span.partition(" -- ")[0] for span in spans if re.match("tripup [a-z]", span)})


def settings(page):
    return fenced(page, "toml")


def local_links(page):
    return [link for link in links(page) if not link.startswith("https://")]


def for_each(name, find):
    """Make one case of each thing that `find` gives for a page, so that no case is empty."""
    cases = [
        pytest.param(page, thing, id=f"{page.relative_to(ROOT)}-{number}")
        for page in EVERY_PAGE
        for number, thing in enumerate(find(page), 1)
    ]
    assert cases, f"the manual has no {name}"
    return pytest.mark.parametrize(("page", name), cases)


def file_in(page, name):
    """The Python block that the page says to save under this name, or else its first."""
    named = re.search(rf"`{re.escape(name)}`:\s+```python\n(.*?)```", page.read_text(), re.DOTALL)
    return named[1] if named else fenced(page, "python")[0]


@for_each("words", typed_commands)
def test_a_command_parses(page, words):
    load_all([])
    arguments = parse(words[0], words[1:])
    if words[0] != "catalog":  # its --fault is a filter, and no spec
        for spec in getattr(arguments, "fault", None) or ():
            parse_case(spec)


@for_each("span", inline_commands)
def test_a_command_in_running_text_has_the_options_named(page, span, capsys):
    command = re.match("tripup ([a-z]+)", span)[1]
    assert command in SUMMARIES
    known = re.findall(r"--[\w-]+", help_of(command, capsys))
    assert set(re.findall(r"--\w[\w-]*", span)) <= set(known)


@for_each("block", settings)
def test_a_setting_loads(page, block, tmp_path):
    table, file = tomllib.loads(block), tmp_path / "tripup.toml"
    file.write_text(block)
    for plugin in table.get("plugins", ()):
        (tmp_path / plugin).write_text(file_in(page, plugin))
    try:
        if "project" in table:  # a plugin's own pyproject.toml
            assert "tripup.plugins" in table["project"]["entry-points"]
        elif "failure" in table:
            assert accepted.load(file)
        elif "format" in table:
            assert load_suite(tmp_path, file.name).task
        else:
            load_config(tmp_path)  # it refuses an unknown key, fault or target
    finally:
        load_all([])


@pytest.mark.parametrize("page", list(filter(local_links, EVERY_PAGE)), ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    for link in local_links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(links(PAGES[0]))


def test_the_index_lists_every_page():
    index = ROOT / "docs" / "README.md"
    assert {page.name for page in PAGES[1:] if page != index} <= set(links(index))


def test_every_key_of_the_config_is_in_its_reference():
    reference = (ROOT / "docs" / "config.md").read_text()
    assert [key for key in Config.__struct_fields__ if not re.search(rf"`\[*{key}\]*`", reference)] == []


def test_every_command_is_in_its_reference():
    reference = (ROOT / "docs" / "commands.md").read_text()
    assert [name for name in SUMMARIES if f"`{name}`" not in reference] == []


def test_the_quick_start_runs_as_written(project, shop):
    shutil.copy(FRAGILE[1], project.folder / "agent.py")
    project.env["PYTHONPATH"] = str(Path(FRAGILE[1]).parent)
    project.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    codes, trial = [], ""
    for words in typed_commands(ROOT / "docs" / "start.md"):
        ran = project.tripup(*(trial if word == "ID" else word for word in words))
        trial = trial or "".join(re.findall(r"tripup replay (\w+)", ran.out)[:1])
        codes.append((words[0], ran.code))
    assert codes == [("run", 0), ("run", 1), ("show", 0), ("replay", 1), ("accept", 0), ("run", 0)]
    assert len(shop.service.refunds) == 1


@pytest.mark.parametrize(
    ("setting", "check"),
    [
        ("max_calls", "forbidden-action"),
        ("contracts.py", "contract:refunds_never_exceed_the_total"),
        ("store.py", "end-state"),
        ("checks.py", "blind-retry"),
    ],
)
def test_each_kind_of_rule_catches_the_double_refund(project, shop, setting, check):
    page = ROOT / "docs" / "rules.md"
    project.write("tripup.toml", next(block for block in settings(page) if setting in block))
    if setting.endswith(".py"):
        project.write(setting, file_in(page, setting))
    trials = project.run(FRAGILE, "lost-reply,on=http:POST /refunds", "slow,on=http:POST /refunds,seconds=0.1").trials
    found = [check in {finding["check"] for finding in trial["findings"]} for trial in trials]
    assert found == [True, False]
    assert [trial["outcome"] for trial in trials] == ["harmed", "recovered"]
