"""Every `relay ...` command line in the manual parses. None is run."""

import re
import shlex

import click
import pytest

from relay.cli import RelayGroup
from tests.docs.manual import PAGES, blocks, prose

# The command that docs/plugins.md adds.
FROM_A_PLUGIN = {"backlog"}
_STOPPED_SHORT = (click.MissingParameter, click.exceptions.NoArgsIsHelpError)
_ARGUMENTS = re.compile(r"(?:^|[ /])relay +(?![ =]|import )([^#|]+)")


def command_lines(page):
    """Each one's arguments, and whether it is a mention in a sentence, which may stop short."""
    lines = [(span.replace("\n", " "), True) for span in re.findall(r"`([^`]+)`", prose(page))]
    for block in blocks(page, "sh", "console", "ini", "dockerfile", "yaml"):
        text = block.text
        if block.language in ("dockerfile", "yaml"):  # Both write commands as lists.
            text = re.sub(r'[][{}",]', " ", text)
        lines += [(line.partition("#")[0], False) for line in text.splitlines()]
    for line, mention in lines:
        if found := _ARGUMENTS.search(line):
            yield shlex.split(found[1].strip().removesuffix("...")), mention


def parse(command, arguments, parent=None):
    context = click.Context(command, parent)
    # A group's own parse_args keeps the subcommand's name to itself.
    rest = click.Command.parse_args(command, context, arguments)
    if rest and rest[0] not in FROM_A_PLUGIN:
        # A fresh context, as one with --app would import the app to look for plugins' commands.
        _, subcommand, rest = command.resolve_command(click.Context(command), rest)
        parse(subcommand, rest, context)


def fault(arguments, mention):
    try:
        parse(RelayGroup(), list(arguments))
    except click.UsageError as error:
        if not (mention and isinstance(error, _STOPPED_SHORT)):
            return f"relay {shlex.join(arguments)}: {error.format_message()}"
    return None


@pytest.mark.parametrize("page", PAGES)
def test_command_lines_parse(page):
    assert [found for line in command_lines(PAGES[page]) if (found := fault(*line))] == []


@pytest.mark.parametrize(
    "line", ["wroker", "worker --threads 2", "worker -c many", "show", "server restart"]
)
def test_a_wrong_line_is_caught(tmp_path, line):
    (page := tmp_path / "page.md").write_text(f"```sh\nflask relay {line}  # A comment.\n```\n")
    [found] = command_lines(page)
    assert fault(*found)
