"""Drives the Azure emulator with Microsoft's own SDKs: `azure_sdk.py SCENARIO`.

`cargo xtask conformance` starts and prepares a fresh emulator for each scenario. Its pages hold two items.
"""

# The SDKs declare every read-only attribute as None, so what they return is `Any`.
# ruff: noqa: ANN401

import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from azure.core.exceptions import ClientAuthenticationError
from azure.mgmt.authorization.v2022_04_01 import models as am
from azure.mgmt.compute.v2023_07_03 import models as gm
from azure.mgmt.compute.v2024_03_02.models import DiskUpdate
from azure.mgmt.compute.v2024_07_01 import models as cm
from azure.mgmt.msi.v2023_01_31.models import Identity
from azure.mgmt.network import models as nm
from azure.mgmt.resource.resources.v2022_09_01 import ResourceManagementClient
from azure.mgmt.resource.resources.v2022_09_01 import models as rm

import azure_parts as parts
from azure_clients import (
    ENDPOINT,
    OPTIONS,
    SUBSCRIPTION,
    TENANT,
    authorization,
    compute,
    credential,
    disks,
    gallery,
    identities,
    login,
    network,
    resources,
    session,
    skus,
    subscriptions,
)
from azure_parts import GROUP, GROUP_ID, HOME, SIZE, VERSION, ZONELESS, done, names, refused


def account() -> None:
    """The login, and what can be read before anything is made."""
    try:
        login("wrong").get_token(f"{ENDPOINT}/.default")
    except ClientAuthenticationError as error:
        assert "AADSTS7000215" in str(error), error
    else:
        raise AssertionError("a wrong secret got a token")
    assert [done(it).subscription_id for it in subscriptions.subscriptions.list()] == [SUBSCRIPTION]
    assert done(subscriptions.subscriptions.get(SUBSCRIPTION)).tenant_id == TENANT
    with refused(404, "SubscriptionNotFound"):
        subscriptions.subscriptions.get(str(uuid.UUID(int=7)))
    assert {HOME, ZONELESS} <= set(names(subscriptions.subscriptions.list_locations(SUBSCRIPTION)))

    assert sorted(sku(SIZE, HOME).location_info[0].zones) == ["1", "2", "3"]
    assert not sku(SIZE, ZONELESS).location_info[0].zones
    assert {it.name: it.value for it in sku("Standard_D2ps_v5", HOME).capabilities}["CpuArchitectureType"] == "Arm64"
    assert {"cores", "lowPriorityCores", sku(SIZE, HOME).family} <= {it.name.value for it in compute.usage.list(HOME)}
    assert done(resources.providers.register("Microsoft.Compute")).namespace == "Microsoft.Compute"
    assert done(resources.providers.get("Microsoft.Compute")).registration_state == "Registered"


def groups() -> None:
    with refused(404, "ResourceGroupNotFound"):
        parts.new_address("early")
    parts.new_group()
    assert resources.resource_groups.check_existence(GROUP.upper())
    assert names(resources.resource_groups.list()) == [GROUP]
    resources.resource_groups.update(GROUP, rm.ResourceGroupPatchable(tags={"team": "web"}))
    assert resources.resource_groups.get(GROUP).tags == {"team": "web"}

    address, *_ = (parts.new_address(name, tags={"a": "1", "b": "2"}) for name in "abcde")
    for operation, tags in [("Merge", {"c": "3"}), ("Delete", {"a": "1"})]:
        change = rm.TagsPatchResource(operation=operation, properties=rm.Tags(tags=tags))
        done(resources.tags.begin_update_at_scope(address.id, change))
    assert resources.tags.get_at_scope(address.id).properties.tags == {"b": "2", "c": "3"}
    parts.new_network()
    assert names(resources.resources.list_by_resource_group(GROUP)) == [*"abcde", "net"]
    assert names(resources.resources.list("resourceType eq 'Microsoft.Network/virtualNetworks'")) == ["net"]

    done(resources.resource_groups.begin_delete(GROUP))
    assert not resources.resource_groups.check_existence(GROUP) and not names(resources.resources.list())


def access() -> None:
    parts.new_group()
    identity = done(identities.create_or_update(GROUP, "controllers", Identity(location=HOME)))
    assert identities.get(GROUP, "controllers").client_id == identity.client_id != identity.principal_id
    assert names(identities.list_by_resource_group(GROUP)) == ["controllers"]

    roles, assignments = authorization.role_definitions, authorization.role_assignments
    role_id, first, second = (str(uuid.UUID(int=number)) for number in (1, 2, 3))
    rights = [am.Permission(actions=["Microsoft.Compute/disks/read"])]
    wanted = am.RoleDefinition(role_name="t", role_type="CustomRole", permissions=rights, assignable_scopes=[GROUP_ID])
    role = done(roles.create_or_update(GROUP_ID, role_id, wanted))
    assert roles.get(GROUP_ID, role_id).role_name == "t" and role_id in names(roles.list(GROUP_ID))
    grant = am.RoleAssignmentCreateParameters(
        role_definition_id=role.id, principal_id=identity.principal_id, principal_type="ServicePrincipal"
    )
    assignments.create(GROUP_ID, first, grant)
    assert assignments.get(GROUP_ID, first).principal_id == identity.principal_id
    with refused(409, "RoleAssignmentExists"):
        assignments.create(GROUP_ID, second, grant)
    assert first in names(assignments.list_for_scope(GROUP_ID))
    with refused(409, "RoleDefinitionHasAssignments"):
        roles.delete(GROUP_ID, role_id)
    assert assignments.delete(GROUP_ID, first) and assignments.delete(GROUP_ID, first) is None
    roles.delete(GROUP_ID, role_id)
    identities.delete(GROUP, "controllers")


def networks() -> None:
    parts.new_group()
    with refused(400, "LocationNotSupportAvailabilityZones"):
        parts.new_address("zonal", region=ZONELESS, zones=["1"])
    with refused(400, "IPv4BasicSkuPublicIpCountLimitReached"):
        parts.new_address("basic", sku="Basic")
    with (
        kept(network.public_ip_addresses, parts.new_address("nat", zones=["1", "2", "3"])) as address,
        kept(network.nat_gateways, nat_gateway(address)) as gateway,
        kept(network.network_security_groups, security_group()) as guard,
        kept(network.virtual_networks, parts.new_network()) as vnet,
    ):
        assert address.ip_address
        subnet = nm.Subnet(address_prefix="10.0.1.0/24", nat_gateway=nm.SubResource(id=gateway.id))
        with child(network.subnets, "net", "private", subnet), refused(400, "PublicIPAddressCannotBeDeleted"):
            done(network.public_ip_addresses.begin_delete(GROUP, "nat"))
        rules = network.security_rules
        with child(rules, "guard", "second", parts.rule("second", 101)), refused(400, "SecurityRuleConflict"):
            done(rules.begin_create_or_update(GROUP, "guard", "third", parts.rule("third", 101)))
        peer(vnet, parts.new_network("far", 1, ZONELESS))
        with kept(network.network_interfaces, parts.new_interface("nic", vnet, guard.id)) as interface:
            assert [it.private_ip_address for it in interface.ip_configurations] == ["10.0.0.4", "fd00::4"]
            with refused(400, "InUseSubnetCannotBeDeleted"):
                done(network.subnets.begin_delete(GROUP, "net", "nodes"))
            with refused(400, "InUseNetworkSecurityGroupCannotBeDeleted"):
                done(network.network_security_groups.begin_delete(GROUP, "guard"))


def load_balancers() -> None:
    parts.new_group()
    own = f"{GROUP_ID}/providers/Microsoft.Network/loadBalancers/api"
    front, pool, probe = (
        nm.SubResource(id=f"{own}/{kind}/api") for kind in ("frontendIPConfigurations", "backendAddressPools", "probes")
    )
    address = nm.PublicIPAddress(id=parts.new_address("api").id)
    ports: dict[str, Any] = {"protocol": "Tcp", "frontend_port": 6443, "backend_port": 6443}
    rule = nm.LoadBalancingRule(
        name="api", frontend_ip_configuration=front, backend_address_pool=pool, probe=probe, **ports
    )
    wanted = nm.LoadBalancer(
        location=HOME,
        sku=nm.LoadBalancerSku(name="Standard"),
        frontend_ip_configurations=[nm.FrontendIPConfiguration(name="api", public_ip_address=address)],
        backend_address_pools=[nm.BackendAddressPool(name="api")],
        probes=[nm.Probe(name="api", protocol="Tcp", port=6443, interval_in_seconds=5)],
        load_balancing_rules=[rule],
        outbound_rules=[
            nm.OutboundRule(name="out", protocol="All", frontend_ip_configurations=[front], backend_address_pool=pool)
        ],
    )
    with refused(400, "LoadBalancingRuleMustDisableSNATSinceSameFrontendIPConfigurationIsReferencedByOutboundRule"):
        done(network.load_balancers.begin_create_or_update(GROUP, "api", wanted))
    rule.disable_outbound_snat = True
    with kept(network.load_balancers, done(network.load_balancers.begin_create_or_update(GROUP, "api", wanted))):
        vnet, pools = parts.new_network(), [nm.BackendAddressPool(id=pool.id)]
        interface = parts.new_interface("nic", vnet, load_balancer_backend_address_pools=pools)
        [member] = done(network.load_balancers.get(GROUP, "api")).backend_address_pools[0].backend_ip_configurations
        assert member.id.lower() == interface.ip_configurations[0].id.lower()
        with child(network.load_balancer_backend_address_pools, "api", "spare", nm.BackendAddressPool()) as spare:
            assert not spare.backend_ip_configurations
        public = nm.PublicIPAddress(id=parts.new_address("own").id)
        with refused(400, "NicWithPublicIpCannotReferencePoolWithOutboundRule"):
            parts.new_interface("public", vnet, load_balancer_backend_address_pools=pools, public_ip_address=public)
        done(network.network_interfaces.begin_delete(GROUP, "nic"))


def images() -> None:
    parts.new_group()
    blob = parts.new_upload()
    assert done(disks.get(GROUP, "upload")).disk_state == "ActiveUpload"
    with refused(409, "OperationNotAllowed"):
        done(disks.begin_delete(GROUP, "upload"))
    done(disks.begin_revoke_access(GROUP, "upload"))
    assert [done(it).disk_state for it in disks.list_by_resource_group(GROUP)] == ["Unattached"]
    assert done(disks.begin_update(GROUP, "upload", DiskUpdate(tags={"team": "web"}))).tags == {"team": "web"}
    assert session.put(f"{blob.url}&comp=page").status_code == 403

    parts.new_definition()
    parts.new_version()
    done(disks.begin_delete(GROUP, "upload"))
    versions = gallery.gallery_image_versions
    storage = gm.GalleryImageVersionStorageProfile()
    wider = gm.GalleryImageVersionUpdate(storage_profile=storage, publishing_profile=parts.targets(HOME, ZONELESS))
    done(versions.begin_update(*VERSION, wider))
    summary = done(versions.get(*VERSION, expand="ReplicationStatus")).replication_status.summary
    assert [(it.region, it.state) for it in summary] == [("UK South", "Completed"), ("UK West", "Completed")]
    assert names(gallery.galleries.list_by_resource_group(GROUP)) == ["shelf"]
    assert names(gallery.gallery_images.list_by_gallery(*VERSION[:2])) == ["talos"]
    assert names(versions.list_by_gallery_image(*VERSION[:3])) == ["1.0.0"]
    with refused(409, "CannotDeleteResource"):
        done(gallery.galleries.begin_delete(*VERSION[:2]))
    done(versions.begin_delete(*VERSION))
    done(gallery.gallery_images.begin_delete(*VERSION[:3]))
    done(gallery.galleries.begin_delete(*VERSION[:2]))


def machines() -> None:
    parts.new_group()
    vms, image = compute.virtual_machines, parts.new_image()
    far = parts.new_interface("far", parts.new_network("far", 1, ZONELESS))
    with refused(404, "GalleryImageNotFound"):
        done(vms.begin_create_or_update(GROUP, "far", parts.machine("far", image, far)))

    racks = cm.AvailabilitySet(location=HOME, sku=cm.Sku(name="Aligned"), platform_fault_domain_count=2)
    rack_id = done(compute.availability_sets.create_or_update(GROUP, "racks", racks)).id
    wanted = parts.machine("node", image, parts.new_interface("nic", parts.new_network()))
    wanted.availability_set = cm.SubResource(id=rack_id)
    made = done(vms.begin_create_or_update(GROUP, "node", wanted))
    assert made.provisioning_state == "Succeeded" and made.os_profile.custom_data is None
    assert len(done(compute.availability_sets.get(GROUP, "racks")).virtual_machines) == 1
    assert names(vms.list(GROUP)) == ["node"] and names(compute.availability_sets.list(GROUP)) == ["racks"]
    assert (
        "Talos v1.14.0"
        in session.get(done(vms.retrieve_boot_diagnostics_data(GROUP, "node")).serial_console_log_blob_uri).text
    )
    wanted.os_profile = cm.OSProfile(computer_name="node", **parts.guest(b"other"))
    with refused(409, "PropertyChangeNotAllowed"):
        done(vms.begin_create_or_update(GROUP, "node", wanted))
    with refused(400, "NicInUse"):
        done(network.network_interfaces.begin_delete(GROUP, "nic"))

    identity = done(identities.create_or_update(GROUP, "controllers", Identity(location=HOME)))
    attached = cm.VirtualMachineIdentity(
        type=cm.ResourceIdentityType.USER_ASSIGNED,
        user_assigned_identities={identity.id: cm.UserAssignedIdentitiesValue()},
    )
    updated = done(vms.begin_update(GROUP, "node", cm.VirtualMachineUpdate(identity=attached)))
    assert [it.client_id for it in updated.identity.user_assigned_identities.values()] == [identity.client_id]
    actions: list[tuple[Any, str]] = [
        (vms.begin_restart, "running"),
        (vms.begin_power_off, "stopped"),
        (vms.begin_deallocate, "deallocated"),
        (vms.begin_start, "running"),
    ]
    for action, power in actions:
        done(action(GROUP, "node"))
        assert f"PowerState/{power}" in [it.code for it in done(vms.instance_view(GROUP, "node")).statuses]

    assert len(names(disks.list_by_resource_group(GROUP))) == 1
    done(vms.begin_delete(GROUP, "node"))
    assert not names(disks.list_by_resource_group(GROUP))
    compute.availability_sets.delete(GROUP, "racks")


def scale_sets() -> None:
    parts.new_group()
    sets, members = compute.virtual_machine_scale_sets, compute.virtual_machine_scale_set_vms
    done(sets.begin_create_or_update(GROUP, "pool", parts.scale_set(parts.new_image(), parts.new_network())))
    grown = done(sets.begin_update(GROUP, "pool", cm.VirtualMachineScaleSetUpdate(sku=cm.Sku(capacity=4))))
    assert (grown.sku.name, grown.sku.capacity) == ("Standard_D2ads_v5", 4) and names(sets.list(GROUP)) == ["pool"]
    instances = [done(it) for it in members.list(GROUP, "pool")]
    assert [it.os_profile.computer_name for it in instances] == [f"pool-00000{number}" for number in range(4)]
    assert done(members.get(GROUP, "pool", "1")).name == "pool_1"
    nics = network.network_interfaces
    interfaces = nics.list_virtual_machine_scale_set_network_interfaces(GROUP, "pool")
    assert {done(it).virtual_machine.id.lower() for it in interfaces} == {it.id.lower() for it in instances}
    assert "PowerState/running" in [it.code for it in done(members.get_instance_view(GROUP, "pool", "1")).statuses]
    assert names(nics.list_virtual_machine_scale_set_vm_network_interfaces(GROUP, "pool", "1")) == ["nic"]
    assert not names(network.public_ip_addresses.list_virtual_machine_scale_set_public_ip_addresses(GROUP, "pool"))

    done(sets.begin_delete_instances(GROUP, "pool", cm.VirtualMachineScaleSetVMInstanceRequiredIDs(instance_ids=["1"])))
    done(members.begin_delete(GROUP, "pool", "2"))
    assert names(members.list(GROUP, "pool")) == ["pool_0", "pool_3"]
    assert done(sets.get(GROUP, "pool")).sku.capacity == 2
    done(sets.begin_delete(GROUP, "pool"))


def shortages() -> None:
    """The size is sold out in the first zone, which no list says, and two cores are allowed."""
    parts.new_group()
    vms, image, vnet = compute.virtual_machines, parts.new_image(), parts.new_network()

    def launch(name: str, zone: str) -> None:
        wanted = parts.machine(name, image, parts.new_interface(name, vnet), zones=[zone])
        done(vms.begin_create_or_update(GROUP, name, wanted))

    with refused(200, "ZonalAllocationFailed"):
        launch("first", "1")
    assert done(vms.get(GROUP, "first")).provisioning_state == "Failed"
    done(vms.begin_delete(GROUP, "first"))
    launch("second", "2")
    with refused(409, "OperationNotAllowed"):
        launch("third", "2")


def outages() -> None:
    """The first write's reply is lost after its effect, and the second is throttled. The SDK's own retries cope."""
    patient: dict[str, Any] = OPTIONS | {"retry_total": 3, "retry_backoff_factor": 0.01}
    client = ResourceManagementClient(credential, SUBSCRIPTION, **patient)
    client.resource_groups.create_or_update(GROUP, rm.ResourceGroup(location=HOME))
    assert names(resources.resource_groups.list()) == [GROUP]


def sku(size: str, region: str) -> Any:
    [found] = [it for it in skus.list(filter=f"location eq '{region}'") if done(it).name == size]
    return found


def nat_gateway(address: Any) -> Any:
    addresses = [nm.SubResource(id=address.id)]
    wanted = nm.NatGateway(location=HOME, sku=nm.NatGatewaySku(name="Standard"), public_ip_addresses=addresses)
    return done(network.nat_gateways.begin_create_or_update(GROUP, "nat", wanted))


def security_group() -> Any:
    wanted = nm.NetworkSecurityGroup(location=HOME, security_rules=[parts.rule("first", 100)])
    return done(network.network_security_groups.begin_create_or_update(GROUP, "guard", wanted))


def peer(near: Any, far: Any) -> None:
    def towards(remote: Any) -> nm.VirtualNetworkPeering:
        target = nm.SubResource(id=remote.id)
        return nm.VirtualNetworkPeering(remote_virtual_network=target, allow_virtual_network_access=True)

    peerings = network.virtual_network_peerings
    with child(peerings, near.name, "link", towards(far)) as first:
        with child(peerings, far.name, "link", towards(near)) as second:
            assert (first.peering_state, second.peering_state) == ("Initiated", "Connected")
        assert peerings.get(GROUP, near.name, "link").peering_state == "Disconnected"


@contextmanager
def kept(client: Any, resource: Any) -> Iterator[Any]:
    """Lists and tags a network resource, and deletes it afterwards."""
    assert resource.provisioning_state == "Succeeded" and resource.name in names(client.list(GROUP))
    client.update_tags(GROUP, resource.name, nm.TagsObject(tags={"team": "web"}))
    assert client.get(GROUP, resource.name).tags == {"team": "web"}
    yield resource
    done(client.begin_delete(GROUP, resource.name))
    with refused(404, "ResourceNotFound"):
        client.get(GROUP, resource.name)


@contextmanager
def child(client: Any, parent: str, name: str, wanted: Any) -> Iterator[Any]:
    """Creates and lists a part of a network resource, and deletes it afterwards."""
    made = done(client.begin_create_or_update(GROUP, parent, name, wanted))
    assert name in names(client.list(GROUP, parent))
    yield made
    done(client.begin_delete(GROUP, parent, name))
    with refused(404, "NotFound"):
        client.get(GROUP, parent, name)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
