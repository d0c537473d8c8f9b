"""Usage: patch_libraries.py PATCHER LIBRARY

Offers the patcher every 0f 05 in a loaded library, and checks what it wrote against objdump.
To check another glibc, start Python through that one's loader.
"""
import collections
import ctypes
import multiprocessing
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

TRAMPOLINE_BYTES, AREA_BYTES = 128, 1 << 16
JUMP_TO_STUB = b"\xff\x25\0\0\0\0"
LEAST_PATCHED = 0.9  # the rest trap; tests/programs holds that none of those is hot

Instruction = collections.namedtuple("Instruction", "address length text")


def disassemble(*arguments):
    """Instructions by address, with relative operands made absolute."""
    listing = subprocess.check_output(["objdump", "--insn-width=16", *arguments], text=True)
    instructions = {}
    for address, code, text in re.findall(r"(?m)^ *([0-9a-f]+):\t([^\t]*)\t(.*)", listing):
        text = re.sub(r" <.*>|0x", "", text)
        text = re.sub(r"-?[0-9a-f]+\(%rip\)(.*?) *# ([0-9a-f]+)", r"[\2]\1", text)
        instructions[int(address, 16)] = Instruction(int(address, 16), len(code.split()),
                                                     " ".join(text.split()))
    return instructions


def locate(name):
    """The library's path, where it is loaded, and the range of its code."""
    base, path = struct.unpack("QQ", ctypes.string_at(ctypes.CDLL(name)._handle, 16))  # link_map
    path = Path(ctypes.string_at(path).decode()).resolve()
    [code] = re.findall(rf"(?m)^(\w+)-(\w+) r-xp .* {re.escape(str(path))}$",
                        Path("/proc/self/maps").read_text())
    return path, base, range(int(code[0], 16), int(code[1], 16))


def patch_all(patcher, code):
    """Returns each site's writes: the addresses that changed, and its trampoline."""
    trap = ctypes.CDLL(patcher).patch_trapped_site
    trap.argtypes = ctypes.c_size_t, ctypes.c_long
    patches = {}
    for pair in re.finditer(b"\x0f\x05", ctypes.string_at(code.start, len(code))):
        site = code.start + pair.start()
        near = range(max(site - 256, code.start), min(site + 256, code.stop))
        before = ctypes.string_at(near.start, len(near))
        trap(site, -1)
        after = ctypes.string_at(near.start, len(near))
        changed = [at for at, old, new in zip(near, before, after) if old != new]
        if changed:
            jump = changed[0]
            if site in changed:
                jump = site + 2 + ctypes.c_int8.from_address(site + 1).value
            assert ctypes.string_at(jump, 1) == b"\xe9", f"no jump at {jump:x}"
            room = jump + 5 + ctypes.c_int32.from_address(jump + 1).value
            patches[site] = changed, jump, room, ctypes.string_at(room, TRAMPOLINE_BYTES)
    return patches


def disassemble_trampolines(patches):
    areas = collections.defaultdict(lambda: bytearray(b"\x90" * AREA_BYTES))
    for _, _, room, code in patches.values():
        code = code[:code.index(JUMP_TO_STUB)]
        areas[room - room % AREA_BYTES][room % AREA_BYTES:room % AREA_BYTES + len(code)] = code
    instructions = {}
    for start, area in areas.items():
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(area)
            instructions |= disassemble("-D", "-bbinary", "-mi386:x86-64",
                                        f"--adjust-vma={start}", file.name)
    return instructions


def walk(instructions, at):
    while at in instructions:
        yield instructions[at]
        at += instructions[at].length


class Library:
    def __init__(self, path, base):
        self.instructions = disassemble("-d", f"--adjust-vma={base}", path)
        every = self.instructions.values()
        self.sites = {i.address for i in every if i.text == "syscall"}
        branches = [re.search(r"\b(?:j\w+|call|loop\w*|xbegin) ([0-9a-f]+)$", i.text)
                    for i in every]
        self.targets = {int(branch[1], 16) for branch in branches if branch}
        self.free_padding = {byte for i in every if re.search(r"\b(ret|jmp)\b", i.text)
                             for byte in self.unreached_nops(i.address + i.length)}

    def unreached_nops(self, start):
        for address, length, text in walk(self.instructions, start):
            if address in self.targets or not re.search("nop|xchg %ax,%ax", text):
                break
            yield from range(address, address + length)

    def path_between(self, at, site):
        while at < site:
            _, length, text = self.instructions[at]
            if text.startswith("jmp "):
                at = int(text.split()[1], 16)
            else:
                at += length
                yield text
        assert at == site, "the detour leads past the site"

    def check(self, site, patch, trampolines):
        changed, jump, room, _ = patch
        assert site in self.sites, "that is no syscall"
        expected = []
        written = {*changed, *range(jump, jump + 5)}
        if site in changed:
            assert written - {site, site + 1} <= self.free_padding, "the island is live code"
            self.free_padding -= set(range(jump, jump + 5))
        else:
            assert max(written) < jump + self.instructions[jump].length, "wrote on two instructions"
            expected += self.path_between(jump, site)
        expected.append(f"lea [{site + 2:x}],%r11")
        found = [i.text for i, _ in zip(walk(trampolines, room), expected)]
        assert found == expected, f"the trampoline has {found} for {expected}"


def main(patcher, name):
    path, base, code = locate(name)
    # In a child, so that this process's libc stays whole.
    with multiprocessing.get_context("fork").Pool(1) as pool:
        patches = pool.apply_async(patch_all, (patcher, code)).get(timeout=100)
    library, trampolines = Library(path, base), disassemble_trampolines(patches)
    for site, patch in patches.items():
        try:
            library.check(site, patch, trampolines)
        except AssertionError as error:
            sys.exit(f"{path} at {site - base:#x}: {error}")
    print(f"{path}: {len(patches)} of {len(library.sites)} sites patched; left:",
          *(f"{site - base:#x}" for site in sorted(library.sites - patches.keys())))
    assert len(patches) >= LEAST_PATCHED * len(library.sites) > 0


if __name__ == "__main__":
    main(*sys.argv[1:])
