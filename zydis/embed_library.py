"""Usage: embed_library.py LIBRARY OUTPUT FUNCTION...

Writes assembly that holds a shared library as it lies in memory, for embedded.c to relocate.
Each FUNCTION becomes the hidden symbol embedded_FUNCTION. No initializer of the library's runs.
"""
import sys
from pathlib import Path
from typing import Any, Iterator

from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_RELOC_TYPE_x64 as KINDS

EXECUTABLE, WRITABLE = 1, 2
# What the runtime has for the library to call. Any other import ends the process.
PROVIDED = {"memcpy": "memcpy", "__memcpy_chk": "memcpy", "memmove": "memmove",
            "memset": "memset", "__memset_chk": "memset", "memcmp": "memcmp", "strlen": "strlen"}


def label(name: str) -> str:
    return f".globl embedded_{name}\n.hidden embedded_{name}\nembedded_{name}"


def address_of(symbol: Any) -> str:
    if symbol["st_shndx"] != "SHN_UNDEF":
        return f".Limage + {symbol['st_value']}"
    return f".L{PROVIDED.get(symbol.name, 'missing')}"


def pointers(elf: Any) -> Iterator[tuple[int, str]]:
    """The place of each pointer in the image, and what it must hold."""
    symbols = elf.get_section_by_name(".dynsym")
    for section in elf.iter_sections("SHT_RELR"):
        for place in (entry["r_offset"] for entry in section.iter_relocations()):
            elf.stream.seek(next(elf.address_offsets(place)))
            yield place, f".Limage + {int.from_bytes(elf.stream.read(8), 'little')}"
    for section in elf.iter_sections("SHT_RELA"):
        for entry in section.iter_relocations():
            kind = entry["r_info_type"]
            if kind == KINDS["R_X86_64_RELATIVE"]:
                base = ".Limage"
            elif kind in (KINDS[f"R_X86_64_{name}"] for name in ("64", "GLOB_DAT", "JUMP_SLOT")):
                base = address_of(symbols.get_symbol(entry["r_info_sym"]))
            else:
                sys.exit(f"{elf.stream.name} has a relocation of the unsupported type {kind}")
            yield entry["r_offset"], f"{base} + {entry['r_addend']}"


def assembly(elf: Any, functions: list[str]) -> Iterator[str]:
    segments = list(elf.iter_segments("PT_LOAD"))
    yield '.section .note.GNU-stack, "", @progbits\n.text\n.Lmissing: ud2'
    yield from (f".L{name}: jmp {name}@PLT" for name in sorted(set(PROVIDED.values())))

    yield '.section .embedded, "a"\n.balign 4096\n.Limage:'
    for segment in segments:
        yield f".org .Limage + {segment['p_vaddr']}"
        yield f'.incbin "{elf.stream.name}", {segment["p_offset"]}, {segment["p_filesz"]}'
        yield f".org .Limage + {segment['p_vaddr'] + segment['p_memsz']}"
    yield ".balign 4096"

    for name, flag in (("code", EXECUTABLE), ("data", WRITABLE)):
        spans = [(s["p_vaddr"], s["p_vaddr"] + s["p_memsz"]) for s in segments
                 if s["p_flags"] & flag]
        yield f"{label(name)} = .Limage + {spans[0][0]}"
        yield f"{label(name + '_end')} = .Limage + {spans[-1][1]}"
    for name in functions:
        [symbol] = elf.get_section_by_name(".dynsym").get_symbol_by_name(name)
        yield f"{label(name)} = {address_of(symbol)}"

    yield f"{label('pointers')}:"
    for place, target in pointers(elf):
        yield f".long .Limage + {place} - .\n.long {target} - ."
    yield f"{label('pointers_end')}:"


if __name__ == "__main__":
    with Path(sys.argv[1]).resolve().open("rb") as library:
        Path(sys.argv[2]).write_text("\n".join(assembly(ELFFile(library), sys.argv[3:])) + "\n")
