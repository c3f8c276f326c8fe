"""The DDL for a replicated cluster, on ClickHouse's engine and a real ZooKeeper.

The embedded engine has no clusters, and keeps replicated tables read-only. So `ON CLUSTER` and
ALTER are only parsed here, and no row is replicated. Each table is really created.
"""

import re
import socket
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import chdb
import pytest

from prefixwatch.processors.store.schema import tables
from prefixwatch.processors.store.tables import SYNCED_FIRST
from tests.support.cli import cli
from tests.support.clickhouse_front import PASSWORD, USER, Engine, running
from tests.support.kafka.broker import free_port
from tests.support.programs import need
from tests.support.server import eventually

ZOOKEEPER = Path("/usr/share/java/zookeeper.jar")
ON_CLUSTER = " ON CLUSTER 'main'"


@pytest.fixture
def zookeeper(tmp_path):
    """Its port. Debian's package `zookeeper` has the server."""
    need("java", "/usr/share/zookeeper/bin/zkServer.sh")
    port, settings = free_port(), tmp_path / "zoo.cfg"
    settings.write_text(
        f"dataDir={tmp_path}/zookeeper\nclientPort={port}\nclientPortAddress=127.0.0.1\n"
        "admin.enableServer=false\n"
    )
    server = "org.apache.zookeeper.server.ZooKeeperServerMain"
    command = ["java", "-XX:TieredStopAtLevel=1", "-cp", ZOOKEEPER, server, settings]
    with subprocess.Popen(command) as process:

        def serving():
            """It listens some time before it takes sessions."""
            assert process.poll() is None
            with suppress(OSError), socket.create_connection(("127.0.0.1", port), 5) as client:
                client.sendall(b"srvr")
                return b"Mode:" in client.makefile("rb").read()

        try:
            eventually(serving, 60)
            yield port
        finally:
            process.kill()


def script():
    return cli("schema", "--cluster", "main", "--retention-days", "30").split(";\n")[:-1]


def test_two_replicas_create_the_same_replicated_tables(tmp_path, zookeeper):
    for replica in ("one", "two"):
        config = tmp_path / f"{replica}.xml"
        config.write_text(f"""<clickhouse>
            <zookeeper><node><host>127.0.0.1</host><port>{zookeeper}</port></node></zookeeper>
            <macros><replica>{replica}</replica></macros>
        </clickhouse>""")
        with closing(chdb.connect(f"{tmp_path / replica}?config-file={config}")) as connection:

            def ask(query, **parameters):
                return connection.query(query, "TSVRaw", params=parameters).bytes().decode()

            for statement in script():
                parsed = ask(
                    "SELECT formatQuerySingleLine(unhex({sql:String}))",
                    sql=statement.encode().hex(),
                )
                assert ("ON CLUSTER main" in parsed) == (not parsed.startswith(("USE", "INSERT")))
                if parsed.startswith(("CREATE DATABASE", "USE", "CREATE TABLE")):
                    ask(statement.replace(ON_CLUSTER, ""))
            engines = ask("SELECT engine FROM system.tables WHERE engine LIKE '%MergeTree'").split()
            assert len(engines) == len(tables())
            assert all(engine.startswith("Replicated") for engine in engines)
            if replica == "two":
                for table in tables():
                    path = f"/clickhouse/prefixwatch/prefixwatch/{table.name}/replicas"
                    names = ask(f"SELECT name FROM system.zookeeper WHERE path = '{path}'").split()
                    assert sorted(names) == ["one", "two"]


def test_a_processor_sends_the_ddl_that_is_printed(tmp_path, monkeypatch):
    """The front takes it as one server would, without the cluster and the replication."""
    engine, sent = Engine(tmp_path), []
    run = engine.run

    def on_one_server(query, parameters):
        sent.append(query.decode().strip())
        plain = re.sub(rb"Replicated(\w*MergeTree\()'.*?'\{replica\}'(?:, )?", rb"\1", query)
        return run(plain.replace(ON_CLUSTER.encode(), b""), parameters)

    monkeypatch.setattr(engine, "run", on_one_server)
    with running(engine) as address:
        there = ["--clickhouse", f"http://{USER}:{PASSWORD}@{address}?cluster=main"]
        cli("process", "--migrate", "--retention-days", "30", *there)
        # The tables turn out not to be replicated, so a later change of them is refused.
        assert "not replicated" in cli(
            "process", "--migrate", "--retention-days", "9", *there, code=2
        )
    ddl = {each.replace(f", {SYNCED_FIRST} = 0", "") for each in sent if ON_CLUSTER in each}
    assert ddl == {statement.strip() for statement in script() if ON_CLUSTER in statement}
    assert not [
        each for each in sent if each.startswith(("CREATE", "ALTER")) and ON_CLUSTER not in each
    ]
    assert not [each for each in sent if "ENGINE = Atomic" in each]  # ClickHouse Cloud refuses it.
