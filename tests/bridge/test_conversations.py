"""Conversations recorded when each version was released. Every later core must hold up its side of them.

Never record one again. A `*` stands for a value that may differ. The core may add fields, and may send its
own requests in any order and any number of times.
"""

import json
import secrets
from pathlib import Path

import pytest

CONVERSATIONS = sorted(Path(__file__).parent.glob("conversations/*/*.jsonl"))


def covers(actual, recorded):
    if isinstance(recorded, dict):
        return isinstance(actual, dict) and all(
            k in actual and covers(actual[k], v) for k, v in recorded.items()
        )
    if isinstance(recorded, list):
        return (
            isinstance(actual, list) and len(actual) == len(recorded) and all(map(covers, actual, recorded))
        )
    return recorded == "*" or (actual == recorded and type(actual) is type(recorded))


def frames_of(line):
    return [bytes.fromhex(frame) for frame in line.get("frames", ())]


@pytest.mark.parametrize("path", CONVERSATIONS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_core_answers_as_it_did(connect, path):
    lines = map(json.loads, path.read_text().splitlines())
    host, search = connect(hello=False), None
    for request in lines:
        exchanges = []
        while (reply := next(lines))["core"] not in ("result", "error"):
            exchanges.append((reply, next(lines)))
        content = {name: search if value == "*" else value for name, value in request["content"].items()}
        # The field tells this hello from that of an earlier run against the same core.
        number = host.send(request["host"], content | {"run": secrets.token_hex(8)}, frames_of(request))
        while True:
            header, content, buffers = host.receive()
            heard = {"core": header["type"], "content": content, "frames": [frame.hex() for frame in buffers]}
            if header.get("reply_to") == number:
                break
            answers = [answer for asked, answer in exchanges if covers(heard, asked)]
            assert answers, f"No host of this version has been sent {heard}"
            kind, content = answers[0]["host"], answers[0]["content"]
            if "times" in content:
                content = {"times": content["times"] * heard["content"]["repeat"]}
            host.send(kind, content, frames_of(answers[0]), reply_to=header["id"])
        assert covers(heard, reply), f"{heard}\nwas\n{reply}"
        host.session, search = header["session"], content.get("search", search)
