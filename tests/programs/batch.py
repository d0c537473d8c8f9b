"""Programs that run to their end."""
import gzip
import random
import re
import subprocess

from harness import PATIENCE, Program, check, main

# Each workload checks its own result. Name: (argument, the threads that it makes at least).
WORKLOADS = {
    "spawn": (10000, 10000),
    "spawn-default": (10000, 10000),
    "yield": (200000, 2),
    "pingpong": (200000, 2),
    "ring": (200000, 1000),
    "pipepong": (20000, 2),
    "sleepers": (10000, 10000),
    "skynet": (10000, 11110),
    "little": (10000, 10000),
}


def pthread_workloads(settings):
    for name, (argument, threads) in WORKLOADS.items():
        print(name, end=": ")
        with Program(settings, settings.bench, name, argument) as program:
            program.finish(threads)
            last_line = program.stdout.read_text().splitlines()[-1]
            check(re.fullmatch(rf"{name} [\d.]+ \S+", last_line), last_line)


def pigz(settings):
    generator = random.Random(1)
    words = [generator.randbytes(generator.randint(2, 40)) for _ in range(5000)]
    plain = b" ".join(generator.choices(words, k=1500000))
    source = settings.scratch / "input"
    source.write_bytes(plain)
    command = ["pigz", "-p", "64", "--stdout", source]
    native = subprocess.check_output(command, timeout=PATIENCE)
    with Program(settings, *command) as program:
        program.finish(threads=64)
        packed = program.stdout.read_bytes()
    check(packed == native, "the output differs from that on kernel threads")
    check(gzip.decompress(packed) == plain, "the output does not unpack to the input")


main(pthread_workloads, pigz)
