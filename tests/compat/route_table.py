#!/usr/bin/python3
"""Checks that the table of routes in docs/compatibility.md is the one in runtime/syscall/.

With --write, rewrites it.
"""

import collections
import pathlib
import re
import sys

ROOT = pathlib.Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs/compatibility.md"
HEADING = "| Family | Route | Syscalls |\n|---|---|---|\n"
ROUTES = {
    "EMULATED": "emulated",
    "EMULATED_BLOCKING": "emulated",
    "WATCHED": "direct",
    "IO": "I/O",
    "POOL": "pool",
    "POOL_IF_SLOW": "pool",
    "PROMOTE": "promote",
    "PROMOTING": "promote",
}


def table():
    parts = re.findall(r'#include "(.*\.inc)"', (ROOT / "runtime/syscall/table.c").read_text())
    source = "".join((ROOT / "runtime" / part).read_text() for part in parts)
    rows = collections.defaultdict(list)
    family = ""
    for line in source.splitlines():
        if comment := re.fullmatch(r"/\* (.*) \*/", line):
            family = comment[1]
        elif entry := re.match(r"\[SYS_(\w+)\]\s*= { (?!AT\b)([A-Z_]+)", line):
            rows[family, ROUTES[entry[2]]].append(f"`{entry[1].lower()}`")
    families = [family for family, _ in rows]
    ordered = sorted(rows.items(), key=lambda row: families.index(row[0][0]))
    return HEADING + "".join(
        f"| {family} | {route} | {' '.join(calls)} |\n" for (family, route), calls in ordered
    )


def main():
    page = PAGE.read_text()
    before, _, rest = page.partition(HEADING)
    current = before + table() + re.sub(r"\A(\|.*\n)*", "", rest)
    if sys.argv[1:] == ["--write"]:
        PAGE.write_text(current)
    elif current != page:
        return f"{PAGE} is out of date: run {__file__} --write"
    return 0


if __name__ == "__main__":
    sys.exit(main())
