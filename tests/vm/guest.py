"""Boots Debian's Linux under QEMU, with two NUMA nodes of two CPUs, and runs a script there.

The kernel's package is downloaded once into the build folder. VM_KERNEL names another image.
"""

import fcntl
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

# Debian 12's QEMU wrongly applies SMAP to an iret in user mode, which weft uses. With a thread for
# each CPU it can also keep a stale translation of code that another CPU rewrites: the kernel then
# loops for ever on the breakpoint that it had set while it switched a tracepoint or static key.
MACHINE = """-accel tcg,thread=single -cpu max,smap=off -nodefaults -display none -nic none
    -no-reboot -m 2G -smp 4,sockets=2,cores=2 -serial stdio
    -object memory-backend-ram,id=m0,size=1G -numa node,nodeid=0,cpus=0-1,memdev=m0
    -object memory-backend-ram,id=m1,size=1G -numa node,nodeid=1,cpus=2-3,memdev=m1"""


def output(*command, **settings):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **settings).stdout


def fetch_kernel(folder):
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w", encoding="ascii") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "vmlinuz").exists():
            needs = output("apt-cache", "depends", "linux-image-cloud-amd64")
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                output("apt-get", "-qq", "download", re.search(r"Depends: (\S+)", needs)[1],
                       cwd=scratch)
                output("dpkg", "-x", next(Path(scratch).glob("*.deb")), scratch)
                next(Path(scratch).glob("boot/vmlinuz-*")).rename(folder / "vmlinuz")
    return folder / "vmlinuz"


def install(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    if os.path.isdir(source):
        shutil.copytree(source, target, dirs_exist_ok=True, ignore_dangling_symlinks=True)
    else:
        shutil.copy(source, target)


def make_image(image, programs, files, script):
    root = image.parent / "root"
    libraries = re.findall(r"(/\S+) \(0x", output("ldd", *programs))
    libraries.append("/lib/x86_64-linux-gnu/libgcc_s.so.1")  # glibc loads it to cancel a thread
    for path in {os.path.abspath(path) for path in (*programs, *libraries, *files)}:
        install(path, root / path[1:])
    install(shutil.which("busybox"), root / "bin/busybox")
    install(Path(__file__).with_name("init"), root / "init")
    (root / "script").write_text(script)
    for folder in ("dev", "proc", "sys", "tmp"):
        (root / folder).mkdir(exist_ok=True)
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    output("cpio", "--quiet", "-o", "-H", "newc", "-O", image, input=names, cwd=root)


def relay(command):
    """Prints the console as it comes, so that a guest which hangs has shown how far it got."""
    console = ""
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace"
    ) as qemu:
        for line in qemu.stdout or ():
            print(line, end="", flush=True)
            console += line
    return console


def obstacle():
    """Why no guest can be booted here, or None."""
    for tool in ("qemu-system-x86_64", "busybox", "cpio"):
        if not shutil.which(tool):
            return f"needs {tool}"
    return None if os.getenv("VM_KERNEL") or shutil.which("apt-get") else "needs VM_KERNEL"


def boot(build, script, programs, files=()):
    """Returns the script's exit status, or None if it never ended, and the console's text.

    The programs with their libraries, and the files and folders, are at the same paths as here.
    """
    kernel = os.getenv("VM_KERNEL") or fetch_kernel(Path(build, "tests/vm/kernel").absolute())
    with tempfile.TemporaryDirectory() as scratch:
        image = Path(scratch, "initrd")
        make_image(image, programs, files, script)
        # The kernel must not move pages by itself, or it would cover for weft.
        line = "console=ttyS0 quiet no_timer_check oops=panic panic=-1 numa_balancing=disable"
        command = ["qemu-system-x86_64", *MACHINE.split(), "-kernel", kernel, "-initrd", image]
        console = relay([*command, "-append", line])
    status = re.search(r"^guest status (\d+)", console, re.MULTILINE)
    return status and int(status[1]), console
