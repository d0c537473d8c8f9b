"""HTTP servers. Each function starts one, yields its load, and checks it afterwards."""

import gzip
import os
import shutil
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from cache import SOURCES, conda, once
from side import PATIENCE, check, find, output

TOMCAT_JARS = ("/usr/share/java/tomcat10-embed-core.jar:"
               "/usr/share/java/tomcat10-annotations-api.jar")
JIT_REQUESTS, LONGEST_JIT_SECONDS = 100_000, 12


def get(side, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{side.address()}{path}", timeout=PATIENCE) as reply:
        return reply.read()


def wrk(side, connections, seconds=None):
    report = output("wrk", "-t1", f"-c{connections}", f"-d{seconds or side.seconds}",
                    "--timeout=20", "-s", SOURCES / "check.lua", f"http://{side.address()}/",
                    timeout=side.seconds + PATIENCE)
    requests, errors = map(int, find(r"requests=(\d+) errors=(\d+)", report).groups())
    check(not errors, f"{errors} wrong or missing answers:\n{report}")
    return requests


def warm_up(side, connections):
    """Until a compiler that works while the program runs has had its fill."""
    served = 0
    for _ in range(LONGEST_JIT_SECONDS // 2):
        if (served := served + wrk(side, connections, 2)) >= JIT_REQUESTS:
            break


def tomcat(side):
    threads, source = 500, SOURCES / "Application.java"
    classes = once("tomcat", lambda folder: output(
        "javac", "--release", "17", "-cp", TOMCAT_JARS, "-d", folder, source), source)
    with side.serve("java", "-Xmx512m", "-cp", f"{TOMCAT_JARS}:{classes}", "Application",
                    side.address(), threads, ready="serving", status=143) as pid:
        check(get(side, "/exec") == b"child\n", "Runtime.exec failed")
        warm_up(side, threads)
        yield partial(wrk, side, threads)
        listed = output("jcmd", pid, "Thread.print").count("-exec-")
        check(listed == threads, f"jcmd listed {listed} workers, not {threads}")


def puma(side):
    threads, settings = 200, side.folder / "puma.rb"
    settings.write_text("raise_exception_on_sigterm false\n")
    with side.serve("puma", "-C", settings, "-e", "production", "-t", f"{threads}:{threads}",
                    "-b", f"tcp://{side.address()}", SOURCES / "config.ru"):
        check(get(side, "/exec") == b"child\n", "a subprocess failed")
        yield partial(wrk, side, threads)


def dotnet(side):
    connections, source = 256, SOURCES / "Server.cs"
    root = conda("dotnet-sdk") / "lib/dotnet"
    [framework] = root.glob("shared/Microsoft.NETCore.App/*")
    environment = {"DOTNET_ROOT": str(root), "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
                   "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}

    def build(folder):
        [compiler] = root.glob("sdk/*/Roslyn/bincore/csc.dll")
        libraries = [*framework.glob("System*.dll"), framework / "Microsoft.Win32.Primitives.dll"]
        output(root / "dotnet", compiler, "-nologo", "-optimize", f"-out:{folder}/server.dll",
               *(f"-r:{library}" for library in libraries if "Native" not in library.name),
               source, env=os.environ | environment)
        (folder / "server.runtimeconfig.json").write_text(
            '{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "%s"}}}'
            % framework.name)

    server = once("dotnet", build, source, framework.name) / "server.dll"
    with side.serve(root / "dotnet", server, side.address(), **environment):
        warm_up(side, connections)
        yield partial(wrk, side, connections)


def gocgo(side):
    """The loads come after one CPU profile, which gives every thread a timer."""
    connections, sources = 256, SOURCES / "gocgo"

    def build(folder):
        go = shutil.which("go") or conda("go-nocgo") / "bin/go"
        output(go, "build", "-o", folder / "server", cwd=sources, timeout=10 * PATIENCE,
               env=os.environ | {"CGO_ENABLED": "1", "CC": "cc", "GOTOOLCHAIN": "local",
                                 "GOFLAGS": "-buildvcs=false"})

    server = once("gocgo", build, *sorted(sources.iterdir())) / "server"
    with side.serve(server, side.address()):
        with ThreadPoolExecutor() as pool:
            profile = pool.submit(get, side, "/debug/pprof/profile?seconds=1")
            while not profile.done():
                wrk(side, connections, 1)
        check(b"net/http.(*conn).serve" in gzip.decompress(profile.result()),
              "the profile has no sample of a request")
        yield partial(wrk, side, connections)


def uwsgi(side):
    threads = 64
    with side.serve("uwsgi-core", "--plugin=python3", "--master", "--processes=2",
                    f"--threads={threads}", "--thunder-lock", "--die-on-term", "--disable-logging",
                    "--listen=1024", f"--http-socket={side.address()}",
                    f"--wsgi-file={SOURCES / 'application.py'}", ready="spawned uWSGI worker 2",
                    farewell="goodbye to uWSGI") as pid:
        side.pids += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
        yield partial(wrk, side, threads)
        check("DAMN" not in side.output(), "a worker died")


PROGRAMS = [tomcat, puma, dotnet, gocgo, uwsgi]
