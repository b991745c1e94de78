"""Builds a cluster in the sandbox as the hcloud-talos module would: `hetzner_cluster.py FOLDER IMAGE-ID`.

It uses Hetzner's SDK, and talosctl, helm and kubectl from the path, with the variables of `talos-cloud sandbox env`.
"""

import base64
import json
import os
import subprocess
import sys
import time
from typing import cast

from hcloud.firewalls import FirewallRule
from hcloud.images import Image
from hcloud.locations import Location
from hcloud.networks import NetworkSubnet
from hcloud.server_types import ServerType
from hcloud.servers import ServerCreatePublicNetwork

from hetzner_sdk import client, finish, public_key, some

TOKEN = os.environ["HCLOUD_TOKEN"]
NAME = "prod"
LABELS = {"cluster": NAME}
HOME = Location(name="fsn1")
NODES = {"control-plane-1": "10.0.1.101", "worker-1": "10.0.1.201"}
ALIAS = "10.0.1.100"
PODS = "10.0.16.0/20"


def build(image: Image) -> None:
    network = client.networks.create(
        "net", "10.0.0.0/16", [NetworkSubnet("10.0.1.0/24", "cloud", "eu-central")], labels=LABELS
    )
    sources = {"6443": "192.0.2.10/32", "50000": "192.0.2.10/32", "443": "0.0.0.0/0"}
    rules = [FirewallRule("in", "tcp", [source], port, description=f"To {port}") for port, source in sources.items()]
    firewall = client.firewalls.create(NAME, rules, cast(str, LABELS)).firewall  # The SDK mistypes its labels.
    key = client.ssh_keys.create("default", public_key(), LABELS)
    addresses = {
        name: client.primary_ips.create("ipv4", f"{name}-ipv4", location=HOME, labels=LABELS).primary_ip
        for name in NODES
    }
    first = some(addresses["control-plane-1"].ip)

    run("talosctl gen secrets")
    for name, private in NODES.items():
        role = name.removesuffix("-1")
        created = client.servers.create(
            name,
            ServerType(name="cx23"),
            image,
            location=HOME,
            ssh_keys=[key],
            firewalls=[firewall],
            placement_group=client.placement_groups.create(role, "spread", LABELS).placement_group,
            public_net=ServerCreatePublicNetwork(ipv4=addresses[name], enable_ipv6=False),
            labels=LABELS | {"role": role},
            user_data=config(name, [first, NODES["control-plane-1"], ALIAS, "kube.cluster.local"], some(network.id)),
            start_after_create=False,
        )
        finish(created.action, *created.next_actions)
        finish(created.server.attach_to_network(network, private))
        finish(created.server.power_on())

    talosctl = f"talosctl --talosconfig talosconfig --endpoints {first} --nodes {first}"
    run(f"{talosctl} bootstrap", patience=60)
    run(f"{talosctl} kubeconfig kubeconfig", patience=60)
    kubectl = f"kubectl --kubeconfig kubeconfig --server https://{first}:6443"
    run(f"{kubectl} get node {' '.join(NODES)}", patience=120)
    for chart, values in charts().items():
        repository = os.environ["TALOS_CLOUD_CHART_REPOSITORY"]
        rendered = run(f"helm template {chart} {chart} --repo {repository} -n kube-system -f -", json.dumps(values))
        run(f"{kubectl} apply --namespace kube-system --validate=false -f -", rendered)
    run(f"{kubectl} wait node --all --for=condition=Ready --for=jsonpath={{.spec.providerID}} --timeout=2m")


def config(name: str, names: list[str], network: int) -> str:
    machine: dict[str, object] = {
        "install": {"image": "ghcr.io/siderolabs/installer:v1.12.6", "extraKernelArgs": [f"talos.hostname={name}"]},
        "certSANs": names,
        "kubelet": {"extraArgs": {"cloud-provider": "external"}, "nodeIP": {"validSubnets": ["10.0.1.0/24"]}},
        "sysctls": {"net.core.somaxconn": "65535"},
        "time": {"servers": ["ntp1.hetzner.de"]},
    }
    links: dict[str, object] = {
        "extraHostEntries": [{"ip": ALIAS, "aliases": ["kube.cluster.local"]}],
        "kubespan": {"enabled": False, "mtu": 1370},
    }
    cluster: dict[str, object] = {
        "network": {"podSubnets": [PODS], "serviceSubnets": ["10.0.8.0/21"], "cni": {"name": "none"}}
    }
    kind = "worker" if name.startswith("worker") else "controlplane"
    if kind == "controlplane":
        data = {key: base64.b64encode(text.encode()).decode() for key, text in secret(network).items()}
        metadata = {"name": "hcloud", "namespace": "kube-system"}
        manifest = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
        links["interfaces"] = [
            {"interface": "eth0", "dhcp": True},
            {"interface": "eth1", "dhcp": True, "vip": {"ip": ALIAS, "hcloud": {"apiToken": TOKEN}}},
        ]
        cluster |= {
            "proxy": {"disabled": True},
            "apiServer": {"certSANs": names},
            "etcd": {"advertisedSubnets": ["10.0.1.0/24"]},
            "inlineManifests": [{"name": "hcloud-secret", "contents": json.dumps(manifest)}],
            "externalCloudProvider": {"enabled": True},
        }
    patch = json.dumps({"machine": machine | {"network": links}, "cluster": cluster})
    generate = (
        f"talosctl gen config {NAME} https://kube.cluster.local:6443 --with-secrets secrets.yaml --force "
        f"--with-docs=false --with-examples=false --output-types {kind},talosconfig --config-patch @/dev/stdin"
    )
    run(generate, patch)
    with open(f"{kind}.yaml", encoding="utf-8") as file:
        return file.read()


def secret(network: int) -> dict[str, str]:
    return {"token": TOKEN, "network": str(network)}


def charts() -> dict[str, object]:
    capabilities = ["CHOWN", "NET_ADMIN", "NET_RAW", "SYS_ADMIN"]
    return {
        "cilium": {
            "operator": {"replicas": 1},
            "ipam": {"mode": "kubernetes"},
            "routingMode": "native",
            "ipv4NativeRoutingCIDR": PODS,
            "kubeProxyReplacement": True,
            "securityContext": {"capabilities": {"ciliumAgent": capabilities, "cleanCiliumState": capabilities}},
            "cgroup": {"autoMount": {"enabled": False}, "hostRoot": "/sys/fs/cgroup"},
            "k8sServiceHost": "127.0.0.1",
            "k8sServicePort": 7445,
        },
        "hcloud-cloud-controller-manager": {"networking": {"enabled": True, "clusterCIDR": PODS}},
    }


def run(line: str, given: str = "", patience: float = 0) -> str:
    """Runs a program behind the sandbox's proxy, again and again for so many seconds."""
    variables = os.environ | {"HTTPS_PROXY": os.environ["TALOS_CLOUD_PROXY"], "KUBECACHEDIR": "cache"}
    deadline = time.monotonic() + patience
    while True:
        done = subprocess.run(line.split(), input=given, env=variables, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            return done.stdout
        assert time.monotonic() < deadline, f"{line}: {done.stderr}"
        time.sleep(1)


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    build(Image(id=int(sys.argv[2])))
