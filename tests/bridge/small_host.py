"""A whole ask/tell host, for the conformance check. Each argument names a rule that it then breaks."""

import hmac
import os
import secrets
import sys
import tomllib
from itertools import count
from pathlib import Path

import msgpack
import zmq

flaws = set(sys.argv[1:])
details = tomllib.loads(Path(os.environ["KTUNE_BRIDGE"]).read_text())
socket = zmq.Context().socket(zmq.DEALER)
socket.linger = 0
socket.connect(details["address"])
ids, session, seen = count(1), "", 0


def signature(frames):
    data = b"".join(len(frame).to_bytes(8, "big") + frame for frame in frames)
    return hmac.digest(details["key"].encode(), b"" if "signing" in flaws else data, "sha256")


def request(kind, **content):
    global session, seen
    number = next(ids)
    header = {"version": 1, "type": kind, "id": number, "session": session}
    frames = [msgpack.packb(header), msgpack.packb(content)]
    socket.send_multipart([signature(frames), *frames])
    while True:
        signed, *frames = socket.recv_multipart()
        if not frames or (signed != signature(frames) and "forgery" not in flaws):
            continue
        header, reply = map(msgpack.unpackb, frames[:2])
        if header["id"] <= seen and "replay" not in flaws:
            continue
        if session not in ("", header["session"]) and "session" not in flaws:
            continue
        seen = header["id"]
        if "fields" in flaws and header.keys() - {"version", "type", "id", "session", "reply_to", "from"}:
            sys.exit("What is this field?")
        if header.get("reply_to") == number or "noise" in flaws:
            if header["type"] == "error":
                sys.exit(0 if "version" in flaws else reply["message"])
            session = header["session"]
            return reply


request("hello", versions=[1], nonce=secrets.token_hex(8))
search = request("open", parameters=[["x", [1, 2]]])["search"]
while trials := request("ask", search=search)["trials"]:
    request("tell", search=search, trial=trials[0]["trial"], time=1.0)
request("bye")
