"""Languages whose runtimes make their own use of threads."""
from harness import check, free_port, main
from serving import BUILT, Server, connected, together

CONNECTIONS = 200


def java(settings):
    port = free_port()

    def converse(number, client):
        for turn in range(10):
            client.expect(f"sum {number * 100 + turn}", str(sum(range(number * 100 + turn))))
            if turn == number % 10:
                client.expect("overflow", "overflowed")
            if turn == 5 and number % 40 == 0:
                client.expect("collect", "G1 collected")
                client.expect(f"spawn {number}", f"child said {number}")
                client.expect("unaccept", "Socket closed")

    with Server(settings, "java", "-XX:+UseG1GC", "-Xmx96m", "-Xss256k", "-XX:-UsePerfData",
                f"-XX:ErrorFile={settings.scratch}/crash", "-XX:+ErrorFileToStderr",
                "-cp", BUILT / "classes", "Server", port) as server:
        server.wait_until(server.stdout.read_text, "the server listens")
        with connected([port], CONNECTIONS) as clients:
            together(clients, converse)
            server.check_multiplexed(server.process.pid)
            clients[0].expect("stop", "stopping")
        server.check_exit(threads=CONNECTIONS)
        check(server.stdout.read_text() == "listening\nstopped\n", server.stdout.read_text())


def check_output(settings, name, threads, wanted):
    with Server(settings, BUILT / name) as program:
        program.check_exit(threads)
        check(program.stdout.read_text() == wanted, program.stdout.read_text())


def rust(settings):
    check_output(settings, "threads", 600, "counter 200000\nechoed 10000\npanics 100\n")


def openmp(settings):
    check_output(settings, "openmp", 63, "primes 17984\nfibonacci 17711\nphases 6400\n")


main(java, rust, openmp)
