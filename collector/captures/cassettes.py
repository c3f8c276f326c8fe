"""Reads the YAML cassettes of the VCR family and httpmock, one interaction at a time."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import msgspec
import yaml
from yaml.composer import Composer
from yaml.constructor import SafeConstructor

from prefixwatch.collector.captures.position import BadEntry, NotACapture, Record

_LISTS = ("interactions", "http_interactions")

# Aliases may make a file this many times larger, and by this many characters however small it is.
_MAX_GROWTH = 100
_FREE_CHARS = 1_000_000


class _Composer(Composer):
    """Takes its events from libyaml, whose own composer overflows the stack on deep nesting."""

    def __init__(self, loader: Any) -> None:
        super().__init__()
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)


class _Constructor(SafeConstructor):
    """Makes only what JSON can hold. Any other tag is read as plain data, and never run."""

    def binary(self, node: yaml.ScalarNode) -> dict[str, str]:
        return {"base64_string": node.value}

    def plain(self, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            return self.construct_mapping(node, deep=True)
        if isinstance(node, yaml.SequenceNode):
            items = self.construct_sequence(node, deep=True)
            # vcrpy saves the name of an aiohttp header as a call that makes a kind of string.
            return items[0] if node.tag.endswith(".istr") and items else items
        return node.value

    yaml_constructors = SafeConstructor.yaml_constructors | {
        "tag:yaml.org,2002:binary": binary,
        "!binary": binary,
        "tag:yaml.org,2002:timestamp": plain,
        None: plain,
    }


def yaml_entries(chunks: Iterator[bytes]) -> Iterator[Record]:
    number = expanded = 0
    try:
        for node in _interactions(chunks):
            expanded += _size(node, {})
            if expanded > _FREE_CHARS + _MAX_GROWTH * node.end_mark.index:
                raise BadEntry(f"YAML aliases make it over {_MAX_GROWTH} times its size")
            number += 1
            yield number, _as_json(node)
    except NotACapture as error:
        yield 0, error
    except BadEntry as error:
        yield number + 1, error
    except RecursionError:
        yield number + 1, BadEntry("it is nested too deeply, or contains itself")
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "bad text")
        where = f" (line {mark.line + 1} of the file)" if mark else ""
        yield number + 1, BadEntry(f"it is cut off or not valid YAML: {problem}{where}")


def _interactions(chunks: Iterator[bytes]) -> Iterator[Any]:
    stream: Any = SimpleNamespace(read=lambda _size: next(chunks, b""))
    events: Any = _Composer(getattr(yaml, "CSafeLoader", yaml.SafeLoader)(stream))
    events.get_event()
    found = False
    while isinstance(events.get_event(), yaml.DocumentStartEvent):
        for node in _in_document(events):
            found = True
            yield node
        events.get_event()
        events.anchors = {}
    if not found:
        raise NotACapture("its layout is unknown: it is YAML, but not a recorder's cassette")


def _in_document(events: Any) -> Iterator[Any]:
    if not events.check_event(yaml.MappingStartEvent):
        events.compose_node(None, None)
        return
    events.get_event()
    members = {}
    while not events.check_event(yaml.MappingEndEvent):
        name = str(events.compose_node(None, None).value)
        if name in _LISTS and events.check_event(yaml.SequenceStartEvent):
            events.get_event()
            while not events.check_event(yaml.SequenceEndEvent):
                yield events.compose_node(None, None)
            events.get_event()
        else:
            members[name] = events.compose_node(None, None)
    events.get_event()
    yield from _outside_a_list(members)


def _outside_a_list(members: dict[str, yaml.Node]) -> Iterator[yaml.Node]:
    """A document may be one exchange. LangChain's has all requests, and then all responses."""
    if members.keys() >= {"when", "then"} or members.keys() >= {"request", "response"}:
        yield _mapping(members)
    requests, responses = members.get("requests"), members.get("responses")
    if isinstance(requests, yaml.SequenceNode) and isinstance(responses, yaml.SequenceNode):
        if len(requests.value) != len(responses.value):
            raise BadEntry("its `requests` and `responses` differ in number")
        for request, response in zip(requests.value, responses.value, strict=True):
            yield _mapping({"request": request, "response": response})


def _mapping(members: dict[str, yaml.Node]) -> yaml.Node:
    pairs = [(yaml.ScalarNode("tag:yaml.org,2002:str", name), x) for name, x in members.items()]
    return yaml.MappingNode("tag:yaml.org,2002:map", pairs, end_mark=pairs[-1][1].end_mark)


def _size(node: yaml.Node, known: dict[int, int]) -> int:
    """In characters, with aliases written out."""
    if isinstance(node, yaml.ScalarNode):
        return len(node.value) + 1
    if id(node) not in known:
        mapping = isinstance(node, yaml.MappingNode)
        children = [child for pair in node.value for child in pair] if mapping else node.value
        known[id(node)] = 1 + sum([_size(child, known) for child in children])
    return known[id(node)]


def _as_json(node: yaml.Node) -> bytes | BadEntry:
    try:
        return msgspec.json.encode(_Constructor().construct_document(node))
    except (yaml.YAMLError, ValueError, TypeError, LookupError, OverflowError):
        return BadEntry("it has a YAML key or value that JSON cannot hold")
