"""A program that forks a run for each line of its input, so that many can be killed for one import."""

import json
import os
import signal
import sys

import wenxin_x
from wenxin_x.running.api import train
from wenxin_x.runtime.backend import open_backend

_FILE_EVENTS = ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.chmod")


def die_at_file_operation(number, place):
    """Send this process SIGKILL just before its numbered operation on a path that contains `place`."""
    seen = 0

    def count(event, arguments):
        nonlocal seen
        if event in _FILE_EVENTS and place in str(arguments[0]):
            seen += 1
            if seen == number:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)


def main():
    open_backend("paddle", "cpu")
    for line in sys.stdin:
        options, death = json.loads(line)
        if (child := os.fork()) == 0:
            if death:
                die_at_file_operation(*death)
            try:
                train(**options)
            except wenxin_x.WenxinXError as error:
                print(error, file=sys.stderr)
                os._exit(2)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    main()
