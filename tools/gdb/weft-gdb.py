"""Virtual threads in gdb, live or in a core: `weft threads`, `weft backtrace` and `weft thread`.

Everything is read through the runtime's description of itself, so no debug information is needed.
"""
import functools
import mmap
import os
import re
import struct
import unicodedata
from typing import Any, Iterator, NamedTuple

import gdb
import gdb.unwinder

VERSION = 2
ENTRY = struct.Struct("56sQ")
MOST_ENTRIES, MOST_KTHREADS, MOST_CHUNKS = 1024, 1 << 18, 1 << 16
MOST_LIBRARIES = 1 << 14


class Thread(NamedTuple):
    id: int
    name: str
    state: str
    address: int
    host: gdb.InferiorThread  # the kernel thread on which its frames are shown
    is_running: bool  # so the host's registers are its own


def read(address: int, size: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, size))


def read_number(address: int, size: int = 8) -> int:
    return int.from_bytes(read(address, size), "little")


def register(name: str) -> int:
    return int(gdb.newest_frame().read_register(name)) % 2**64


def address_of(symbol: str) -> int:
    """In a frame of another language, gdb adds a warning to the answer."""
    text = gdb.execute(f'with language c -- printf "<%lu>", (unsigned long)&{symbol}',
                       to_string=True)
    return int(text.partition("<")[2].partition(">")[0])


def padded(text: str, columns: int) -> str:
    width = sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF"
                else 1 for c in text)
    return text + " " * (columns - width)


def text_of(raw: bytes) -> str:
    text = raw.split(b"\0")[0].decode(errors="replace")
    return "".join(c if c.isprintable() else "?" for c in text)


def read_description() -> dict[str, int]:
    try:
        start = address_of("weft_description")
    except gdb.error as error:
        raise gdb.GdbError("This process is not under weft.") from error
    entries: dict[str, int] = {}
    for index in range(MOST_ENTRIES):
        name, value = ENTRY.unpack(read(start + index * ENTRY.size, ENTRY.size))
        if not text_of(name):
            break
        entries[text_of(name)] = value
    if entries.get("weftdesc") != VERSION:
        raise gdb.GdbError("This script does not fit the runtime: use the one that came with it.")
    if not read_number(entries["address.active"], 4):
        raise gdb.GdbError("weft is loaded, but runs no virtual threads in this process.")
    return entries


def kernel_threads(layout: dict[str, int]) -> dict[int, gdb.InferiorThread]:
    """By the address of the runtime's record."""
    ids = {}
    record = read_number(layout["address.first_kthread"])
    for _ in range(MOST_KTHREADS):
        if not record:
            break
        if tid := read_number(record + layout["kthread.tid"], 4):
            ids[record] = tid
        record = read_number(record + layout["kthread.next"])
    threads = {thread.ptid[1]: thread for thread in gdb.selected_inferior().threads()}
    if threads.keys() >= set(ids.values()):
        return {record: threads[tid] for record, tid in ids.items()}
    # The ids are from another pid namespace, but a kernel thread's GS base is its record.
    found, selected, frame = {}, gdb.selected_thread(), gdb.selected_frame()
    for thread in threads.values():
        thread.switch()
        found[register("gs_base")] = thread
    selected.switch()
    frame.select()
    return {record: found[record] for record in ids if record in found}


def busy_carriers(layout: dict[str, int], hosts: dict[int, gdb.InferiorThread]
                  ) -> dict[int, tuple[gdb.InferiorThread, bool]]:
    """For each thread that is on a carrier: the carrier, and whether it runs the program."""
    return {read_number(record + layout["kthread.current"]):
            (host, read_number(record + layout["kthread.program"]) != 0)
            for record, host in hosts.items()
            if read_number(record + layout["kthread.role"], 4)
            in (layout["role.carrier"], layout["role.promoted"])}


def bystander(layout: dict[str, int], hosts: dict[int, gdb.InferiorThread]) -> gdb.InferiorThread:
    """One with no TLS, so that a thread-local variable which is not switched fails to print."""
    roles = {value for name, value in layout.items() if name.startswith("role.")}
    return next((host for record, host in hosts.items()
                 if read_number(record + layout["kthread.role"], 4) not in roles),
                gdb.selected_thread())


def records(layout: dict[str, int]) -> Iterator[tuple[int, bytes]]:
    size = layout["thread.size"]
    for index in range(min(read_number(layout["address.chunk_count"], 4), MOST_CHUNKS)):
        chunk = read_number(layout["address.chunks"] + index * layout["chunk.stride"])
        data = read(chunk, size * layout["chunk.threads"])
        for at in range(0, len(data), size):
            yield chunk + at, data[at:at + size]


def list_threads(layout: dict[str, int]) -> Iterator[Thread]:
    hosts = kernel_threads(layout)
    carriers, spare = busy_carriers(layout, hosts), bystander(layout, hosts)
    reasons = {value: name.split(".")[1] for name, value in layout.items()
               if name.startswith("reason.")}
    for address, record in records(layout):
        thread_id = struct.unpack_from("i", record, layout["thread.id"])[0]
        if not thread_id:
            continue
        carrier, runs_program = carriers.get(address, (None, False))
        if carrier:
            state = f"{'running' if runs_program else 'in a call'} on LWP {carrier.ptid[1]}"
        elif record[layout["thread.state"]] == layout["state.parked"]:
            state = f"parked: {reasons.get(record[layout['thread.reason']], 'other')}"
        else:
            state = "ready"
        if struct.unpack_from("Q", record, layout["thread.leased"])[0]:
            state = f"leased, {state}"
        name = text_of(record[layout["thread.name"]:][:16])
        yield Thread(thread_id, name, state, address, carrier if runs_program else spare,
                     runs_program)


def find_thread(layout: dict[str, int], word: str) -> Thread:
    for thread in list_threads(layout):
        if word in (str(thread.id), thread.name):
            return thread
    raise gdb.GdbError(f"No virtual thread has the id or name '{word}'. See `weft threads`.")


class FrameId(NamedTuple):
    sp: gdb.Value
    pc: gdb.Value


class Graft(gdb.unwinder.Unwinder):
    """Makes a virtual thread the caller of a kernel thread's innermost frame.

    Nothing is written to the process, so this works in a core and cannot harm a live one.
    """

    def __init__(self) -> None:
        super().__init__("weft")
        self.registers: dict[str, int] = {}
        self.host = (0, 0)
        self.tls = 0

    def __call__(self, frame: Any) -> Any:
        if not self.registers or self.place_of(frame) != self.host:
            return None
        word = gdb.lookup_type("unsigned long")
        # gdb stops at a caller whose stack is below its callee's.
        below = gdb.Value(self.registers["rsp"] - 8).cast(word)
        caller = frame.create_unwind_info(FrameId(below, frame.read_register("rip")))
        for name, value in self.registers.items():
            caller.add_saved_register(name, gdb.Value(value).cast(word))
        return caller

    @staticmethod
    def place_of(frame: Any) -> tuple[int, int]:
        return int(frame.read_register("rip")), int(frame.read_register("rsp"))

    def remove(self, _event: object = None) -> None:
        if self.registers:
            self.registers = {}
            gdb.invalidate_cached_frames()

    def show(self, layout: dict[str, int], thread: Thread) -> gdb.Frame:
        """Returns the thread's own innermost frame."""
        self.remove()
        thread.host.switch()
        if thread.is_running:
            return gdb.newest_frame()
        self.tls = read_number(thread.address + layout["register.fs_base"])
        self.host = self.place_of(gdb.newest_frame())
        self.registers = {name.split(".")[1]: read_number(thread.address + offset)
                          for name, offset in layout.items() if name.startswith("register.r")}
        gdb.invalidate_cached_frames()
        frame = gdb.newest_frame()
        while frame.type() == gdb.INLINE_FRAME:
            frame = frame.older()
        return frame.older() or frame


graft = Graft()


@functools.lru_cache(maxsize=None)
def thread_locals_in(path: str) -> dict[str, int]:
    """The sizes of an ELF file's thread-local symbols."""
    symbol_tables, tls_type = (2, 11), 6
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as elf:
        start, count = struct.unpack_from("40xQ12xH", elf)
        sections = [struct.unpack_from("4xI16xQQI", elf, start + 64 * i) for i in range(count)]
        return {text_of(elf[(at := sections[names][1] + name):elf.find(b"\0", at)]): size
                for kind, offset, length, names in sections if kind in symbol_tables
                for name, info, section, size
                in struct.iter_unpack("IBxH8xQ", elf[offset:offset + length])
                if info & 0xf == tls_type and section}


def thread_locals() -> dict[str, int]:
    """Of glibc's only errno, since the others have names such as `current`."""
    sizes = {"errno": 4}
    for objfile in gdb.objfiles():
        path = re.sub("^target:", f"/proc/{gdb.selected_inferior().pid}/root", objfile.filename)
        owner = os.path.basename((objfile.owner or objfile).filename)
        if os.path.isfile(path) and not owner.startswith(("libc.so", "ld-linux")):
            sizes.update(thread_locals_in(path))
    return sizes


def link_map_of(path: str) -> int:
    owner = next(objfile.owner or objfile for objfile in gdb.objfiles() if objfile.filename == path)
    first = entry = read_number(address_of("_r_debug") + 8)
    for _ in range(MOST_LIBRARIES):
        if not entry:
            break
        library = gdb.solib_name(read_number(entry + 16))  # where its dynamic section lies
        if library in (owner.username, owner.filename) or (
                entry == first and owner.filename == gdb.current_progspace().filename):
            return entry
        entry = read_number(entry + 24)
    raise gdb.GdbError(f"The loader does not know {path}.")


def tls_block(path: str, tls: int) -> int:
    """As libthread_db finds it, by the offsets that glibc publishes for that."""
    entry = link_map_of(path)
    offset, module = (
        read_number(entry + read_number(address_of(f"_thread_db_link_map_l_tls_{name}") + 8, 4))
        for name in ("offset", "modid"))
    if 0 < offset < 2**63:
        return tls - offset
    vector = read_number(tls + 8)
    block = read_number(vector + 16 * module) if module <= read_number(vector - 16) else 0
    if block in (0, 2**64 - 1):
        raise gdb.GdbError(f"This thread has not used the thread-local variables of {path}.")
    return block


class ThreadLocal(gdb.Function):
    """A thread-local variable of the thread that `weft thread` has selected.
Usage: $weft_tls("NAME")"""

    def __init__(self) -> None:
        super().__init__("weft_tls")
        self.macros: list[str] = []

    def invoke(self, argument: gdb.Value) -> gdb.Value:
        name = argument.string()
        symbol, is_member = gdb.lookup_symbol(name)
        if is_member:
            return gdb.parse_and_eval("this")[name]
        place = re.search(r"offset (0x\w+) in the thread-local storage for `(.*)'",
                          gdb.execute(f"info address {name}", to_string=True))
        if not place and symbol:  # another variable hides it here
            return symbol.value(gdb.selected_frame())
        if not place:
            raise gdb.GdbError(f"'{name}' is not a thread-local variable.")
        is_grafted = graft.registers and graft.place_of(gdb.newest_frame()) == graft.host
        block = tls_block(place[2], graft.tls if is_grafted else register("fs_base"))
        kind = symbol.type if symbol else self.type_by_size(thread_locals().get(name, 1))
        return gdb.Value(block + int(place[1], 16)).cast(kind.pointer()).dereference()

    @staticmethod
    def type_by_size(size: int) -> gdb.Type:
        name = {2: "short", 4: "int", 8: "long"}.get(size)
        return gdb.lookup_type(name) if name else gdb.lookup_type("char").array(size - 1)

    def stand_in(self) -> None:
        """gdb asks the kernel thread for a variable, whatever the frame. A macro comes first."""
        self.macros = [name for name in thread_locals()
                       if re.fullmatch(r"(?!_Z)[A-Za-z_]\w*", name, re.ASCII)]
        for name in self.macros:
            gdb.execute(f'macro define {name} $weft_tls("{name}")')

    def stand_down(self, _event: object = None) -> None:
        while self.macros:
            gdb.execute(f"macro undef {self.macros.pop()}")


thread_local = ThreadLocal()


def heading(thread: Thread) -> str:
    return f'Virtual thread {thread.id} "{thread.name}" ({thread.state})'


def print_backtrace(layout: dict[str, int], thread: Thread) -> None:
    first = graft.show(layout, thread).level()
    print(heading(thread))
    frames = re.split(r"(?m)^#\d+ +", gdb.execute("backtrace", to_string=True))[1:]
    for number, frame in enumerate(frames[first:]):
        print(f"#{number:<2} {frame}", end="")


class Threads(gdb.Command):
    """List the virtual threads."""

    def invoke(self, _argument: str, _from_tty: bool) -> None:
        print(f"{'Id':>10}  {'Name':<16} State")
        for thread in list_threads(read_description()):
            print(f"{thread.id:>10}  {padded(thread.name, 16)} {thread.state}")


class Backtrace(gdb.Command):
    """Print the stacks of virtual threads.
Usage: weft backtrace [ID | NAME]
Without an argument, or with "all", prints every thread's."""

    def invoke(self, argument: str, _from_tty: bool) -> None:
        layout, word, host = read_description(), argument.strip(), gdb.selected_thread()
        chosen = list_threads(layout) if word in ("", "all") else iter([find_thread(layout, word)])
        try:
            for thread in chosen:
                print_backtrace(layout, thread)
                print()
        finally:
            graft.remove()
            thread_local.stand_down()
            host.switch()


class Select(gdb.Command):
    """Look at a virtual thread with backtrace, up, info locals, print errno and the like.
Usage: weft thread [ID | NAME]
This lasts until the program runs again, or until `weft thread` without an argument."""

    def invoke(self, argument: str, _from_tty: bool) -> None:
        graft.remove()
        thread_local.stand_down()
        if argument.strip():
            layout = read_description()
            thread = find_thread(layout, argument.strip())
            graft.show(layout, thread).select()
            thread_local.stand_in()
            print(heading(thread))
        gdb.execute("frame")


class Weft(gdb.Command):
    """Look at the virtual threads of a process under weft."""


Weft("weft", gdb.COMMAND_STACK, gdb.COMPLETE_NONE, True)
Threads("weft threads", gdb.COMMAND_STACK)
Backtrace("weft backtrace", gdb.COMMAND_STACK)
Backtrace("weft bt", gdb.COMMAND_STACK)
Select("weft thread", gdb.COMMAND_STACK)
gdb.unwinder.register_unwinder(None, graft, replace=True)
gdb.events.cont.connect(graft.remove)
gdb.events.cont.connect(thread_local.stand_down)
# The runtime takes these on its carriers all the time.
gdb.execute("handle SIGSYS SIGURG SIG33 nostop noprint pass", to_string=True)
