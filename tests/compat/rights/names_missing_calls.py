"""Usage: names_missing_calls.py LIBRARY CASE. weft names each call that a filter lacks."""
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
MANUAL = (HERE.parents[2] / "docs/sandboxes.md").read_text()
BASE_SET = set(re.findall(r"`(\w+)`", re.search(r"(?s)\n\n(`arch_prctl`.*?)\n\n", MANUAL)[1]))
SOURCE = (HERE / "seccomp_own_calls_only.c").read_text()
ALLOWED = set(re.findall(r"SYS_(\w+)", re.search(r"(?s)own_calls\[\] = {.*?}", SOURCE)[0]))

LIBRARY, CASE = (Path(name).resolve() for name in sys.argv[1:])
result = subprocess.run([CASE], env={"LD_PRELOAD": LIBRARY}, capture_output=True, text=True,
                        timeout=60, check=False)
if result.returncode:
    print(result.stderr)
    sys.exit(result.returncode)
named = set(" ".join(re.findall(r"seccomp filter forbids (.*)", result.stderr)).split())
if wrong := named ^ ((BASE_SET - ALLOWED) | {"prctl"}):
    sys.exit(f"{result.stderr}wrongly named or left out: {' '.join(sorted(wrong))}")
