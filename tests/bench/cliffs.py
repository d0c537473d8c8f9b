"""The group `cliffs`: workloads on which weft might be much slower than kernel threads.

Beside busy threads, the kernel's own figures differ tenfold from run to run. So a workload counts
as a cliff only if weft's median exceeds its limit times the kernel's second-slowest round, and
still does after three times the rounds.
"""

import contextlib
import os
import signal
import statistics
import subprocess
import tempfile
from subprocess import DEVNULL, PIPE

from measure import CPUS, on_cpus, output

KERNEL = "kernel threads"
LIMIT_SECONDS = 15
LIMIT = 1.5
WIDER_LIMITS = {"start_process": 2.0, "pthread_kill_self": 2.0}  # no kernel thread helps these
SKIPPED = 77


class NoFigure(Exception):
    def __init__(self, message, is_failure=True):
        super().__init__(message)
        self.is_failure = is_failure


def program(build):
    return build / "tests/bench/cliffs/cliffs"


def workloads(build):
    return output([program(build), "list"]).split()


def once(side, command):
    """The figure and its unit. A workload has a process group and a folder of its own."""
    with tempfile.TemporaryDirectory(prefix="cliffs.") as scratch, subprocess.Popen(
        command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, text=True, process_group=0,
        env=os.environ | {"TMPDIR": scratch},
    ) as process:
        try:
            said, errors = process.communicate(timeout=LIMIT_SECONDS)
        except subprocess.TimeoutExpired:
            raise NoFigure(f"FAILED: killed after {LIMIT_SECONDS} s on {side}") from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    complaint = errors.strip().rpartition("\n")[2]
    if process.returncode == SKIPPED and side == KERNEL:
        raise NoFigure(complaint, is_failure=False)
    if process.returncode:
        raise NoFigure(f"FAILED: status {process.returncode} on {side}: {complaint}")
    with contextlib.suppress(ValueError):
        _, value, unit = said.split()
        if float(value) > 0:
            return float(value), unit
    raise NoFigure(f"FAILED: printed {said!r} on {side}")


def compare(commands, limit, rounds):
    """Returns each side's median, the unit, and whether weft's is a cliff."""
    figures = {side: [] for side in commands}
    for more in rounds, 2 * rounds:
        for _ in range(more):
            for side, command in commands.items():
                value, unit = once(side, command)
                figures[side].append(value)
        medians = {side: statistics.median(values) for side, values in figures.items()}
        is_cliff = medians["weft"] > limit * sorted(figures[KERNEL])[-2:][0]
        if not is_cliff:
            break
    return medians, unit, is_cliff


def table(build, prefixes, names, rounds, cpus):
    """Returns whether a run failed."""
    sides = [KERNEL, *(side for side in prefixes if side != KERNEL)]
    peers = [side for side in sides if side != "weft"]
    ratios, cliffs, failed = {}, 0, False
    title = f"cliffs, {len(cpus)} CPU{'s' * (len(cpus) > 1)}"
    print(f"{title:24}{'weft':>11}" + "".join(f"{peer:>16}{'ratio':>8}" for peer in peers))
    for name in names:
        commands = {side: on_cpus(cpus, [*prefixes[side], program(build), name]) for side in sides}
        try:
            medians, unit, is_cliff = compare(commands, WIDER_LIMITS.get(name, LIMIT), rounds)
        except NoFigure as reason:
            print(f"  {name:22}{reason}", flush=True)
            failed |= reason.is_failure
            continue
        own = medians["weft"]
        ratios[name] = own / medians[KERNEL]
        cliffs += is_cliff
        cells = "".join(f"{medians[peer]:16.2f}{own / medians[peer]:8.2f}" for peer in peers)
        print(f"  {name:22}{own:11.2f}{cells}  {unit}{'  CLIFF' * is_cliff}", flush=True)
    if ratios:
        worst = max(ratios, key=ratios.get)
        print(f"  geometric mean {statistics.geometric_mean(ratios.values()):.2f}, "
              f"worst {ratios[worst]:.2f} ({worst}), {cliffs} cliffs among {len(ratios)}")
    return failed


def report(build, prefixes, names, rounds):
    """Prints a table for one CPU and one for two. Returns whether a run failed."""
    counts = range(1, min(len(CPUS), 2) + 1)
    return any([table(build, prefixes, names, rounds, CPUS[:count]) for count in counts])
