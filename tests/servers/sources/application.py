"""For uWSGI, which closes each connection after one request."""
import time


def application(_, start_response):
    time.sleep(0.02)  # as if it asked a database
    start_response("200 OK", [("Content-Length", "2"), ("Connection", "close")])
    return [b"ok"]
