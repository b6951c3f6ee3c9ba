"""The tables in docs/configuration.md are made from the commands themselves.

After changing an option, write them again: python -m tests.test_configuration
"""

import re
from collections import defaultdict
from pathlib import Path

import click

from perceptide.cli.main import COMMANDS, load_command

PAGE = Path(__file__).parent.parent / "docs" / "configuration.md"
MARK = "<!-- The rest is written by `python -m tests.test_configuration`. -->\n"


def row(option, context):
    usage, help = option.get_help_record(context)
    default = re.search(r"\[default: ([^;\]]+)", help)
    meaning = re.sub(r" *\[default: .*", "", option.help)
    cells = f"`{usage}`", "required" if option.required else default[1] if default else "", meaning
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def tables():
    """One table for each set of commands that share options, the most widely shared first."""
    users = defaultdict(list)
    for name in COMMANDS:
        command = load_command(name)
        for option in command.params:
            if isinstance(option, click.Option):
                users[row(option, click.Context(command))].append(name)
    sections = defaultdict(list)
    for line, names in users.items():
        sections[tuple(names)].append(line)
    text = ""
    for names in sorted(sections, key=len, reverse=True):
        title = "Every command" if names == COMMANDS else ", ".join(f"`{name}`" for name in names)
        lines = ["| option | default | meaning |", "| --- | --- | --- |", *sections[names]]
        text += f"\n### {title}\n\n" + "\n".join(lines) + "\n"
    return text


def test_the_page_lists_every_option_as_it_is():
    assert PAGE.read_text().partition(MARK)[2] == tables(), __doc__


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + tables())
