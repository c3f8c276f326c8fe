"""As much of ClickHouse's HTTP interface as clickhouse-connect uses, in front of chDB.

    python -m tests.support.clickhouse_front FOLDER PORT

It lets several processes share one database, and can be killed and started again.
"""

import asyncio
import re
import sys
import tempfile
from base64 import b64encode
from contextlib import closing
from pathlib import Path

import chdb
from aiohttp import web
from clickhouse_connect.driver._backend.chdb_backend import CHDB_TRANSPORT_SETTINGS
from clickhouse_connect.driver.binding import format_str, quote_identifier

USER, PASSWORD = "watcher", "a-clickhouse-password"

_LOGIN = "Basic " + b64encode(f"{USER}:{PASSWORD}".encode()).decode()
_INSERT = re.compile(rb"\s*(INSERT INTO \S+(?: ?\([^)]*\))?)\s+FORMAT (\w+)\n?")


class Engine:
    def __init__(self, folder):
        (folder / "schemas").mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._address = f"{folder}/clickhouse?format_schema_path={folder}/schemas"
        # The engine stops with its last connection.
        self._opened = [chdb.connect(self._address)]
        self._idle = {}

    def run(self, query, parameters):
        values = {k.removeprefix("param_"): v for k, v in parameters if k.startswith("param_")}
        settings = tuple(
            (name, value)
            for name, value in parameters
            if name not in {"query", *CHDB_TRANSPORT_SETTINGS} and not name.startswith("param_")
        )
        state = (dict(parameters).get("database"), settings)
        idle = self._idle.setdefault(state, [])
        try:
            connection = idle.pop()
        except IndexError:
            connection = self._connect(*state)
        try:
            if not (insert := _INSERT.match(query)):
                return connection.query(query.decode(), "TabSeparated", params=values).bytes()
            with tempfile.NamedTemporaryFile(dir=self._folder) as file:
                file.write(memoryview(query)[insert.end() :])
                file.flush()
                target, form = insert[1].decode(), insert[2].decode()
                connection.query(f"{target} FROM INFILE {format_str(file.name)} FORMAT {form}")
            return b""
        finally:
            idle.append(connection)

    def _connect(self, database, settings):
        connection = chdb.connect(self._address)
        self._opened.append(connection)
        if database:
            connection.query(f"USE {quote_identifier(database)}")
        for name, value in settings:
            connection.query(f"SET {name} = {format_str(value)}")
        return connection

    def close(self):
        """Closes every connection, or the next test in this process cannot start its engine."""
        for connection in self._opened:
            connection.close()


def application(engine):
    async def handle(request):
        if request.headers.get("Authorization") != _LOGIN:
            return _error("Code: 516. DB::Exception: Authentication failed.", 403)
        query = request.query.get("query", "").encode()
        query += b"\n" * bool(query) + await request.read()
        try:
            body = await asyncio.to_thread(engine.run, query, list(request.query.items()))
        except Exception as error:
            return _error(str(error), 500)
        return web.Response(body=body)

    app = web.Application(client_max_size=2**30, handler_args={"max_line_size": 2**20})
    app.router.add_route("*", "/", handle)
    return app


def _error(message, status):
    code = re.search(r"Code: (\d+)", message)
    headers = {"X-ClickHouse-Exception-Code": code[1] if code else "1000"}
    return web.Response(text=message, status=status, headers=headers)


if __name__ == "__main__":
    with closing(Engine(Path(sys.argv[1]))) as engine:
        web.run_app(application(engine), host="127.0.0.1", port=int(sys.argv[2]), print=None)
