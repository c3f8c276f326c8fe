"""The addresses of the things that have a screen of their own."""

from urllib.parse import quote, urlencode


def problem_url(problem: str) -> str:
    return f"/problems/{_segment(problem)}"


def incident_url(incident: str, request_id: str = "") -> str:
    return f"/incidents/{_segment(incident)}{_request(request_id)}"


def conversation_url(conversation: str, request_id: str = "") -> str:
    anchor = "#chosen" if request_id else ""
    return f"/conversations/{_segment(conversation)}{_request(request_id)}{anchor}"


def search_url(text: str) -> str:
    return f"/search?{urlencode({'q': text})}"


def _segment(name: str) -> str:
    return quote(name, safe="")


def _request(request_id: str) -> str:
    return f"?{urlencode({'request': request_id})}" if request_id else ""
