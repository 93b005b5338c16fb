"""docs/cli.md has a section for every command, which names each of its options."""

import re
from pathlib import Path

import click
import pytest

from relay.cli import RelayGroup

PAGE = (Path(__file__).parents[2] / "docs" / "cli.md").read_text()
SECTIONS = dict(re.findall(r"(?ms)^##+ ([^\n]+)\n(.*?)(?=^##|\Z)", PAGE))
GROUP = RelayGroup()
COMMANDS = GROUP.list_commands(click.Context(GROUP))


def words_of(command):
    for option in command.params:
        if isinstance(option, click.Option):
            yield from option.opts
    for name, subcommand in getattr(command, "commands", {}).items():
        yield f"{command.name} {name}"
        yield from words_of(subcommand)


def missing(command, text):
    return [word for word in words_of(command) if not re.search(rf"(?<![\w-]){word}\b(?!-)", text)]


def test_the_global_options_are_described():
    assert missing(GROUP, SECTIONS["Global options"]) == []


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_is_described(name):
    [text] = [text for heading, text in SECTIONS.items() if f"`{name}`" in heading]
    assert missing(GROUP.get_command(click.Context(GROUP), name), text) == []


def test_no_section_describes_a_command_that_does_not_exist():
    assert set(re.findall(r"`([\w-]+)`", " ".join(SECTIONS))) <= set(COMMANDS)
