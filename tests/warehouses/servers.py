"""The warehouses' servers and emulators, on loopback. Each gives its port."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
from trino import dbapi
from trino.exceptions import TrinoQueryError

from tests.support.servers import free_port, program

EMULATORS = Path(os.environ.get("WEAVE_EMULATORS", Path(sys.prefix).parent / "emulators")) / "bin"
TRINO = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "weave-airflow/trino"


def listens(port):
    socket.create_connection(("127.0.0.1", port), 1).close()
    return True


@contextmanager
def running(command, folder, port, is_ready=listens, **env):
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdout=log, stderr=log, env=os.environ | env, start_new_session=True
        )
    try:
        for _ in range(600):
            assert server.poll() is None, (folder / "log").read_text()[-500:]
            with suppress(OSError, httpx.HTTPError):
                if is_ready(port):
                    break
            time.sleep(0.3)
        yield port
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def certificate(folder):
    files = folder / "certificate.pem", folder / "key.pem"
    names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names]
    subprocess.run([*command, "-out", files[0], "-keyout", files[1]], check=True, capture_output=True)
    return files


def emulator(name, folder, *more):
    port = free_port()
    return running([EMULATORS / "python", Path(__file__).with_name("emulators.py"), name, port, *more], folder, port)


def trino_reads(port):
    """For some seconds after it has started, Trino takes rows but has no node that may read them."""
    with suppress(TrinoQueryError), closing(dbapi.connect("127.0.0.1", port, "loader", catalog="dw")) as client:
        client.cursor().execute("CREATE TABLE IF NOT EXISTS default.ready AS SELECT 1 AS x").fetchall()
        client.cursor().execute("SELECT x FROM default.ready").fetchall()
        client.cursor().execute("DROP TABLE default.ready").fetchall()
        return True
    return False


def trino(folder):
    program("trino-server", TRINO / "bin")
    port, home = free_port(), TRINO / "opt/trino-server"
    (folder / "etc/catalog").mkdir(parents=True)
    (folder / "plugin").mkdir()
    (folder / "plugin/memory").symlink_to(home / "plugin/memory")
    (folder / "etc/catalog/dw.properties").write_text("connector.name=memory\n")
    (folder / "etc/config.properties").write_text(
        f"coordinator=true\nhttp-server.http.port={port}\ndiscovery.uri=http://127.0.0.1:{port}\n"
    )
    options = {"node.environment": "test", "node.bind-ip": "127.0.0.1", "node.internal-address": "127.0.0.1"}
    options |= {"config": "etc/config.properties", "jdk.attach.allowAttachSelf": "true"}
    java = [TRINO / "bin/java", "-Xmx1G", "-XX:TieredStopAtLevel=1", *(f"-D{k}={v}" for k, v in options.items())]
    return running(
        [*java, "-cp", home / "lib/*", "io.trino.server.TrinoServer"],
        folder,
        port,
        lambda port: "SERVER STARTED" in (folder / "log").read_text() and trino_reads(port),
    )


def spark_environment():
    program("java")
    [home] = EMULATORS.parent.glob("lib/*/site-packages/pyspark")
    path = f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}"
    return {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PATH": path,
        "SPARK_SUBMIT_OPTS": "-XX:TieredStopAtLevel=1",
    }


def spark(folder):
    port = free_port()
    options = {"connect.grpc.binding.port": port, "connect.grpc.binding.address": "127.0.0.1"}
    options |= {"ui.enabled": "false", "sql.shuffle.partitions": 1}
    command = ["spark-submit", "--master=local[1]", *(f"--conf=spark.{k}={v}" for k, v in options.items())]
    command += ["--class=org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
    return running(command, folder, port, **spark_environment())
