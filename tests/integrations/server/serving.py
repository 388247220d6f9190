"""A toy model of each task, a server for it on loopback, and ways to ask it."""

import http.client
import json
import socket
import threading
from contextlib import contextmanager

import numpy as np

from textblend.data.writers.columns import PredictionFields
from textblend.integrations.server.app import create_app
from textblend.integrations.server.process import listen, make_server
from textblend.integrations.server.settings import ServerSettings
from textblend.runtime.building import StudentWeights, build_model
from textblend.text.vocabulary import build_vocabulary

JSON = {"Content-Type": "application/json"}
CHUNKED = "Transfer-Encoding: chunked"
PATIENCE = 60


def toy_model(task="single", labels=("other", "billing", "delivery")):
    """The word "card" gives the second label, "parcel" the third and any other the first."""
    vocabulary = build_vocabulary(["card parcel"] * 5, pieces=[], max_size=500)
    head, bias = np.float32([[0, 0, 0, 0], [5, 0, 0, 0], [0, 5, 0, 0]]), np.float32([1, 0, 0])
    if task == "score":
        head, bias, labels = head[1:2], bias[1:2], ["rating"]
    weights = StudentWeights(
        embeddings=np.float32([[word == "card", word == "parcel"] for word in vocabulary]),
        filters=[np.eye(2, dtype=np.float32)[:, None]],
        biases=[np.zeros(2, np.float32)],
        head=head,
        head_bias=bias - 3 * (task == "multi"),
    )
    return build_model(weights, vocabulary=vocabulary, labels=labels, task=task, training={})


@contextmanager
def in_thread(server, listener):
    thread = threading.Thread(target=server.run, args=([listener],))
    client = Client(listener.getsockname()[1])
    thread.start()
    try:
        yield client
    finally:
        server.should_exit = True
        thread.join()


def serving(model=None, **settings):
    settings = ServerSettings(shutdown_seconds=1, **settings)
    app = create_app(PredictionFields(model or toy_model()), settings)
    return in_thread(make_server(app, settings), listen("127.0.0.1", 0))


def chunks(*pieces):
    return b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces)


def answer_of(response):
    body = response.read().decode()
    is_json = response.headers["Content-Type"] == "application/json"
    return response.status, json.loads(body) if is_json else body


class Client:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"

    def ask(self, method, path, body=None, headers=JSON):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            connection.request(method, path, body, headers)
            return answer_of(connection.getresponse())
        finally:
            connection.close()

    def post(self, path, **fields):
        return self.ask("POST", path, json.dumps(fields))

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def begin(self, *headers, body=b""):
        """A connection on which a request to /predict is left unfinished."""
        lines = ["POST /predict HTTP/1.1", "Host: localhost", "Content-Type: application/json"]
        connection = self.connect()
        connection.sendall("\r\n".join([*lines, *headers, "", ""]).encode() + body)
        return connection

    def admitted(self, length):
        """A connection on which the server has begun to wait for a body."""
        connection = self.begin(f"Content-Length: {length}", "Expect: 100-continue")
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        return connection


def finish(connection):
    with connection, http.client.HTTPResponse(connection) as response:
        response.begin()
        return answer_of(response)
