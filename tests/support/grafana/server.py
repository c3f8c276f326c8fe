"""A stand-in for the parts of Grafana's HTTP API that `grafana push` uses, as documented."""

import copy
from contextlib import contextmanager

from aiohttp import web

from prefixwatch.core.server.listen import Address, listen, local_url
from prefixwatch.core.server.service import serving

TOKEN = "glsa_test"
_SECURE = {"slack": "url", "pagerduty": "integrationKey"}


class MockGrafana:
    def __init__(self):
        self.folders, self.datasources, self.dashboards, self.points, self.groups = (
            {} for _ in range(5)
        )
        self.writes = []
        self.refusal = None
        """A status and message for every write."""

    @property
    def state(self):
        dashboards = {uid: item | {"version": 0} for uid, item in self.dashboards.items()}
        return copy.deepcopy([self.folders, self.datasources, dashboards, self.points, self.groups])

    @contextmanager
    def serve(self):
        """Under a sub-path, as behind a reverse proxy."""
        app = web.Application()
        app.add_routes([web.route("*", "/grafana/api/{path:.*}", self._handle)])
        with listen(Address.parse("127.0.0.1:0"), None) as listener, serving(app, listener):
            yield f"{local_url(listener)}/grafana/"

    async def _handle(self, request):
        path = request.match_info["path"].removeprefix("v1/provisioning/").split("/")
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            status, answer = 401, "Invalid API key"
        elif request.method == "GET":
            answer = self._read(path)
            status, answer = (404, "not found") if answer is None else (200, answer)
        else:
            self.writes.append((request.method, *path))
            status, answer = self.refusal or self._write(request.method, path, await request.json())
        body = {"message": answer} if isinstance(answer, str) else answer
        return web.json_response(body, status=status)

    def _read(self, path):
        match path:
            case ["folders", uid]:
                return self.folders.get(uid)
            case ["datasources", "uid", uid] if uid in self.datasources:
                return {k: v for k, v in self.datasources[uid].items() if k != "secureJsonData"}
            case ["dashboards", "uid", uid] if uid in self.dashboards:
                return {"dashboard": self.dashboards[uid], "meta": {}}
            case ["contact-points"]:
                return list(map(_redacted, self.points.values()))
            case ["folder", folder, "rule-groups", title]:
                return self.groups.get((folder, title))
        return None

    def _write(self, method, path, body):
        match method, *path:
            case "POST", "folders":
                return _create(self.folders, body)
            case "POST", "datasources":
                return _create(self.datasources, body)
            case "PUT", "datasources", "uid", uid if uid in self.datasources:
                self.datasources[uid] |= body
                return 200, "Datasource updated"
            case "POST", "dashboards", "db" if body["folderUid"] in self.folders:
                uid = body["dashboard"]["uid"]
                if uid in self.dashboards and not body["overwrite"]:
                    return 412, "A dashboard with the same uid already exists"
                version = self.dashboards.get(uid, {}).get("version", 0) + 1
                self.dashboards[uid] = body["dashboard"] | {"id": 7, "version": version}
                return 200, {"status": "success"}
            case "POST", "contact-points":
                return _create(self.points, body)
            case "PUT", "contact-points", uid if uid in self.points:
                self.points[uid] = body
                return 202, "contactpoint updated"
            case "PUT", "folder", folder, "rule-groups", title if folder in self.folders:
                return self._replace_group((folder, title), body)
        return 404, "not found"

    def _replace_group(self, key, group):
        if group["interval"] % 10:
            return 400, "interval must be a multiple of the scheduler interval"
        for rule in group["rules"]:
            routing = rule.get("notification_settings")
            if routing and routing["receiver"] not in {p["name"] for p in self.points.values()}:
                return 400, f"receiver '{routing['receiver']}' does not exist"
            rule |= {"id": 3, "isPaused": False} | rule
            for query in rule["data"]:
                query["model"] |= {"intervalMs": 1000, "maxDataPoints": 43200}
        self.groups[key] = group
        return 200, group


def _create(collection, body):
    if body["uid"] in collection:
        return 409, "it already exists"
    collection[body["uid"]] = body
    return 200, body


def _redacted(point):
    hidden = {_SECURE[point["type"]]: "[REDACTED]"} if point["type"] in _SECURE else {}
    return point | {"settings": point["settings"] | hidden}
