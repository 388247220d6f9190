"""Read the examples that the README and the pages under docs/ show."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]

_BLOCK = re.compile(r"^(<!-- not run: .+? -->\n)?```(\w+)\n((?s:.*?))^```$", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    """A fenced block. `<!-- not run: REASON -->` on the line above keeps it from being run."""

    language: str
    code: str
    is_run: bool

    def commands(self):
        """The words of each line of a shell block."""
        lines = self.code.replace("\\\n", "").splitlines()
        return [words for line in lines if (words := shlex.split(line, comments=True))]


def read(page, heading=None):
    """A page, by its name under docs/ or its full path, or its text under one heading."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    if heading is None:
        return text
    parts = re.split(r"^##+ (.+)$", text, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))[heading]


def blocks(page, heading=None):
    found = _BLOCK.findall(read(page, heading))
    return [Block(language, code, is_run=not mark) for mark, language, code in found]


def arguments_of(program, page, heading):
    """The arguments of each command under the heading that starts the program."""
    shell = [block for block in blocks(page, heading) if block.language == "sh"]
    return [words[1:] for block in shell for words in block.commands() if words[0] == program]


def run_example(page, heading):
    """Run the Python example under the heading, and return the variables that it leaves."""
    [code] = [block.code for block in blocks(page, heading) if block.language == "python"]
    variables = {"__name__": "__main__"}
    exec(code, variables)
    return variables
