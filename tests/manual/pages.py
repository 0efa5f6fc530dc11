"""The pages of the manual, and the commands and programs on them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {str(path.relative_to(ROOT)): path for path in [*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")]}


def all_blocks(page):
    """Return the language and the code of each block, in order."""
    return re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page].read_text("utf-8"), re.DOTALL | re.MULTILINE)


def blocks(page, *languages):
    return [code for language, code in all_blocks(page) if language in languages]


def shell_lines(code):
    """Return the words of each line of a shell block."""
    return [words for line in code.replace("\\\n", " ").splitlines() if (words := shlex.split(line, True))]


def commands(page):
    """Return the arguments of each `wenxin-x` command in the page's shell blocks."""
    lines = shell_lines("".join(blocks(page, "bash", "sh")))
    return [words[words.index("wenxin-x") + 1 :] for words in lines if "wenxin-x" in words]


def job_table(page):
    """Return the arguments of each command in a README's table of jobs."""
    cells = re.findall(r"\| `wenxin-x (.*?)` \|$", PAGES[page].read_text("utf-8"), re.MULTILINE)
    return [shlex.split(cell) for cell in cells]
