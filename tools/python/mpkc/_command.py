"""The `mpkc` command of a wheel, which hands over to the program inside it."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # pip put the hub's client beside this command, in a folder that may not be on PATH.
    scripts = Path(sys.argv[0]).resolve().parent
    path = os.pathsep.join([str(scripts), os.environ.get("PATH", os.defpath)])
    program = Path(__file__).parent / "bin/mpkc"
    os.execve(program, ["mpkc", *sys.argv[1:]], os.environ | {"PATH": path})
