"""The wenxin-x command. Commands parse, call the library and print; none of it is a Python interface."""

import os
import sys


def main() -> None:
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        # In the C locale, Chinese can be neither an argument, nor a file's name, nor printed. UTF-8 mode
        # mends all three, but can only be chosen as Python starts.
        command = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, command, os.environ | {"PYTHONUTF8": "1"})

    from wenxin_x_cli.app import app

    app(prog_name="wenxin-x")
