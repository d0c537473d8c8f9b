"""Virtual threads in gdb, live or in a core: `weft threads`, `weft backtrace` and `weft thread`.

Everything is read through the runtime's description of itself, so no debug information is needed.
"""
import re
import struct
from typing import Any, Iterator, NamedTuple, Optional

import gdb
import gdb.unwinder

VERSION = 2
ENTRY = struct.Struct("56sQ")
MOST_ENTRIES, MOST_KTHREADS, MOST_CHUNKS = 1024, 1 << 18, 1 << 16


class Thread(NamedTuple):
    id: int
    name: str
    state: str
    address: int
    running_on: Optional[int]  # the carrier whose registers are the thread's just now


def read(address: int, size: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, size))


def read_number(address: int, size: int = 8) -> int:
    return int.from_bytes(read(address, size), "little")


def text_of(raw: bytes) -> str:
    text = raw.split(b"\0")[0].decode(errors="replace")
    return "".join(c if c.isprintable() else "?" for c in text)


def read_description() -> dict[str, int]:
    try:
        answer = gdb.execute("with language c -- output/x (unsigned long)&weft_description",
                             to_string=True)
    except gdb.error as error:
        raise gdb.GdbError("This process is not under weft.") from error
    entries: dict[str, int] = {}
    for index in range(MOST_ENTRIES):
        name, value = ENTRY.unpack(read(int(answer, 16) + index * ENTRY.size, ENTRY.size))
        if not text_of(name):
            break
        entries[text_of(name)] = value
    if entries.get("weftdesc") != VERSION:
        raise gdb.GdbError("This script does not fit the runtime: use the one that came with it.")
    if not read_number(entries["address.active"], 4):
        raise gdb.GdbError("weft is loaded, but runs no virtual threads in this process.")
    return entries


def busy_carriers(layout: dict[str, int]) -> dict[int, tuple[int, bool]]:
    """For each thread that is on a carrier: the carrier's id, and whether it runs the program."""
    carriers = {}
    record = read_number(layout["address.first_kthread"])
    for _ in range(MOST_KTHREADS):
        if not record:
            break
        role = read_number(record + layout["kthread.role"], 4)
        if role in (layout["role.carrier"], layout["role.promoted"]):
            carriers[read_number(record + layout["kthread.current"])] = (
                read_number(record + layout["kthread.tid"], 4),
                read_number(record + layout["kthread.program"]) != 0)
        record = read_number(record + layout["kthread.next"])
    return carriers


def records(layout: dict[str, int]) -> Iterator[tuple[int, bytes]]:
    size = layout["thread.size"]
    for index in range(min(read_number(layout["address.chunk_count"], 4), MOST_CHUNKS)):
        chunk = read_number(layout["address.chunks"] + index * layout["chunk.stride"])
        data = read(chunk, size * layout["chunk.threads"])
        for at in range(0, len(data), size):
            yield chunk + at, data[at:at + size]


def list_threads(layout: dict[str, int]) -> Iterator[Thread]:
    carriers = busy_carriers(layout)
    reasons = {value: name.split(".")[1] for name, value in layout.items()
               if name.startswith("reason.")}
    for address, record in records(layout):
        thread_id = struct.unpack_from("i", record, layout["thread.id"])[0]
        if not thread_id:
            continue
        carrier, runs_program = carriers.get(address, (0, False))
        if carrier:
            state = f"{'running' if runs_program else 'in a call'} on LWP {carrier}"
        elif record[layout["thread.state"]] == layout["state.parked"]:
            state = f"parked: {reasons.get(record[layout['thread.reason']], 'other')}"
        else:
            state = "ready"
        if struct.unpack_from("Q", record, layout["thread.leased"])[0]:
            state = f"leased, {state}"
        name = text_of(record[layout["thread.name"]:][:16])
        yield Thread(thread_id, name, state, address, carrier if runs_program else None)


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
        for host in gdb.selected_inferior().threads():
            if host.ptid[1] == thread.running_on:
                host.switch()
                return gdb.newest_frame()
        self.host = self.place_of(gdb.newest_frame())
        self.registers = {name.split(".")[1]: read_number(thread.address + offset)
                          for name, offset in layout.items() if name.startswith("register.r")}
        gdb.invalidate_cached_frames()
        frame = gdb.newest_frame()
        while frame.type() == gdb.INLINE_FRAME:
            frame = frame.older()
        return frame.older() or frame


graft = Graft()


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
            print(f"{thread.id:>10}  {thread.name:<16} {thread.state}")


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
            host.switch()


class Select(gdb.Command):
    """Look at a virtual thread with backtrace, up, info locals and the like.
Usage: weft thread [ID | NAME]
This lasts until the program runs again, or until `weft thread` without an argument."""

    def invoke(self, argument: str, _from_tty: bool) -> None:
        graft.remove()
        if argument.strip():
            layout = read_description()
            thread = find_thread(layout, argument.strip())
            graft.show(layout, thread).select()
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
# The runtime takes these on its carriers all the time.
gdb.execute("handle SIGSYS SIGURG nostop noprint pass", to_string=True)
