"""Real servers as local processes, on free loopback ports. Tests and benchmarks share them."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import redis

KAFKA_VERSION = "4.4.0"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "visitprofiles"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=180):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}")
        time.sleep(0.05)
    return value


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def maven_jars(*artifacts):
    """Return a cached folder of Kafka's `artifacts`, a logger, and all that they depend on."""
    folder = CACHE / f"{'+'.join(artifacts)}-{KAFKA_VERSION}"
    if not folder.is_dir():
        CACHE.mkdir(parents=True, exist_ok=True)
        wanted = [("org.apache.kafka", artifact, KAFKA_VERSION) for artifact in artifacts]
        name = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>".format
        dependencies = "".join(
            f"<dependency>{name(*each)}</dependency>"
            for each in [*wanted, ("org.slf4j", "slf4j-simple", "1.7.36")]
        )
        with tempfile.TemporaryDirectory(dir=CACHE) as work:
            Path(work, "pom.xml").write_text(
                f"<project><modelVersion>4.0.0</modelVersion>{name('local', 'jars', '1')}"
                f"<dependencies>{dependencies}</dependencies></project>"
            )
            subprocess.run(
                ["mvn", "-B", "-q", "dependency:copy-dependencies"], cwd=work, check=True
            )
            if not folder.is_dir():
                Path(work, "target", "dependency").rename(folder)
    return folder


class Server:
    """A process with a folder of its own. As a context, it runs and is then removed."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="visitprofiles-"))
        self.port = free_port()
        self.process = None
        self.environment = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def start(self):
        self.launch()
        wait_for(lambda: self.check_running() or self.ready(), type(self).__name__)

    def launch(self):
        command = list(map(str, self.command()))
        with (self.folder / "output").open("ab") as output:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=self.environment, stdout=output, stderr=output
            )

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @contextmanager
    def stopped(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def ready(self):
        return listening(self.port)

    def output(self):
        return (self.folder / "output").read_text(errors="replace")

    def check_running(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"{type(self).__name__} stopped:\n{self.output()[-3000:]}")


class RedisServer(Server):
    """`options` are command-line words. `program` may be valkey-server."""

    def __init__(self, *options, program="redis-server"):
        super().__init__()
        self.options, self.program = options, program
        self.url = f"redis://127.0.0.1:{self.port}"

    def command(self):
        defaults = ["--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        return [self.program, *defaults, *self.options]

    def client(self):
        return redis.Redis.from_url(self.url, protocol=2)


class RedisClusterServers:
    """Three masters that share the slots."""

    def __init__(self):
        self.bus_ports = [free_port() for _ in range(3)]
        self.nodes = [
            RedisServer("--cluster-enabled", "yes", "--cluster-port", port)
            for port in self.bus_ports
        ]
        self.url = self.nodes[0].url

    def __enter__(self):
        clients = [node.__enter__().client() for node in self.nodes]
        for rank, client in enumerate(clients):
            slots = (16384 * rank // 3, 16384 * (rank + 1) // 3 - 1)
            client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
            client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", rank + 1)
        for client in clients[1:]:
            first = ("127.0.0.1", self.nodes[0].port, self.bus_ports[0])
            client.execute_command("CLUSTER", "MEET", *first)
        wait_for(
            lambda: all(b"state:ok" in each.execute_command("CLUSTER", "INFO") for each in clients),
            "the cluster",
        )
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            node.__exit__()


class KafkaBroker(Server):
    """One KRaft node. `listeners` maps further names to protocols, and `.ports` has their ports."""

    def __init__(self, properties=None, listeners=None, heap_mb=384, is_optimised=False):
        super().__init__()
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.ports = {name: free_port() for name in protocols} | {"PLAINTEXT": self.port}
        self.address = f"127.0.0.1:{self.port}"
        self.java = [
            *("java", f"-Xmx{heap_mb}m", "-XX:+UseSerialGC"),
            *([] if is_optimised else ["-XX:TieredStopAtLevel=1"]),  # Starts sooner.
            *("-cp", f"{maven_jars('kafka_2.13')}/*"),
        ]
        self.properties = {
            **single_node_properties(self.ports["CONTROLLER"]),
            "listeners": ",".join(f"{name}://127.0.0.1:{at}" for name, at in self.ports.items()),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "log.dirs": self.folder / "data",
            **(properties or {}),
        }
        self.format_options = []

    def command(self):
        file = self.folder / "server.properties"
        if not file.exists():
            file.write_text("".join(f"{name}={value}\n" for name, value in self.properties.items()))
            tool = ["kafka.tools.StorageTool", "format", "-t", "visitprofiles-tests-0A"]
            tool += ["-c", file, *self.format_options]
            subprocess.run([*self.java, *tool], check=True, capture_output=True)
        (self.folder / "output").write_text("")
        return [*self.java, "kafka.Kafka", file]

    def ready(self):
        return "Kafka Server started" in self.output()


def single_node_properties(controller_port):
    return {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@127.0.0.1:{controller_port}",
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "PLAINTEXT",
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "transaction.state.log.num.partitions": 1,
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "broker.session.timeout.ms": 2000,
        "broker.heartbeat.interval.ms": 500,
        "log.cleaner.dedupe.buffer.size": 4_000_000,
    }
