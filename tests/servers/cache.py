"""What is installed, built or initialised only once, outside the checkout."""

import fcntl
import hashlib
import os
import shutil
import sys
from pathlib import Path

from side import output

SOURCES = Path(__file__).resolve().parent / "sources"
HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weft/servers"
INSTALL_SECONDS = 1800


class Unavailable(Exception):
    pass


def once(name, make, *inputs):
    """A folder that make(folder) has filled. It is made anew if an input file or text changes."""
    folder, stamp = HOME / name, HOME / f"{name}.made"
    contents = (each.read_bytes() if isinstance(each, Path) else each.encode() for each in inputs)
    digest = hashlib.sha256(b"\0".join(contents)).hexdigest()
    HOME.mkdir(parents=True, exist_ok=True)
    with stamp.open("a+") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        record.seek(0)
        if record.read() != digest or not folder.is_dir():
            print(f"Preparing {folder}", file=sys.stderr, flush=True)
            record.truncate(0)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            record.write(digest)
    return folder


def conda(*packages):
    """The prefix of packages from conda-forge, for what Debian lacks."""
    def install(folder):
        if not shutil.which("micromamba"):
            raise Unavailable(f"it needs micromamba, to install {' and '.join(packages)}")
        folder.rmdir()
        output("micromamba", "create", "-y", "-q", "-p", folder, "--override-channels",
               "-c", "conda-forge", *packages, timeout=INSTALL_SECONDS)

    return once(packages[0], install, *packages)
