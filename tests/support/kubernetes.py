"""A real Kubernetes control plane on loopback. It has no nodes, so pods stay pending."""

import json
import os
import shutil
import ssl
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.servers import free_port, program

INSTALLED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weave-airflow" / "kubernetes" / "bin"


def eventually(probe, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, "the cluster did not get there"
        time.sleep(0.2)
    return result


class Kubernetes:
    def __enter__(self):
        etcd, api, manager = (
            program(name, INSTALLED) for name in ("etcd", "kube-apiserver", "kube-controller-manager")
        )
        self.folder, self._processes = Path(tempfile.mkdtemp(prefix="weave-k8s-")), []
        client, peer, self.url = (f"{scheme}://127.0.0.1:{free_port()}" for scheme in ("http", "http", "https"))
        certificate = "req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -days 2 -subj /CN=tests"
        openssl = [program("openssl"), *certificate.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(openssl, cwd=self.folder, check=True, capture_output=True)
        (self.folder / "tokens.csv").write_text("admin,admin,1,system:masters\nreader,reader,2\nnobody,nobody,3\n")
        (self.folder / "kubeconfig").write_text(self.kubeconfig("admin"))
        try:
            self._start(
                etcd,
                f"--data-dir=etcd --unsafe-no-fsync --listen-client-urls={client} --advertise-client-urls={client} "
                f"--listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}",
            )
            self._start(
                api,
                f"--etcd-servers={client} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 "
                f"--secure-port={self.url.rpartition(':')[2]} --endpoint-reconciler-type=none "
                "--tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv "
                "--authorization-mode=RBAC --service-account-key-file=tls.key "
                f"--service-account-signing-key-file=tls.key --service-account-issuer={self.url} "
                "--service-cluster-ip-range=10.0.0.0/24",
            )
            trust = ssl.create_default_context(cafile=self.folder / "tls.crt")
            self.http = httpx.Client(
                base_url=self.url, verify=trust, headers={"Authorization": "Bearer admin"}, trust_env=False, timeout=30
            )
            eventually(self._is_ready)
            controllers = "--controllers=cronjob,job,serviceaccount"
            self._start(manager, f"--kubeconfig=kubeconfig {controllers} --leader-elect=false --secure-port=0")
            self._let_reader_list()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        for process in reversed(self._processes):
            process.kill()
            process.wait()
        shutil.rmtree(self.folder)

    def _start(self, path, options):
        quiet = subprocess.DEVNULL
        self._processes.append(subprocess.Popen([path, *options.split()], cwd=self.folder, stdout=quiet, stderr=quiet))

    def _is_ready(self):
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").is_success

    def _let_reader_list(self):
        """With just the rights that the manual asks for."""
        rbac = "/apis/rbac.authorization.k8s.io/v1"
        rule = {"apiGroups": ["batch"], "resources": ["cronjobs", "jobs"], "verbs": ["list"]}
        self.create(f"{rbac}/clusterroles", {"metadata": {"name": "weave"}, "rules": [rule]})
        binding = {
            "roleRef": {"kind": "ClusterRole", "name": "weave"},
            "subjects": [{"kind": "User", "name": "reader"}],
        }
        self.create(f"{rbac}/clusterrolebindings", {"metadata": {"name": "weave"}, **binding})

    def create(self, path, body):
        answer = self.http.post(path, json=body)
        assert answer.is_success, answer.text

    def patch(self, path, body):
        answer = self.http.patch(
            path, content=json.dumps(body), headers={"Content-Type": "application/merge-patch+json"}
        )
        assert answer.is_success, answer.text

    def kubeconfig(self, token):
        return kubeconfig(self.url, token, {"certificate-authority": str(self.folder / "tls.crt")})


def kubeconfig(url, token, trust=None):
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "tests",
            "clusters": [{"name": "tests", "cluster": {"server": url, **(trust or {})}}],
            "users": [{"name": "tests", "user": {"token": token}}],
            "contexts": [{"name": "tests", "context": {"cluster": "tests", "user": "tests"}}],
        }
    )


def connection(config):
    return json.dumps({"conn_type": "kubernetes", "extra": {"kube_config": config}})
