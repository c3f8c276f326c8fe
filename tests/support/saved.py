"""The same captures, saved as different tools save them. Each function gives a file's bytes."""

import gzip
import json
import re
from base64 import b64encode
from datetime import datetime
from email.utils import format_datetime

import yaml

from prefixwatch.simulator import Simulator
from tests.support.simulated import Chat, Clock, tool


def broken_traffic():
    """Six requests, streamed and not. The fourth rewrites `system`."""
    clock = Clock()
    simulator = Simulator(record=True, seed=1, clock=clock)
    system = "Sé prudente\u2028😀 " * 300 + "\nToday is Monday."
    chat = Chat(simulator, tools=[tool("search")], system=system)
    chat.body["cache_control"] = {"type": "ephemeral"}
    for turn in range(6):
        clock.now += 7
        chat.body["stream"] = turn % 2 == 1
        if turn == 3:
            chat.body["system"] = system.replace("Monday", "Tuesday")
        chat.turn()
    return simulator.captures


def bare(captures):
    return [capture["request"]["body"] for capture in captures]


def lines(captures, end="\n", **options):
    return "".join(json.dumps(capture, **options) + end for capture in captures).encode()


def text_of(message):
    body = message["body"]
    return body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)


def _packed(message):
    return gzip.compress(text_of(message).encode(), mtime=0)


def _listed(message):
    return {name.title(): [value] for name, value in message["headers"].items()}


def _named(message):
    return [{"name": name.upper(), "value": value} for name, value in message["headers"].items()]


def har(captures, indent=2):
    entries = [
        {
            "startedDateTime": capture["time"],
            "time": 812.5,
            "request": {
                "method": "POST",
                "url": capture["request"]["url"] + "?beta=true",
                "headers": _named(capture["request"]),
                "postData": {"mimeType": "application/json", "text": text_of(capture["request"])},
            },
            "response": {
                "status": capture["response"]["status"],
                "headers": [
                    *_named(capture["response"]),
                    {"name": "Content-Encoding", "value": "gzip"},
                ],
                "content": [
                    {"text": text_of(capture["response"])},
                    {
                        "encoding": "base64",
                        "text": b64encode(text_of(capture["response"]).encode()).decode(),
                    },
                    {
                        "encoding": "base64",
                        "text": b64encode(_packed(capture["response"])).decode(),
                    },
                ][number % 3],
            },
        }
        for number, capture in enumerate(captures)
    ]
    log = {"version": "1.2", "creator": {"name": "x"}, "pages": [], "entries": entries}
    return json.dumps({"log": log}, indent=indent, ensure_ascii=False).encode()


def _http_date(capture):
    return format_datetime(datetime.fromisoformat(capture["time"]), usegmt=True)


def _interactions(captures, body):
    return [
        {
            "request": {
                "body": text_of(capture["request"]),
                "headers": _listed(capture["request"]),
                "method": "POST",
                "uri": capture["request"]["url"],
            },
            "response": {
                "body": {"string": body(capture["response"])},
                "headers": _listed(capture["response"])
                | {"Content-Encoding": ["gzip"], "Date": [_http_date(capture)]},
                "status": {"code": capture["response"]["status"], "message": "OK"},
            },
        }
        for capture in captures
    ]


def vcrpy(captures):
    return yaml.dump({"interactions": _interactions(captures, _packed), "version": 1}).encode()


def vcrpy_json(captures):
    cassette = {"version": 1, "interactions": _interactions(captures, text_of)}
    return json.dumps(cassette, indent=4).encode()


def ruby_vcr(captures):
    interactions = _interactions(captures, _packed)
    for interaction in interactions:
        request, response = interaction["request"], interaction["response"]
        request |= {"method": "post", "body": {"encoding": "UTF-8", "string": request["body"]}}
        response["body"] = {"encoding": "ASCII-8BIT", **response["body"]}
        interaction["recorded_at"] = response["headers"].pop("Date")[0]
    cassette = {"http_interactions": interactions, "recorded_with": "VCR 6.3.1"}
    text = yaml.dump(cassette, explicit_start=True, sort_keys=False, allow_unicode=True)
    return text.replace("!!binary", "!binary").encode()


def go_vcr(captures):
    interactions = _interactions(captures, text_of)
    for number, interaction in enumerate(interactions):
        request, response = interaction["request"], interaction["response"]
        request["url"], code = request.pop("uri"), response["status"]["code"]
        response |= {"body": response["body"]["string"], "status": f"{code} OK", "code": code}
        interaction["id"], response["duration"] = number, "1.2s"
    cassette = {"version": 2, "interactions": interactions}
    return yaml.dump(cassette, explicit_start=True, sort_keys=False).encode()


def loose(captures):
    """As a hand-made logger might write it."""
    entries = [
        {
            "time": datetime.fromisoformat(capture["time"]).timestamp() * 1000 ** (number % 4),
            "latency": float("nan"),
            "request": {
                "method": None,
                "url": None,
                "headers": list(capture["request"]["headers"].items()),
                "body": text_of(capture["request"]),
            },
            "response": {
                "status": str(capture["response"]["status"]),
                "headers": capture["response"]["headers"] | {"Content-Length": 5, "Via": None},
                "body": re.sub(r'(_tokens": ?)(\d+)', r'\1"\2"', text_of(capture["response"])),
            },
        }
        for number, capture in enumerate(captures)
    ]
    return lines(entries)


def _encoded(save, encoding):
    return lambda captures: save(captures).decode().encode(encoding)


def _unicode_lines(captures):
    return lines(captures, "\r\n", ensure_ascii=False)


SAVERS = {
    "lines": lines,
    "crlf": _unicode_lines,
    "cr": lambda captures: lines(captures, "\r"),
    "no last newline": lambda captures: lines(captures).rstrip(),
    "compact": lambda captures: lines(captures, separators=(",", ":")),
    "bom": _encoded(_unicode_lines, "utf-8-sig"),
    "utf-16": _encoded(_unicode_lines, "utf-16"),
    "utf-16-be": _encoded(_unicode_lines, "utf-16-be"),
    "utf-32": _encoded(_unicode_lines, "utf-32"),
    "gzip": lambda captures: gzip.compress(lines(captures), mtime=0),
    "gzips joined": lambda captures: b"".join(gzip.compress(lines([x]), mtime=0) for x in captures),
    "laid out": lambda captures: lines(captures, indent=2),
    "laid out, no indent": lambda captures: lines(captures, indent=0),
    "array": lambda captures: json.dumps(captures).encode(),
    "array laid out": lambda captures: json.dumps(captures, indent="\t").encode(),
    "array, one a line": lambda captures: b"[\n%b\n]" % b",\n".join(lines(captures).splitlines()),
    "array with NaN": lambda captures: b"[%b]" % b",".join(loose(captures).splitlines()),
    "loose": loose,
    "har": har,
    "har on one line": lambda captures: har(captures, None),
    "har utf-16 gzip": lambda captures: gzip.compress(_encoded(har, "utf-16")(captures), mtime=0),
    "vcrpy": vcrpy,
    "vcrpy utf-16": _encoded(vcrpy, "utf-16"),
    "vcrpy json": vcrpy_json,
    "ruby": ruby_vcr,
    "go": go_vcr,
}
