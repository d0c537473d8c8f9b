"""Usage: test_guest.py BUILD PROGRAM... Runs some tests of the views on Debian's own kernel."""
import os
import shlex
import sys
import sysconfig
from pathlib import Path

from harness import LOAD, SKIPPED, WEFT
from test_profiles import WORK

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "vm"))
import guest  # noqa: E402

# Between them these load every eBPF program. The rest would take minutes under emulation.
TESTS = """
    test_trace.Switches.test_each_hand_off_of_a_command_is_one_switch
    test_trace.Switches.test_kernel_switches_agree_with_getrusage
    test_trace.Switches.test_children_are_followed
    test_trace.Latency.test_a_planted_delay_shows
    test_trace.Stalls.test_a_hog_is_named
    test_trace.Waits.test_folded_stacks_add_up_to_the_sleep
    test_trace.Waits.test_a_timeline_has_every_slice_and_no_overlap
    test_profiles.Views.test_each_finds_its_load
""".split()


def main(build, *programs):
    if obstacle := guest.obstacle():
        print("skipped:", obstacle)
        return SKIPPED
    here, library = Path(__file__).resolve().parent, Path(sysconfig.get_path("stdlib"))
    modules = [path for path in library.iterdir() if not path.name.startswith(("test", "config-"))]
    command = ["env", f"WEFT={WEFT}", f"LOAD={LOAD}", f"WORK={WORK}", "HAND_OFFS=5000",
               f"PYTHONPATH={here}", sys.executable, "-m", "unittest", "-v", *TESTS]
    status, _ = guest.boot(build, shlex.join(command),
                           [WEFT, LOAD, WORK, sys.executable, *map(os.path.abspath, programs)],
                           [here, *modules])
    return 0 if status == 0 else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
