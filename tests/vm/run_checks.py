"""Runs one group of checks.sh in the guest. VM_CASES is a pattern that picks behaviour cases."""

import itertools
import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import guest

SKIPPED = 77


def behaviour_cases(build):
    """Each case of the compat suite, which follows the runner and two libraries, with the files
    that are its arguments. The guest has no Python for those that are scripts."""
    tests = json.loads(Path(build, "meson-info/intro-tests.json").read_text(encoding="utf-8"))
    cases = [
        [os.path.abspath(Path(build, word)) for word in test["cmd"][index + 3:] if word[0] != "-"]
        for test in tests
        if test["suite"] == ["weft:compat"] and re.search(os.getenv("VM_CASES", ""), test["name"])
        for index, word in enumerate(test["cmd"])
        if word.endswith("run_case.py")
    ]
    return [case for case in cases if not case[0].endswith(".py")]


def main(group, build, late_library, *built):
    if reason := guest.obstacle():
        print(reason)
        return SKIPPED
    programs = [os.path.abspath(path) for path in (*built, shutil.which("numactl"))]
    cases = behaviour_cases(build) if group == "cases" else []
    back_ends = itertools.cycle(["uring", "epoll"])
    search = ":".join(sorted({os.path.dirname(path) for path in programs}))
    script = "\n".join(
        [
            f"PATH=$PATH:{shlex.quote(search)}",
            f"export LATE_LIBRARY={shlex.quote(os.path.abspath(late_library))}",
            Path(__file__).with_name("checks.sh").read_text(encoding="utf-8"),
            *(shlex.join(["check_case", io, *case]) for case, io in zip(cases, back_ends)),
            "placement" if group == "placement" else "",
        ]
    )
    status, console = guest.boot(build, script, programs + sum(cases, []), [late_library])
    verdicts = set(re.findall(r"^(PASS|FAIL) ", console, re.MULTILINE))
    return 0 if status == 0 and verdicts == {"PASS"} else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
