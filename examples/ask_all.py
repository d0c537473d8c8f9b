#!/usr/bin/env python3
"""Usage: ask_all.py URL COUNT. Holds COUNT connections to server.c open at once, and checks two
replies on each."""

import http.client
import sys
from urllib.parse import urlsplit

PATIENCE_SECONDS = 20


def main(url: str, count: int) -> None:
    clients = [
        http.client.HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE_SECONDS)
        for _ in range(count)
    ]
    for turn in 1, 2:
        for number, client in enumerate(clients, 1):
            try:
                client.request("GET", "/")
                reply = client.getresponse().read()
            except (OSError, http.client.HTTPException) as error:
                sys.exit(f"connection {number} got no reply: {error}")
            if reply != f"request {turn}\n".encode():
                sys.exit(f"connection {number} got {reply!r} for request {turn}")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
