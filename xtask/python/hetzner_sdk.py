"""Drives the Hetzner emulator with Hetzner's own SDK: `hetzner_sdk.py SCENARIO`.

`cargo xtask conformance` starts and prepares a fresh emulator for each scenario.
"""

import base64
import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
from hcloud import APIException, Client
from hcloud import load_balancers as lb
from hcloud.actions import ActionFailedException, BoundAction, ResourceActionsClient
from hcloud.firewalls import FirewallResource, FirewallResourceLabelSelector, FirewallRule
from hcloud.images import Image
from hcloud.load_balancer_types import LoadBalancerType
from hcloud.locations import Location
from hcloud.networks import BoundNetwork, NetworkRoute, NetworkSubnet
from hcloud.server_types import ServerType
from hcloud.servers import BoundServer, CreateServerResponse, ServerCreatePublicNetwork
from hcloud.zones import ZonePrimaryNameserver, ZoneRecord

T = TypeVar("T")

ENDPOINT = os.environ["HCLOUD_ENDPOINT"]
assert urlsplit(ENDPOINT).hostname == "127.0.0.1", "this script is only for the emulator"


def connect(token: str) -> Client:
    return Client(token, api_endpoint=ENDPOINT, api_endpoint_hetzner=ENDPOINT, poll_interval=0.02, timeout=30)


client = connect(os.environ["HCLOUD_TOKEN"])


def catalogue() -> None:
    locations = client.locations.get_all()
    assert {it.network_zone for it in locations} == {"eu-central", "us-east", "us-west", "ap-southeast"}
    assert client.locations.get_by_id(some(locations[0].id)).name == locations[0].name
    arm = some(client.server_types.get_by_name("cax11"))
    assert client.server_types.get_by_id(some(arm.id)).architecture == "arm"
    assert all(it.available and it.deprecation is None for it in some(arm.locations))
    retired = some(client.server_types.get_by_name("cx22"))
    assert all(it.deprecation and not it.available for it in some(retired.locations))
    smallest = some(client.load_balancer_types.get_by_name("lb11"))
    assert client.load_balancer_types.get_by_id(some(smallest.id)).max_targets == 25
    assert some(client.images.get_by_name_and_architecture("debian-13", "arm")).deprecation is None
    assert client.request("GET", "/pricing")["pricing"]["currency"] == "EUR"


def paging() -> None:
    names = [f"key-{index}" for index in range(60)]
    for index, name in enumerate(names):
        client.ssh_keys.create(name, public_key(), labels={"digit": str(index % 10)})
    assert [key.name for key in client.ssh_keys.get_all()] == names
    last = client.ssh_keys.get_list(page=3)
    pagination = some(last.meta.pagination)
    assert (len(last.ssh_keys), pagination.previous_page, pagination.next_page) == (10, 2, None)
    assert len(client.ssh_keys.get_all(label_selector="digit in (1,2)")) == 12
    assert len(client.server_types.get_list().server_types) == 25 < len(client.server_types.get_all())


def keys_and_groups() -> None:
    text = public_key()
    key = client.ssh_keys.create("key", text)
    fingerprint = hashlib.md5(base64.b64decode(text.split()[1])).digest().hex(":")
    assert some(client.ssh_keys.get_by_fingerprint(fingerprint)).id == key.id
    with refused("uniqueness_error"):
        client.ssh_keys.create("same-key", text)
    key.update(name="renamed")
    assert client.ssh_keys.get_by_id(some(key.id)).name == "renamed"

    group = client.placement_groups.create("group", "spread", labels={"a": "1"}).placement_group
    assert group.update(labels={"b": "2"}).labels == {"b": "2"}
    server = new_server("node", placement_group=group, ssh_keys=[key])
    assert client.placement_groups.get_by_id(some(group.id)).servers == [server.id]
    finish(server.delete())
    assert group.delete() and key.delete()
    assert client.placement_groups.get_all() == []


def networks() -> None:
    network = new_network()
    subnet, route = NetworkSubnet("10.0.1.0/24", "cloud", "eu-central"), NetworkRoute("0.0.0.0/0", "10.0.0.2")
    finish(network.add_subnet(subnet))
    finish(network.add_route(route))
    network = network.update(labels={"a": "1"})
    assert [it.gateway for it in some(network.subnets)] == ["10.0.0.1"] * 2 and len(some(network.routes)) == 1

    server = new_server("node")
    finish(server.attach_to_network(network, ip="10.0.1.9", alias_ips=["10.0.1.10"]))
    assert [(it.id, it.ip, it.subnet) for it in network.get_member_all(type=["server"])] == [
        (server.id, "10.0.1.9", "10.0.1.0/24")
    ]
    assert [it.id for it in some(client.networks.get_by_id(some(network.id)).servers)] == [server.id]
    finish(server.change_alias_ips(network, ["10.0.1.11"]))
    assert some(client.servers.get_by_id(some(server.id)).private_net)[0].alias_ips == ["10.0.1.11"]
    finish(server.detach_from_network(network))
    private = ServerCreatePublicNetwork(enable_ipv4=False, enable_ipv6=False)
    assert some(new_server("private", networks=[network], public_net=private).public_net).ipv4 is None
    finish(network.delete_route(route))
    finish(network.delete_subnet(subnet))
    finish(network.change_protection(delete=True))
    with refused("protected"):
        network.delete()
    finish(network.change_protection(delete=False))
    check_history(network.get_actions(), client.networks.actions)
    assert network.delete() and client.networks.get_all() == []


def servers() -> None:
    assert order_server("mailed").root_password
    server = new_server("node", networks=[new_network()], user_data="text", start_after_create=False)
    assert server.status == "off" and some(server.private_net)[0].ip == "10.0.0.2"
    steps = [
        (server.power_on, "running"),
        (server.reboot, "running"),
        (server.shutdown, "off"),
        (server.reset, "running"),
        (server.power_off, "off"),
    ]
    for act, status in steps:
        finish(act())
        server.reload()
        assert server.status == status
    assert [it.name for it in client.servers.get_all(status=["off"])] == ["node"]

    # The SDK's annotation asks for strings, where the spec asks for ids.
    keys: list[Any] = [client.ssh_keys.create("key", public_key()).id]
    finish(server.enable_rescue("linux64", keys).action)
    assert server.update(name="renamed").rescue_enabled
    finish(server.disable_rescue())
    finish(server.change_protection(delete=False, rebuild=False))
    history = server.get_actions(sort=["id:desc"])
    check_history(history, client.servers.actions)
    batch = client.request("GET", "/actions", params={"id": [it.id for it in history]})
    assert len(batch["actions"]) == len(history)

    address = client.primary_ips.get_by_id(some(some(some(server.public_net).primary_ipv4).id))
    assert address.assignee_id == server.id and address.get_actions() == client.primary_ips.actions.get_all() == []
    with refused("not_found"):
        client.primary_ips.actions.get_by_id(history[0].id)
    with refused("must_be_unassigned"):
        address.delete()
    finish(server.delete())
    assert len(client.primary_ips.get_all()) == 2


def snapshots() -> None:
    created = new_server("builder").create_image("talos", "snapshot", {"os": "talos"})
    assert created.image.status == "creating"
    finish(created.action)
    # No filter by status: the SDK sends the page size as its value.
    [image] = client.images.get_all(type=["snapshot"], label_selector="os", architecture=["x86"])
    assert (image.name, image.status, image.disk_size) == (None, "available", 40)
    image.update(description="renamed")
    assert client.images.get_by_id(some(image.id)).description == "renamed"
    server = new_server("node", image=image, server_type=client.server_types.get_by_name("cpx22"))
    finish(image.change_protection(delete=False))
    check_history(image.get_actions(), client.images.actions)
    assert image.delete()
    assert client.servers.get_by_id(some(server.id)).image is None


def firewalls() -> None:
    direct, selected = new_server("direct"), new_server("selected", labels={"node": ""})
    by_id = FirewallResource("server", server=direct)
    by_label = FirewallResource("label_selector", label_selector=FirewallResourceLabelSelector("node"))
    inbound = FirewallRule("in", "tcp", ["192.0.2.0/24", "2001:db8::/32"], "6443-6444", description="API")
    created = client.firewalls.create("firewall", [inbound], resources=[by_label])
    firewall = created.firewall
    finish(*some(created.actions))
    finish(*firewall.apply_to_resources([by_id]))
    finish(*firewall.set_rules([inbound, FirewallRule("out", "icmp", destination_ips=["0.0.0.0/0"])]))
    assert [rule.port for rule in some(firewall.update(name="renamed").rules)] == ["6443-6444", None]
    for server in direct, selected, new_server("born", firewalls=[firewall]):
        server.reload()
        assert [it.status for it in some(some(server.public_net).firewalls)] == ["applied"]
    with refused("resource_in_use"):
        firewall.delete()
    with refused("firewall_managed_by_label_selector"):
        firewall.remove_from_resources([FirewallResource("server", server=selected)])
    finish(*firewall.remove_from_resources(some(client.firewalls.get_by_id(some(firewall.id)).applied_to)))
    check_history(firewall.get_actions(), client.firewalls.actions)
    assert firewall.delete() and client.firewalls.get_all() == []


def load_balancers() -> None:
    network = new_network()
    server = new_server("node", networks=[network], labels={"cp": ""})
    tcp = lb.LoadBalancerService("tcp", 6443, 6443, False, lb.LoadBalancerHealthCheck("tcp", 6443, 3, 2, 2))
    check = lb.LoadBalancerHealthCheck("http", 80, 3, 2, 2, lb.LoadBalancerHealthCheckHttp("example.com", "/"))
    http = lb.LoadBalancerService("http", 80, 80, False, check, lb.LoadBalancerServiceHttp(sticky_sessions=True))
    public = lb.LoadBalancerTarget("server", server=server)
    selector = lb.LoadBalancerTargetLabelSelector("cp")
    created = client.load_balancers.create(
        "api", LoadBalancerType(name="lb11"), services=[tcp], targets=[public], location=Location(name="fsn1")
    )
    balancer = created.load_balancer
    finish(created.action)
    assert some(some(balancer.public_net).ipv4.primary_ip).assignee_id == balancer.id
    finish(balancer.attach_to_network(network))
    finish(balancer.detach_from_network(network))
    finish(balancer.attach_to_network(network, ip="10.0.0.100"))
    finish(balancer.add_target(lb.LoadBalancerTarget("label_selector", label_selector=selector, use_private_ip=True)))
    finish(balancer.add_service(http))
    finish(balancer.update_service(lb.LoadBalancerService(listen_port=80, destination_port=8080)))
    finish(balancer.change_type(some(client.load_balancer_types.get_by_name("lb21"))))
    finish(balancer.change_algorithm(lb.LoadBalancerAlgorithm("least_connections")))
    finish(balancer.change_protection(delete=False))
    assert balancer.update(labels={"a": "1"}).labels == {"a": "1"}
    balancer.reload()
    assert [it.destination_port for it in some(balancer.services)] == [6443, 8080]
    assert some(balancer.private_net)[0].ip == "10.0.0.100"
    while some(some(balancer.targets)[0].health_status)[0].status != "unhealthy":
        balancer = client.load_balancers.get_by_id(some(balancer.id))

    with refused("targets_without_use_private_ip"):
        balancer.disable_public_interface()
    finish(balancer.remove_target(public))
    finish(balancer.disable_public_interface())
    finish(balancer.enable_public_interface())
    finish(balancer.delete_service(http))
    check_history(balancer.get_actions(), client.load_balancers.actions)
    finish(some(client.load_balancers.get_by_name("api")).delete().action)
    assert client.load_balancers.get_all() == []


def volumes() -> None:
    server = new_server("node")
    created = client.volumes.create(10, "attached", server=server, format="ext4")
    assert created.volume.status == "creating"
    finish(created.action, *created.next_actions)
    with refused("service_error"):
        created.volume.delete()
    free = client.volumes.create(20, "free", location=Location(name="fsn1"))
    finish(free.action)
    volume = free.volume.update(labels={"managed-by": "csi-driver"})
    assert [it.id for it in client.volumes.get_all(label_selector="managed-by")] == [volume.id]
    finish(volume.attach(server))
    assert len(some(client.servers.get_by_id(some(server.id)).volumes)) == 2
    finish(volume.detach())
    finish(volume.change_protection(delete=True))
    with refused("protected"):
        volume.delete()
    check_history(volume.get_actions(), client.volumes.actions)
    finish(server.delete())
    assert client.volumes.get_by_id(some(created.volume.id)).server is None and created.volume.delete()


def floating_ips() -> None:
    first, second = new_server("first"), new_server("second")
    created = client.floating_ips.create("ipv4", home_location=Location(name="hel1"), name="api")
    assert created.action is None
    address = created.floating_ip.update(description="API", labels={"a": "1"})
    assert some(client.floating_ips.get_by_name("api")).description == "API"
    for server in first, second:
        finish(address.assign(server))
        assert some(client.floating_ips.get_by_id(some(address.id)).server).id == server.id
    with refused("must_be_unassigned"):
        address.delete()
    finish(address.unassign())
    finish(address.change_protection(delete=False))
    check_history(address.get_actions(), client.floating_ips.actions)
    assert address.delete()

    assigned = client.floating_ips.create("ipv6", server=first)
    finish(some(assigned.action))
    assert some(assigned.floating_ip.ip).endswith("::/64")
    assert len(some(client.servers.get_by_id(some(first.id)).public_net).floating_ips) == 1


def primary_ips() -> None:
    address = client.primary_ips.create("ipv4", name="kept", location=Location(name="fsn1")).primary_ip
    assert address.update(labels={"a": "1"}, auto_delete=False).assignee_id is None
    assert address.assignee_type == "unassigned"
    with refused("primary_ip_version_mismatch"):
        order_server("crossed", public_net=ServerCreatePublicNetwork(ipv6=address))
    far = client.primary_ips.create("ipv4", name="far", location=Location(name="sin")).primary_ip
    with refused("primary_ip_datacenter_mismatch"):
        order_server("distant", public_net=ServerCreatePublicNetwork(ipv4=far))
    far.delete()
    wanted = ServerCreatePublicNetwork(ipv4=address)
    for name in "first", "successor":
        server = new_server(name, public_net=wanted)
        assert some(some(server.public_net).ipv4).ip == address.ip
        with refused("primary_ip_assigned"):
            order_server("rival", public_net=wanted)
        finish(server.delete())
    address.delete()
    assert client.primary_ips.get_all() == []


def zones() -> None:
    created = client.zones.create(name="example.com", mode="primary")
    finish(created.action)
    zone = client.zones.get("example.com").update(labels={"a": "1"})
    assert {it.type for it in zone.get_rrset_all()} == {"SOA", "NS"}
    made = zone.create_rrset(name="api", type="A", ttl=300, records=[ZoneRecord("203.0.113.1")])
    finish(made.action)
    rrset = made.rrset.update_rrset(labels={"ours": ""})
    finish(rrset.set_rrset_records([ZoneRecord("203.0.113.2"), ZoneRecord("203.0.113.3", "third")]))
    finish(rrset.change_rrset_ttl(None))
    [listed] = zone.get_rrset_all(name="api", type=["A", "AAAA"], label_selector="ours")
    assert (listed.id, listed.ttl, len(some(listed.records))) == ("api/A", None, 2)
    finish(rrset.change_rrset_protection(change=True))
    with refused("protected"):
        zone.get_rrset("api", "A").delete_rrset()
    finish(rrset.change_rrset_protection(change=False))
    finish(rrset.delete_rrset().action)
    finish(zone.change_protection(delete=False))
    check_history(zone.get_actions(), client.zones.actions)

    primaries = [ZonePrimaryNameserver("203.0.113.53")]
    secondary = client.zones.create(name="example.org", mode="secondary", primary_nameservers=primaries).zone
    with refused("incorrect_zone_mode"):
        secondary.get_rrset_all()
    finish(zone.delete().action)
    assert [it.name for it in client.zones.get_all()] == ["example.org"]


def fatal_errors() -> None:
    with refused("unauthorized"):
        connect("wrong").servers.get_all()
    with refused("token_readonly"):
        connect(os.environ["HCLOUD_READ_ONLY_TOKEN"]).ssh_keys.create("key", public_key())
    with refused("json_error"):
        client.request("POST", "/servers", data="{")
    with refused("forbidden"):
        client.images.get_all()[0].delete()
    with refused("not_found"):
        client.servers.get_by_id(1)
    with refused("method_not_allowed"):
        client.request("PATCH", "/servers")
    with refused("deprecated_api_endpoint"):
        client.request("GET", "/datacenters")
    with refused("invalid_input"):
        order_server("node", labels={"schematic": "a" * 64})
    order_server("node")
    with refused("uniqueness_error"):
        order_server("node")


def shortages() -> None:
    for name, listed_as_available in ("cx23", False), ("cax11", True):
        server_type = some(client.server_types.get_by_name(name))
        assert some(server_type.locations)[0].available == listed_as_available
        with refused("resource_unavailable"):
            order_server("node", server_type=server_type)
    in_stock = ServerType(name="cpx22")
    try:
        new_server("node", server_type=in_stock)
    except ActionFailedException as failure:
        assert some(failure.action.error)["code"] == "placement_error"
    else:
        raise AssertionError("the action did not fail")
    new_server("node", server_type=in_stock)
    with refused("resource_limit_exceeded"):
        order_server("another", server_type=in_stock)


def locked() -> None:
    server = order_server("node").server
    with refused("locked"):
        server.power_off()
    assert len(client.servers.actions.get_all(status=["running"])) == 2


def rate_limit() -> None:
    while requests.get(f"{ENDPOINT}/locations", timeout=30).status_code != 429:
        pass
    assert client.locations.get_all(), "the SDK backs off and tries again"


def outages() -> None:
    with refused("server_error"):
        client.servers.get_all()
    with refused("unavailable"):
        client.images.get_all()
    for retried in client.networks, client.firewalls, client.ssh_keys:
        assert retried.get_all() == []
    # The first attempt takes effect behind a gateway that loses the reply, and the SDK sends it again.
    with refused("uniqueness_error"):
        client.placement_groups.create("group", "spread")


def order_server(name: str, **settings: object) -> CreateServerResponse:
    defaults = {"server_type": ServerType(name="cx23"), "image": Image(name="debian-13")}
    arguments: dict[str, Any] = defaults | settings
    return client.servers.create(name, location=Location(name="fsn1"), **arguments)


def new_server(name: str, **settings: object) -> BoundServer:
    created = order_server(name, **settings)
    finish(created.action, *created.next_actions)
    return client.servers.get_by_id(some(created.server.id))


def new_network() -> BoundNetwork:
    return client.networks.create("net", "10.0.0.0/16", [NetworkSubnet("10.0.0.0/24", "cloud", "eu-central")])


def public_key() -> str:
    return "ssh-ed25519 " + base64.b64encode(b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + os.urandom(32)).decode()


def finish(*actions: BoundAction) -> None:
    for action in actions:
        action.wait_until_finished()


def check_history(history: list[BoundAction], of_kind: ResourceActionsClient) -> None:
    assert {it.id for it in history} <= {it.id for it in of_kind.get_all(status=["success"])}
    assert of_kind.get_by_id(history[0].id).command == history[0].command


def some(value: T | None) -> T:
    assert value is not None
    return value


@contextmanager
def refused(code: str) -> Iterator[None]:
    try:
        yield
    except APIException as error:
        assert error.code == code and error.correlation_id, error
    else:
        raise AssertionError(f"expected {code}")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
