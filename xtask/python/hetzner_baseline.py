"""Talos's guide for Hetzner as a script, for `cargo xtask bench`: `hetzner_baseline.py FOLDER IMAGE-ID WORKERS`.

It makes what talos-cloud makes, ten operations at a time, each once those that it uses have finished. It needs
talosctl on the path, and the variables of `talos-cloud sandbox env`.
"""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from threading import Thread

from hcloud import load_balancers as lb
from hcloud.actions import BoundAction
from hcloud.firewalls import Firewall, FirewallRule
from hcloud.images import Image
from hcloud.load_balancer_types import LoadBalancerType
from hcloud.locations import Location
from hcloud.networks import Network, NetworkSubnet
from hcloud.placement_groups import PlacementGroup
from hcloud.server_types import ServerType

from hetzner_sdk import client, public_key, some

NAME = "bench"
HOME = Location(name="fsn1")
SUBNET = "10.0.1.0/24"
CALLER = "192.0.2.10/32"
CONTROL_PLANES = 3
AT_A_TIME = 10
SERVERS_IN_A_GROUP = 10
IDS_IN_A_REQUEST = 25
POLL_SECONDS = 0.5

running: dict[int, Future[None]] = {}


def build(image: Image, workers: int) -> None:
    roles = ["controlplane"] * CONTROL_PLANES + ["worker"] * workers
    with ThreadPoolExecutor(AT_A_TIME) as pool:
        subnets = [NetworkSubnet(SUBNET, "cloud", "eu-central")]
        network = pool.submit(client.networks.create, NAME, "10.0.0.0/16", subnets)
        secrets = pool.submit(talosctl, "gen secrets")
        firewall = pool.submit(make_firewall)
        key = pool.submit(client.ssh_keys.create, NAME, public_key())
        endpoint = pool.submit(make_balancer, network.result())
        groups = [
            pool.submit(client.placement_groups.create, f"{NAME}-{first}", "spread")
            for first in range(0, len(roles), SERVERS_IN_A_GROUP)
        ]
        secrets.result()
        generate_configs(endpoint.result())

        def make_server(number: int, role: str, group: PlacementGroup) -> str:
            created = client.servers.create(
                f"{NAME}-{role}-{number}",
                ServerType(name="cx23"),
                image,
                location=HOME,
                ssh_keys=[key.result()],
                firewalls=[firewall.result()],
                networks=[network.result()],
                placement_group=group,
                labels={"type": role},
                user_data=Path(f"{role}.yaml").read_text(encoding="utf-8"),
            )
            finish(created.action, *created.next_actions)
            return some(some(created.server.public_net).ipv4).ip

        servers = [
            pool.submit(make_server, number, role, groups[number // SERVERS_IN_A_GROUP].result().placement_group)
            for number, role in enumerate(roles)
        ]
        first = servers[0].result()
        talosctl(f"--talosconfig talosconfig --endpoints {first} --nodes {first} bootstrap", patience=120)
        for server in servers:
            server.result()


def make_firewall() -> Firewall:
    created = client.firewalls.create(NAME, [FirewallRule("in", "tcp", [CALLER], port) for port in ("6443", "50000")])
    finish(*some(created.actions))
    return created.firewall


def make_balancer(network: Network) -> str:
    """The guide's three calls in one. Gives its address."""
    check = lb.LoadBalancerHealthCheck("tcp", 6443, interval=3, timeout=2, retries=2)
    service = lb.LoadBalancerService("tcp", 6443, 6443, proxyprotocol=False, health_check=check)
    selector = lb.LoadBalancerTargetLabelSelector("type=controlplane")
    target = lb.LoadBalancerTarget("label_selector", label_selector=selector, use_private_ip=True)
    created = client.load_balancers.create(
        NAME, LoadBalancerType(name="lb11"), services=[service], targets=[target], location=HOME, network=network
    )
    finish(created.action)
    return some(created.load_balancer.public_net).ipv4.ip


def generate_configs(endpoint: str) -> None:
    every_node = {
        "machine": {"kubelet": {"nodeIP": {"validSubnets": [SUBNET]}}},
        "cluster": {
            "externalCloudProvider": {"enabled": True},
            "network": {"cni": {"name": "none"}, "podSubnets": ["10.128.0.0/14"]},
            "proxy": {"disabled": True},
        },
    }
    control_plane = {"cluster": {"etcd": {"advertisedSubnets": [SUBNET]}}}
    Path("all.json").write_text(json.dumps(every_node), encoding="utf-8")
    Path("cp.json").write_text(json.dumps(control_plane), encoding="utf-8")
    talosctl(
        f"gen config {NAME} https://{endpoint}:6443 --with-secrets secrets.yaml --with-docs=false "
        "--with-examples=false --config-patch @all.json --config-patch-control-plane @cp.json"
    )


def finish(*actions: BoundAction) -> None:
    for outcome in [running.setdefault(some(action.id), Future()) for action in actions]:
        outcome.result()


def poll() -> None:
    """Asks for all actions together. The SDK asks for each, which at this pace would run into the rate limit."""
    while True:
        time.sleep(POLL_SECONDS)
        ids = list(running)
        for first in range(0, len(ids), IDS_IN_A_REQUEST):
            reply = client.request("GET", "/actions", params={"id": ids[first : first + IDS_IN_A_REQUEST]})
            for action in reply["actions"]:
                if action["status"] == "success":
                    running.pop(action["id"]).set_result(None)
                elif action["status"] == "error":
                    running.pop(action["id"]).set_exception(RuntimeError(action))


def talosctl(words: str, patience: float = 0) -> None:
    """Runs it behind the sandbox's proxy, again and again for so many seconds."""
    variables = os.environ | {"HTTPS_PROXY": os.environ["TALOS_CLOUD_PROXY"]}
    deadline = time.monotonic() + patience
    while True:
        done = subprocess.run(["talosctl", *words.split()], env=variables, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            return
        assert time.monotonic() < deadline, f"talosctl {words}: {done.stderr}"
        time.sleep(POLL_SECONDS)


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    Thread(target=poll, daemon=True).start()
    build(Image(id=int(sys.argv[2])), int(sys.argv[3]))
