"""As much of ClickHouse's HTTP interface as clickhouse-connect uses, in front of chDB.

    python -m tests.support.clickhouse_front FOLDER PORT

It lets several processes share one database, and can be killed and started again. After
`PUT /lag?seconds=0.5` it acts as a load balancer in front of three replicas, two of which lag.
"""

import asyncio
import random
import re
import sys
import tempfile
import threading
import time
from base64 import b64encode
from contextlib import closing, contextmanager
from pathlib import Path

import chdb
from aiohttp import web
from clickhouse_connect.driver._backend.chdb_backend import CHDB_TRANSPORT_SETTINGS
from clickhouse_connect.driver.binding import format_str, quote_identifier

USER, PASSWORD = "watcher", "a-clickhouse-password"

_LOGIN = "Basic " + b64encode(f"{USER}:{PASSWORD}".encode()).decode()
_INSERT = re.compile(rb"\s*(INSERT INTO \S+(?: ?\([^)]*\))?)\s+FORMAT (\w+)\n?")


_READS = re.compile(rb"\s*(SELECT|WITH|INSERT)\b")


class LaggingReplicas:
    """Hides from most reads the parts that were written in the last `seconds`."""

    def __init__(self, connection, seconds):
        self._connection, self._seconds, self._rng = connection, seconds, random.Random(1)
        self._history = []
        self.note_a_write()

    def note_a_write(self):
        query = """
            SELECT concat(database, '.', table), max(max_block_number) FROM system.parts GROUP BY 1
        """
        lines = self._connection.query(query, "TabSeparated").bytes().decode().splitlines()
        self._history.append((time.monotonic(), dict(map(str.split, lines))))

    def filters(self):
        """A value for additional_table_filters. A part's name holds the number of its insert."""
        arrived = time.monotonic() - self._seconds
        while len(self._history) > 1 and self._history[1][0] < arrived:
            del self._history[0]
        seen, written = self._history[0][1], self._history[-1][1]
        if self._rng.randrange(3) == 0:
            return "{}"
        hidden = (
            f"'{table}': 'toUInt64(splitByChar(\\'_\\', _part)[2]) <= {seen.get(table, 0)}'"
            for table in written
            if seen.get(table) != written[table]
        )
        return f"{{{', '.join(hidden)}}}"


class Engine:
    def __init__(self, folder):
        (folder / "schemas").mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._address = f"{folder}/clickhouse?format_schema_path={folder}/schemas"
        # The engine stops with its last connection.
        self._opened = [chdb.connect(self._address)]
        self._idle = {}
        self._replicas, self._noting = None, threading.Lock()

    def lag(self, seconds):
        self._replicas = LaggingReplicas(self._opened[0], seconds) if seconds else None

    def run(self, query, parameters):
        replicas, filters = self._replicas, "{}"
        if replicas and _READS.match(query) and not _INSERT.match(query):
            with self._noting:
                filters = replicas.filters()
        answer = self._run(query, parameters, filters)
        if replicas and query.lstrip().startswith((b"INSERT", b"ALTER")):
            with self._noting:
                replicas.note_a_write()
        return answer

    def _run(self, query, parameters, filters):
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
            if filters != "{}":
                connection.query(f"SET additional_table_filters = {filters}")
            if not (insert := _INSERT.match(query)):
                return connection.query(query.decode(), "TabSeparated", params=values).bytes()
            with tempfile.NamedTemporaryFile(dir=self._folder) as file:
                file.write(memoryview(query)[insert.end() :])
                file.flush()
                target, form = insert[1].decode(), insert[2].decode()
                connection.query(f"{target} FROM INFILE {format_str(file.name)} FORMAT {form}")
            return b""
        finally:
            if filters != "{}":
                connection.query("SET additional_table_filters = {}")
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

    async def lag(request):
        engine.lag(float(request.query["seconds"]))
        return web.Response()

    app = web.Application(client_max_size=2**30, handler_args={"max_line_size": 2**20})
    app.router.add_route("*", "/", handle)
    app.router.add_put("/lag", lag)
    return app


@contextmanager
def running(engine, ssl_context=None):
    """Serves from a thread of this process. Gives its HOST:PORT."""
    with closing(engine), closing(asyncio.new_event_loop()) as loop:
        runner = web.AppRunner(application(engine), access_log=None)
        loop.run_until_complete(runner.setup())
        site = web.TCPSite(runner, "127.0.0.1", 0, ssl_context=ssl_context)
        loop.run_until_complete(site.start())
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            yield f"127.0.0.1:{runner.addresses[0][1]}"
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.run_until_complete(runner.cleanup())


def _error(message, status):
    code = re.search(r"Code: (\d+)", message)
    headers = {"X-ClickHouse-Exception-Code": code[1] if code else "1000"}
    return web.Response(text=message, status=status, headers=headers)


if __name__ == "__main__":
    with closing(Engine(Path(sys.argv[1]))) as engine:
        web.run_app(application(engine), host="127.0.0.1", port=int(sys.argv[2]), print=None)
