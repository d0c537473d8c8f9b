"""Runs one group of checks.sh in the guest.

VM_CASES is a pattern that picks behaviour cases, in place of those in quick_cases.txt.
"""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import guest

SKIPPED = 77
BACK_ENDS = ("uring", "epoll")
QUICK_CASES = Path(__file__).with_name("quick_cases.txt")


def behaviour_cases(build):
    """Each case of the compat suite by name: the program, which follows the runner and two
    libraries, and the files that are its arguments. The guest has no Python for scripts."""
    tests = json.loads(Path(build, "meson-info/intro-tests.json").read_text(encoding="utf-8"))
    cases = {
        test["name"]: [
            os.path.abspath(Path(build, word)) for word in test["cmd"][index + 3:] if word[0] != "-"
        ]
        for test in tests
        if test["suite"] == ["weft:compat"]
        for index, word in enumerate(test["cmd"])
        if word.endswith("run_case.py")
    }
    return {name: case for name, case in cases.items() if not case[0].endswith(".py")}


def chosen_cases(build):
    known = behaviour_cases(build)
    if pattern := os.getenv("VM_CASES"):
        cases = [case for name, case in known.items() if re.search(pattern, name)]
        return cases or sys.exit(f"VM_CASES={pattern} matches no case")
    names = re.findall(r"^\w+", QUICK_CASES.read_text(encoding="utf-8"), re.MULTILINE)
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"{QUICK_CASES}: no such case: {' '.join(unknown)}")
    return [known[name] for name in names]


def main(group, build, late_library, *built):
    if reason := guest.obstacle():
        print(reason)
        return SKIPPED
    programs = [os.path.abspath(path) for path in (*built, shutil.which("numactl"))]
    cases = chosen_cases(build) if group == "cases" else []
    search = ":".join(sorted({os.path.dirname(path) for path in programs}))
    script = "\n".join(
        [
            f"PATH=$PATH:{shlex.quote(search)}",
            f"export LATE_LIBRARY={shlex.quote(os.path.abspath(late_library))}",
            Path(__file__).with_name("checks.sh").read_text(encoding="utf-8"),
            *(shlex.join(["check_case", io, *case]) for case in cases for io in BACK_ENDS),
            "placement" if group == "placement" else "",
        ]
    )
    status, console = guest.boot(build, script, programs + sum(cases, []), [late_library])
    verdicts = set(re.findall(r"^(PASS|FAIL) ", console, re.MULTILINE))
    return 0 if status == 0 and verdicts == {"PASS"} else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
