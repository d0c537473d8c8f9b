"""Usage: strange_glibc.py WEFT SUBJECT. weft stays dormant, and says why, on a glibc that does not
keep a thread's id where it says. The subject is a case that needs weft to know the place."""
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

WEFT, SUBJECT = sys.argv[1:]
libc = re.search(r"libc\.so\.6 => (\S+)", subprocess.check_output(["ldd", SUBJECT], text=True))[1]
symbols = subprocess.check_output(["nm", "--dynamic", libc], text=True)
# In libc's read-only segments an address is also an offset in the file.
description = int(re.search(r"(\w+) R _thread_db_pthread_tid@", symbols)[1], 16)
image = bytearray(Path(libc).read_bytes())
bits, count, offset = struct.unpack_from("3I", image, description)
assert (bits, count) == (32, 1)
struct.pack_into("3I", image, description, bits, count, offset + 4)

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "libc.so.6").write_bytes(image)
    result = subprocess.run([WEFT, "run", Path(SUBJECT).resolve()], capture_output=True, text=True,
                            env={"LD_LIBRARY_PATH": folder}, timeout=60, check=False)
assert result.returncode == 0, result
assert result.stderr == (
    "weft: using kernel threads: glibc's record of a thread is not as expected\n"), result
