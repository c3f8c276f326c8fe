"""Apache Kafka in KRaft mode on loopback, from Maven's jars."""

import fcntl
import hashlib
import random
import socket
import subprocess
from contextlib import closing, suppress
from pathlib import Path

from kafka.errors import KafkaError
from platformdirs import user_cache_path

from prefixwatch.core.server.kafka import Kafka
from tests.support.server import eventually

POM = Path(__file__).with_name("pom.xml")
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
NEWEST, OLDEST = "4.3.1", "3.6.2"
USER, PASSWORD = "watcher", "a-kafka-password"
LIMITED_USER = "limited"
"""Has the same password, and no right that a test does not grant."""


def jars(version):
    """Fetched once for each version and pom.xml. Test processes that start together take turns."""
    digest = hashlib.sha256(POM.read_bytes()).hexdigest()[:12]
    folder = user_cache_path("prefixwatch-tests") / f"{version}-{digest}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            command = ["mvn", "-B", "-q", "-f", POM, COPY_JARS, f"-DoutputDirectory={folder}"]
            subprocess.run([*command, f"-Dkafka.version={version}"], check=True)
            (folder / "complete").touch()
    return folder


_untried_ports = random.Random().sample(range(15_000, 32_000), 17_000)


def free_port():
    """Below the range that the system hands out, so that it stays free across a restart.

    None is given twice, since a port looks free until its taker listens on it.
    """
    while True:
        port = _untried_ports.pop()
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


class Broker:
    """A context manager. It has a listener for each protocol; SSL wants a client certificate."""

    def __init__(self, folder, tuned=False, version=NEWEST):
        """`tuned` lets Java optimise, which makes it start slower and run faster."""
        self.folder, self.process = folder, None
        names = ("PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT", "FRONTED", "CONTROLLER")
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in names}
        self.address = self.addresses["PLAINTEXT"]
        self.front_address = f"127.0.0.1:{free_port()}"
        """What the listener FRONTED tells clients to connect to."""
        self.cert, self.key = str(folder / "cert.pem"), str(folder / "key.pem")
        self._java = ["java", "-Xmx400m", "-XX:+UseSerialGC", "-cp", f"{jars(version)}/*"]
        self._java += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        self._java += [] if tuned else ["-XX:TieredStopAtLevel=1"]
        self._settings = folder / "server.properties"

    def __enter__(self):
        self._make_certificate()
        self._settings.write_text("".join(f"{k}={v}\n" for k, v in self._properties().items()))
        logins = [
            f"--add-scram=SCRAM-SHA-{bits}=[name={user},password={PASSWORD}]"
            for bits, user in ((256, USER), (512, USER), (512, LIMITED_USER))
        ]
        storage = ["kafka.tools.StorageTool", "format", "-c", self._settings]
        _run(*self._java, *storage, "-t", "prefixwatchTestBrokerA", *logins)
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        log = self.folder / "broker.log"
        with log.open("a") as output:
            command = [*self._java, "kafka.Kafka", self._settings]
            self.process = subprocess.Popen(command, stdout=output, stderr=output, cwd=self.folder)

        def answers():
            assert self.process.poll() is None, log.read_text()
            with suppress(KafkaError), closing(Kafka(self.address).admin()) as admin:
                return admin.list_topics() is not None

        eventually(answers, 180)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _make_certificate(self):
        """One self-signed certificate is the broker's, the client's and the authority."""
        _run(
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"),
            *("-subj", f"/CN={USER}", "-addext", "subjectAltName=IP:127.0.0.1"),
            *("-keyout", self.key, "-out", self.cert),
        )
        both = Path(self.key).read_text() + Path(self.cert).read_text()
        (self.folder / "keystore.pem").write_text(both)

    def _properties(self):
        listeners = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        advertised = self.addresses | {"FRONTED": self.front_address}
        del advertised["CONTROLLER"]
        plain_listeners = dict.fromkeys(("FRONTED", "CONTROLLER"), "PLAINTEXT")
        security = "org.apache.kafka.common.security"
        scram = f"{security}.scram.ScramLoginModule required;"
        plain = f'{security}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        modules = {"plain": plain, "scram-sha-256": scram, "scram-sha-512": scram}
        # Kafka's own validator, which takes unsigned tokens and checks their times and scope.
        modules["oauthbearer"] = (
            f"{security}.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";'
        )
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "log.dirs": self.folder / "data",
            "listeners": listeners,
            "advertised.listeners": ",".join(f"{n}://{at}" for n, at in advertised.items()),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "listener.security.protocol.map": ",".join(
                f"{name}:{plain_listeners.get(name, name)}" for name in self.addresses
            ),
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            # A killed broker cannot register again until its last session has run out.
            "broker.session.timeout.ms": 6000,
            "broker.heartbeat.interval.ms": 500,
            "log.cleaner.dedupe.buffer.size": 2**21,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:ANONYMOUS;User:{USER};User:CN={USER}",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.folder / "keystore.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.cert,
            "listener.name.ssl.ssl.client.auth": "required",
            # With this, a connection must log in again before its token expires.
            "connections.max.reauth.ms": 3_600_000,
            "sasl.enabled.mechanisms": ",".join(modules).upper(),
        } | {
            f"listener.name.{listener}.{mechanism}.sasl.jaas.config": module
            for listener in ("sasl_ssl", "sasl_plaintext")
            for mechanism, module in modules.items()
        }


def _run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
