"""The programs that run the common workloads: weft, and each peer that is installed."""

import shutil
import subprocess
from pathlib import Path

PEERS = Path(__file__).parent / "peers"
CARGO_REGISTRY = "/usr/share/cargo/registry"
EVERY = {"yield", "pingpong", "ring", "pipepong", "spawn-default", "little", "http"}


class Subject:
    def __init__(self, name, command, workloads=EVERY, pthreads=False):
        self.name = name
        self.command = [str(word) for word in command]
        self.workloads = workloads
        self.pthreads = pthreads

    def command_for(self, workload, argument):
        if workload == "spawn-default" and not self.pthreads:
            workload = "spawn"  # the others have no stack size to choose
        return [*self.command, workload, str(argument)]


def build(*command):
    subprocess.run([str(word) for word in command], check=True, capture_output=True)


def go(out):
    build("go", "build", "-o", out / "go", PEERS / "peer.go")
    return Subject("Go", [out / "go"])


def java(out):
    build("javac", "-d", out, PEERS / "Peer.java")
    return Subject("Java", ["java", "-cp", out, "Peer"])


def tokio(out):
    shutil.copytree(PEERS / "tokio", out / "tokio", dirs_exist_ok=True)
    build(
        *"cargo build --release --offline --manifest-path".split(),
        out / "tokio/Cargo.toml",
        "--config=source.crates-io.replace-with='debian'",
        f"--config=source.debian.directory='{CARGO_REGISTRY}'",
    )
    return Subject("tokio", [out / "tokio/target/release/peer-tokio"])


def boost_fiber(out):
    source, program = PEERS / "boost_fiber.cpp", out / "boost_fiber"
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        build("g++", "-std=c++20", "-O2", source, "-o", program, "-lboost_fiber", "-lboost_context")
    return Subject("Boost.Fiber", [program], {"yield", "pingpong", "ring", "spawn-default"})


BUILDERS = [
    (go, "Go", "Go 1.26 on PATH"),
    (java, "Java", "a Java 25 JDK on PATH"),
    (tokio, "tokio", "cargo and librust-tokio-dev"),
    (boost_fiber, "Boost.Fiber", "g++ and libboost-fiber-dev"),
]


def prepare(programs, prefixes, wanted):
    """Builds the peers. Those that run the pthreads program under a prefix come first."""
    subjects = [
        Subject(name, [*prefix, programs / "pthread"], pthreads=True)
        for name, prefix in prefixes.items()
    ]
    subjects.append(Subject("epoll loop", [programs / "epoll"], {"http"}))
    out = programs / "peers"
    out.mkdir(exist_ok=True)
    for builder, name, needs in BUILDERS:
        try:
            if wanted(name):
                subjects.append(builder(out))
        except (FileNotFoundError, subprocess.CalledProcessError):
            print(f"{name} is left out: it needs {needs}", flush=True)
    return subjects
