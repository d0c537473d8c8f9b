"""Usage: mongodb_load.py PORT CONNECTIONS SECONDS. Each connection has one request in flight: it
stores a document, and reads it back three times."""
import itertools
import selectors
import socket
import struct
import sys
import time

import bson

OP_MSG = 2013
HEADER = struct.Struct("<iiiiIB")  # length, id, reply to, operation, flags, kind of section


def send(connection, command):
    body = bson.encode({**command, "$db": "test"})
    connection.sendall(HEADER.pack(HEADER.size + len(body), 0, 0, OP_MSG, 0, 0) + body)


def receive(connection):
    length, *_ = HEADER.unpack(connection.recv(HEADER.size, socket.MSG_WAITALL))
    return bson.decode(connection.recv(length - HEADER.size, socket.MSG_WAITALL))


def conversation(key):
    """Yields commands, and is sent their replies."""
    for version in itertools.count():
        change = {"q": {"_id": key}, "u": {"version": version}, "upsert": True}
        reply = yield {"update": "documents", "updates": [change]}
        assert reply.get("n") == 1, reply
        for _ in range(3):
            reply = yield {"find": "documents", "filter": {"_id": key}}
            assert reply["cursor"]["firstBatch"] == [{"_id": key, "version": version}], reply


def main(port, count, seconds):
    waiting, answered = selectors.DefaultSelector(), 0
    connections = [socket.create_connection(("127.0.0.1", port)) for _ in range(count)]
    for connection in connections:
        send(connection, {"ping": 1})
        receive(connection)
    print("connected", flush=True)
    end = time.monotonic() + seconds
    for key, connection in enumerate(connections):
        entry = waiting.register(connection, selectors.EVENT_READ, conversation(key))
        send(connection, next(entry.data))
    while waiting.get_map():
        for entry, _ in waiting.select():
            command = entry.data.send(receive(entry.fileobj))
            answered += 1
            if time.monotonic() < end:
                send(entry.fileobj, command)
            else:
                waiting.unregister(entry.fileobj)
    print("answered", answered)


main(*map(int, sys.argv[1:]))
