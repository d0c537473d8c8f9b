"""Usage: test_guest.py BUILD PROGRAM... Runs the core of test_trace.py on Debian's own kernel."""
import os
import shlex
import sys
import sysconfig
from pathlib import Path

from harness import LOAD, SKIPPED, WEFT

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "vm"))
import guest  # noqa: E402

# Between them these load every eBPF program. The rest would take minutes under emulation.
TESTS = """
    Switches.test_each_hand_off_of_a_command_is_one_switch
    Switches.test_kernel_switches_agree_with_getrusage
    Switches.test_children_are_followed
    Latency.test_a_planted_delay_shows
    Stalls.test_a_hog_is_named
    Waits.test_folded_stacks_add_up_to_the_sleep
    Waits.test_a_timeline_has_every_slice_and_no_overlap
""".split()


def main(build, *programs):
    if obstacle := guest.obstacle():
        print("skipped:", obstacle)
        return SKIPPED
    here, library = Path(__file__).resolve().parent, Path(sysconfig.get_path("stdlib"))
    modules = [path for path in library.iterdir() if not path.name.startswith(("test", "config-"))]
    command = ["env", f"WEFT={WEFT}", f"LOAD={LOAD}", "HAND_OFFS=5000", sys.executable,
               str(here / "test_trace.py"), *TESTS]
    status, _ = guest.boot(build, shlex.join(command),
                           [WEFT, LOAD, sys.executable, *map(os.path.abspath, programs)],
                           [here, *modules])
    return 0 if status == 0 else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
