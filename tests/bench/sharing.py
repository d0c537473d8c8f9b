"""Counts the cache lines that carriers share, which a machine with few CPUs cannot show by time."""

import os
import re
import subprocess

from measure import output

LIBRARY, PROGRAM = "tests/bench/sharing/libweft-metered.so", "tests/bench/sharing/independent"
TEAMS_FOR_A_CARRIER, SECONDS = 16, 2


def workloads(build):
    return output([build / PROGRAM]).split()


def source_of(library, address):
    """The outermost two of the places that are inlined there."""
    places = output(["addr2line", "-i", "-e", library, address])
    return " ".join(re.findall(r"runtime/(\S+:\d+)", places)[-2:])


def report(build, names, carriers):
    subprocess.run(["ninja", "-C", build, LIBRARY], check=True, stdout=subprocess.DEVNULL)
    settings = {"LD_PRELOAD": str(build / LIBRARY), "WEFT_REQUIRE": "1",
                "WEFT_CARRIERS": str(carriers)}
    print(f"Cache lines that move between {carriers} carriers, for each operation")
    for name in names:
        said = output([build / PROGRAM, name, str(TEAMS_FOR_A_CARRIER * carriers), str(SECONDS)],
                      env=os.environ | settings)
        operations = int(re.search(r"operations (\d+)", said)[1])
        if not operations:
            raise RuntimeError(f"{name} made no progress")
        taken, dropped = map(int, re.search(r"taken (\d+) dropped (\d+)", said).groups())
        lines = re.findall(r"line (\d+) (\d+) (\w+)", said)
        hottest = int(lines[0][0]) / operations if lines else 0
        print(f"{name}: hottest line {hottest:.3f}, all lines {taken / operations:.1f} "
              f"({operations:,} operations{', some not counted' if dropped else ''})")
        if moves := int(re.search(r"moves (\d+)", said)[1]):
            print(f"  {moves / operations:7.1%}  of requests changed kernel thread")
        for transfers, users, address in lines:
            print(f"  {int(transfers) / operations:7.3f}  {users:>2} users  "
                  f"{source_of(build / LIBRARY, address)}", flush=True)
