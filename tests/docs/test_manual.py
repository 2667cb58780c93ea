"""The manual is held to the product: its commands parse, its settings load, its links resolve, and its start runs."""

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
every_page = pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "examples" / "README.md"], ids=lambda page: str(page.relative_to(ROOT))
)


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


@every_page
def test_commands_parse(page):
    load_all([])
    for words in filter(None, map(tripup_words, typed_lines(page))):
        faults = getattr(parse(words[0], words[1:]), "fault", None)
        for spec in faults if faults and words[0] != "catalog" else ():
            parse_case(spec)


@every_page
def test_commands_in_running_text_have_the_options_named(page, capsys):
    for token in tokens(page):
        if token.type == "code_inline" and (named := re.match(r"tripup ([a-z]+)(.*?)( -- .*)?$", token.content)):
            assert named[1] in SUMMARIES, token.content
            known = re.findall(r"--[\w-]+", help_of(named[1], capsys))
            assert set(re.findall(r"--\w[\w-]*", named[2])) <= set(known), token.content


@every_page
def test_settings_load(page, tmp_path):
    for block in fenced(page, "toml"):
        table, file = tomllib.loads(block), tmp_path / "tripup.toml"
        file.write_text(block)
        for plugin in table.get("plugins", ()):
            (tmp_path / plugin).write_text(fenced(page, "python")[0])
        if "project" in table:  # a plugin's own pyproject.toml
            assert "tripup.plugins" in table["project"]["entry-points"]
        elif "failure" in table:
            assert accepted.load(file)
        elif "format" in table:
            assert load_suite(tmp_path, file.name).task
        else:
            load_config(tmp_path)  # it refuses an unknown key, fault or target
    load_all([])


@every_page
def test_links_resolve(page):
    for link in links(page):
        if not link.startswith("https://"):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(links(PAGES[0]))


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
    for words in filter(None, map(tripup_words, typed_lines(ROOT / "docs" / "start.md"))):
        ran = project.tripup(*(trial if word == "ID" else word for word in words))
        trial = trial or "".join(re.findall(r"tripup replay (\w+)", ran.out)[:1])
        codes.append((words[0], ran.code))
    assert codes == [("run", 0), ("run", 1), ("show", 0), ("replay", 1), ("accept", 0), ("run", 0)]
    assert len(shop.service.refunds) == 1
