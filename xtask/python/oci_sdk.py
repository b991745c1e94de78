"""Drives the OCI emulator with Oracle's own SDK: `oci_sdk.py SCENARIO`.

`cargo xtask conformance` starts and prepares a fresh emulator for each scenario. Its pages hold two items.
"""

# The SDK has no type hints, so its clients, models and responses are `Any`.
# ruff: noqa: ANN401

import base64
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

import oci  # type: ignore[import-untyped]
from cryptography.hazmat.primitives.asymmetric import rsa

from oci_clients import (
    COMPARTMENT,
    CONFIG,
    FACTORY,
    TENANCY,
    blocks,
    compute,
    connect,
    core,
    done,
    every,
    existing,
    iam,
    lb,
    net,
    nlb,
    objects,
    refused,
    store,
    wait,
    work,
)

DOMAIN = "Sbox:EU-FRANKFURT-1-AD-1"
SHAPE = "VM.Standard.E5.Flex"


def signing() -> None:
    """An awkward query, a session token, and two wrong keys."""
    name = "cp 1/é+~*"
    vcn = net.create_vcn(core.CreateVcnDetails(compartment_id=COMPARTMENT, cidr_block="10.0.0.0/16", display_name=name))
    assert [it.id for it in net.list_vcns(COMPARTMENT, display_name=name).data] == [vcn.data.id]

    session = oci.config.from_file(os.environ["CONFIG_FILE"], "SESSION")
    key = oci.signer.load_private_key_from_file(session["key_file"])
    token = Path(session["security_token_file"]).read_text()
    signer = oci.auth.signers.SecurityTokenSigner(token, key)
    connect(oci.core.VirtualNetworkClient, "iaas", signer=signer).delete_vcn(vcn.data.id)

    another_key = oci.auth.signers.SecurityTokenSigner(token, rsa.generate_private_key(65537, 2048))
    mistakes: list[dict[str, Any]] = [{"signer": another_key}, {"config": CONFIG | {"fingerprint": "00:" * 15 + "00"}}]
    for mistake in mistakes:
        with refused(401, "NotAuthenticated"):
            connect(oci.core.VirtualNetworkClient, "iaas", **mistake).list_vcns(COMPARTMENT)


def identity() -> None:
    local = connect(oci.identity.IdentityClient, "identity")
    assert local.get_compartment(COMPARTMENT).data.compartment_id == TENANCY
    assert min(it.name for it in local.list_availability_domains(TENANCY).data) == DOMAIN
    assert len(local.list_fault_domains(COMPARTMENT, DOMAIN).data) == 3
    [home] = [it.region_name for it in local.list_region_subscriptions(TENANCY).data if it.is_home_region]
    client = connect(oci.identity.IdentityClient, "identity", home)

    common = {"compartment_id": TENANCY, "name": "Nodes", "description": "Ours"}
    with refused(403, "NotAllowed"):
        local.create_tag_namespace(iam.CreateTagNamespaceDetails(**common))
    namespace = client.create_tag_namespace(iam.CreateTagNamespaceDetails(**common)).data.id
    client.create_tag(namespace, iam.CreateTagDetails(name="Role", description="A node's role"))
    assert not client.get_tag_namespace(namespace).data.is_retired
    assert [it.name for it in every(client.list_tags, namespace)] == ["Role"]
    assert {it.name for it in every(client.list_tag_namespaces, TENANCY)} == {"Nodes", "Oracle-Tags"}

    rule = "ALL {tag.Nodes.Role.value = 'controlplane'}"
    group = iam.CreateDynamicGroupDetails(matching_rule=rule, **common)
    policy = iam.CreatePolicyDetails(
        statements=["Allow dynamic-group Nodes to read all-resources in tenancy"], **common
    )
    with (
        existing(client, "dynamic_group", group, iam.UpdateDynamicGroupDetails, "ACTIVE"),
        existing(client, "policy", policy, iam.UpdatePolicyDetails, "ACTIVE"),
        refused(409, "NotAuthorizedOrResourceAlreadyExists"),
    ):
        client.create_dynamic_group(group)


def networks() -> None:
    details = core.CreateVcnDetails(compartment_id=COMPARTMENT, cidr_blocks=["10.0.0.0/16"], is_ipv6_enabled=True)
    with existing(net, "vcn", details, core.UpdateVcnDetails) as vcn:
        inside = {"compartment_id": COMPARTMENT, "vcn_id": vcn.id}
        internet = core.CreateInternetGatewayDetails(is_enabled=True, **inside)
        everything = [core.EgressSecurityRule(protocol="all", destination="::/0")]
        too_big = core.IngressSecurityRule(protocol="1", source="0.0.0.0/0", icmp_options=core.IcmpOptions(type=3))
        rules = core.CreateSecurityListDetails(
            egress_security_rules=everything, ingress_security_rules=[too_big], **inside
        )
        with (
            existing(net, "internet_gateway", internet, core.UpdateInternetGatewayDetails) as gateway,
            existing(net, "nat_gateway", core.CreateNatGatewayDetails(**inside), core.UpdateNatGatewayDetails) as nat,
            existing(net, "security_list", rules, core.UpdateSecurityListDetails) as security_list,
        ):
            targets = {"0.0.0.0/0": nat.id, "::/0": gateway.id}
            routes = [core.RouteRule(destination=to, network_entity_id=by) for to, by in targets.items()]
            table_details = core.CreateRouteTableDetails(route_rules=routes, **inside)
            with existing(net, "route_table", table_details, core.UpdateRouteTableDetails) as table:
                subnet_details = core.CreateSubnetDetails(
                    cidr_block="10.0.1.0/24",
                    ipv6_cidr_block=vcn.ipv6_cidr_blocks[0].replace("/56", "/64"),
                    prohibit_internet_ingress=True,
                    route_table_id=table.id,
                    security_list_ids=[security_list.id],
                    **inside,
                )
                with existing(net, "subnet", subnet_details, core.UpdateSubnetDetails) as subnet:
                    assert subnet.prohibit_public_ip_on_vnic and subnet.virtual_router_ip == "10.0.1.1"
                    with refused(409, "Conflict"):
                        net.delete_nat_gateway(nat.id)
        group_details = core.CreateNetworkSecurityGroupDetails(**inside)
        with existing(net, "network_security_group", group_details, core.UpdateNetworkSecurityGroupDetails) as group:
            security_rules(group.id)


def security_rules(group: str) -> None:
    def add(count: int) -> Any:
        ports = core.TcpOptions(destination_port_range=core.PortRange(min=2379, max=2380))
        rule = core.AddSecurityRuleDetails(
            direction="INGRESS", protocol="6", source=group, source_type="NETWORK_SECURITY_GROUP", tcp_options=ports
        )
        details = core.AddNetworkSecurityGroupSecurityRulesDetails(security_rules=[rule] * count)
        return net.add_network_security_group_security_rules(group, details).data.security_rules

    with refused(400, "InvalidParameter"):
        add(26)
    ids = [rule.id for rule in add(5)]
    removal = core.RemoveNetworkSecurityGroupSecurityRulesDetails(security_rule_ids=ids[:2])
    net.remove_network_security_group_security_rules(group, removal)
    assert [rule.id for rule in every(net.list_network_security_group_security_rules, group)] == ids[2:]


def instances() -> None:
    shapes = every(compute.list_shapes, COMPARTMENT, availability_domain=DOMAIN)
    assert next(it for it in shapes if it.shape == SHAPE).memory_options.max_per_ocpu_in_gbs == 64
    subnet = new_subnet()
    group = new_group(subnet)
    details = launch_details(subnet, linux(), nsg_ids=[group])
    launched = compute.launch_instance(details, opc_retry_token="first")
    instance = launched.data.id
    assert compute.launch_instance(details, opc_retry_token="first").data.id == instance
    assert wait(compute, compute.get_instance(instance), "RUNNING").shape_config.memory_in_gbs == 8
    assert work.get_work_request(launched.headers["opc-work-request-id"]).data.status == "SUCCEEDED"

    [attachment] = every(compute.list_vnic_attachments, COMPARTMENT, instance_id=instance)
    vnic = net.get_vnic(compute.get_vnic_attachment(attachment.id).data.vnic_id).data
    assert vnic.public_ip and [it.ip_address for it in every(net.list_private_ips, subnet_id=subnet.id)] == [
        "10.0.1.11"
    ]
    assert [it.resource_id for it in every(net.list_network_security_group_vnics, group)] == [instance]
    assert net.update_vnic(vnic.id, core.UpdateVnicDetails(nsg_ids=[])).data.nsg_ids == []
    compute.update_instance(instance, core.UpdateInstanceDetails(freeform_tags={"team": "web"}))
    assert compute.instance_action(instance, "SOFTRESET").data.lifecycle_state == "STOPPING"

    volume_details = core.CreateVolumeDetails(compartment_id=COMPARTMENT, availability_domain=DOMAIN, size_in_gbs=50)
    with existing(blocks, "volume", volume_details, core.UpdateVolumeDetails) as volume:
        compute.attach_volume(core.AttachParavirtualizedVolumeDetails(instance_id=instance, volume_id=volume.id))
        [attached] = every(compute.list_volume_attachments, COMPARTMENT, volume_id=volume.id)
        wait(compute, compute.get_volume_attachment(attached.id), "ATTACHED")
        with refused(409, "Conflict"):
            blocks.delete_volume(volume.id)
        compute.detach_volume(attached.id)

    compute.terminate_instance(instance, preserve_boot_volume=True)
    assert [it.lifecycle_state for it in every(compute.list_instances, COMPARTMENT)] == ["TERMINATED"]
    [disk] = every(blocks.list_boot_volumes, compartment_id=COMPARTMENT)
    assert blocks.get_boot_volume(disk.id).data.size_in_gbs == 50
    blocks.delete_boot_volume(disk.id)
    with refused(409, "InvalidatedRetryToken"):
        compute.launch_instance(details, opc_retry_token="first")


def shortages() -> None:
    """The shape is sold out in the first domain, and two of its OCPUs are allowed."""
    size = core.CapacityReportInstanceShapeConfig(ocpus=2)
    question = core.CreateCapacityReportShapeAvailabilityDetails(instance_shape=SHAPE, instance_shape_config=size)
    report = compute.create_compute_capacity_report(
        core.CreateComputeCapacityReportDetails(
            compartment_id=TENANCY, availability_domain=DOMAIN, shape_availabilities=[question]
        )
    )
    assert report.data.shape_availabilities[0].availability_status == "OUT_OF_HOST_CAPACITY"
    details = launch_details(new_subnet(), linux(), private_ip=None)
    with refused(500, "InternalError"):
        compute.launch_instance(details)
    details.availability_domain = DOMAIN.replace("AD-1", "AD-2")
    compute.launch_instance(details)
    with refused(400, "LimitExceeded"):
        compute.launch_instance(details)


def outages() -> None:
    """The first reply is lost after its effect, and the second request is throttled. The SDK's own retries cope."""
    client = connect(oci.core.VirtualNetworkClient, "iaas", retry_strategy=oci.retry.DEFAULT_RETRY_STRATEGY)
    vcn = client.create_vcn(core.CreateVcnDetails(compartment_id=COMPARTMENT, cidr_block="10.0.0.0/16")).data
    assert [it.id for it in every(net.list_vcns, COMPARTMENT)] == [vcn.id]


def storage() -> None:
    place = new_bucket()
    assert [it.freeform_tags for it in every(objects.list_buckets, place[0], COMPARTMENT, fields=["tags"])] == [{}]
    assert objects.get_bucket(*place).data.versioning == "Disabled"
    part, names = 10 << 20, ["a", "b c", "talos/é:1"]
    manager = oci.object_storage.UploadManager(objects)
    manager.upload_stream(*place, names[2], io.BytesIO(bytes(part + 1)), part_size=part)
    assert objects.head_object(*place, names[2]).headers["content-length"] == str(part + 1)
    for name in names[:2]:
        objects.put_object(*place, name, b"small")
    assert [it.name for it in every(objects.list_objects, *place, fields="size").objects] == names

    upload = objects.create_multipart_upload(*place, store.CreateMultipartUploadDetails(object="left")).data.upload_id
    objects.upload_part(*place, "left", upload, 1, b"part")
    with refused(400, "UnmatchedContentMD5"):
        objects.upload_part(*place, "left", upload, 2, b"part", content_md5=base64.b64encode(bytes(16)).decode())
    assert [it.size for it in every(objects.list_multipart_upload_parts, *place, "left", upload)] == [4]
    for name in names:
        objects.delete_object(*place, name)
    with refused(409, "BucketNotEmpty"):
        objects.delete_bucket(*place)
    for left in every(objects.list_multipart_uploads, *place):
        objects.abort_multipart_upload(*place, left.object, left.upload_id)
    objects.delete_bucket(*place)


def images() -> None:
    """Both documented routes, with the files made by tarfile and by qemu-img."""
    place, subnet = new_bucket(), new_subnet()
    schematic = json.load(urllib.request.urlopen(f"{FACTORY}/schematics", b"customization: {}"))["id"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        urllib.request.urlretrieve(f"{FACTORY}/image/{schematic}/v1.14.0/oracle-amd64.qcow2", folder / "disk.qcow2")
        (folder / "image_metadata.json").write_text(json.dumps({"externalLaunchOptions": {"firmware": "UEFI_64"}}))
        with tarfile.open(folder / "talos.oci", "w:gz") as archive:
            for file in ("disk.qcow2", "image_metadata.json"):
                archive.add(folder / file, file)
        for command in ("check disk.qcow2", "convert -O vmdk -o subformat=streamOptimized disk.qcow2 talos.vmdk"):
            subprocess.run(["qemu-img", *command.split()], cwd=folder, check=True, capture_output=True)
        for file in ("talos.oci", "talos.vmdk"):
            objects.put_object(*place, file, (folder / file).read_bytes())

    failed = import_image(place, "talos.vmdk", "QCOW2")
    [request] = every(work.list_work_requests, COMPARTMENT, resource_id=failed)
    assert request.status == "FAILED" and every(work.list_work_request_errors, request.id)
    assert "Talos v1.14.0" in console(subnet, import_image(place, "talos.vmdk", "VMDK"))

    image = import_image(place, "talos.oci", None)
    assert "Shell>" in console(subnet, image)
    schema = compute.create_compute_image_capability_schema(
        core.CreateComputeImageCapabilitySchemaDetails(
            compartment_id=COMPARTMENT,
            image_id=image,
            compute_global_image_capability_schema_version_name=global_schema_version(),
            schema_data=firmware("BIOS"),
        )
    ).data.id
    change = core.UpdateComputeImageCapabilitySchemaDetails(schema_data=firmware("UEFI_64"))
    compute.update_compute_image_capability_schema(schema, change)
    assert compute.get_compute_image_capability_schema(schema).data.schema_data == firmware("UEFI_64")
    assert "Talos v1.14.0" in console(subnet, image)
    compute.delete_compute_image_capability_schema(schema)
    assert every(compute.list_compute_image_capability_schemas, image_id=image) == []

    compute.add_image_shape_compatibility_entry(image, "VM.Standard.A1.Flex")
    assert "VM.Standard.A1.Flex" in [it.shape for it in every(compute.list_image_shape_compatibility_entries, image)]
    compute.update_image(image, core.UpdateImageDetails(display_name="renamed"))
    compute.delete_image(image)
    assert compute.get_image(image).data.lifecycle_state == "DELETED"
    assert len(every(compute.list_images, COMPARTMENT, operating_system="Talos", lifecycle_state="AVAILABLE")) == 1


def load_balancers() -> None:
    """The first new listener fails."""
    subnet = new_subnet()
    instance = compute.launch_instance(launch_details(subnet, linux())).data.id
    api = lb.BackendSetDetails(is_preserve_source=False, health_checker=lb.HealthChecker(protocol="TCP"))
    listener = {"default_backend_set_name": "api", "protocol": "TCP"}
    details = lb.CreateNetworkLoadBalancerDetails(
        compartment_id=COMPARTMENT,
        display_name="api",
        subnet_id=subnet.id,
        is_private=False,
        backend_sets={"api": api},
        listeners={"api": lb.ListenerDetails(name="api", port=6443, **listener)},
    )
    steps = oci.network_load_balancer.NetworkLoadBalancerClientCompositeOperations(nlb)
    created = steps.create_network_load_balancer_and_wait_for_state(details, ["SUCCEEDED"])
    balancer = created.data.resources[0].identifier
    assert [it.is_public for it in nlb.get_network_load_balancer(balancer).data.ip_addresses] == [True, False]

    done(nlb.create_backend(balancer, lb.CreateBackendDetails(target_id=instance, port=6443), "api"))
    assert nlb.get_backend_set_health(balancer, "api").data.total_backend_count == 1
    done(nlb.delete_backend(balancer, "api", f"{instance}:6443"))
    check = lb.HealthCheckerDetails(protocol="TCP", port=50000)
    done(
        nlb.create_backend_set(
            balancer, lb.CreateBackendSetDetails(name="t", policy="FIVE_TUPLE", health_checker=check)
        )
    )
    backends = [lb.BackendDetails(ip_address="10.0.1.11", port=50000)]
    done(nlb.update_backend_set(balancer, lb.UpdateBackendSetDetails(backends=backends, health_checker=check), "t"))
    assert nlb.get_backend_set(balancer, "t").data.is_preserve_source
    done(nlb.delete_backend_set(balancer, "t"))

    second = lb.CreateListenerDetails(name="second", port=7443, **listener)
    failed = nlb.create_listener(balancer, second).headers["opc-work-request-id"]
    assert nlb.get_work_request(failed).data.status == "FAILED"
    assert every(nlb.list_work_request_errors, failed, COMPARTMENT)
    done(nlb.create_listener(balancer, second))
    done(nlb.delete_listener(balancer, "second"))
    groups = lb.UpdateNetworkSecurityGroupsDetails(network_security_group_ids=[new_group(subnet)])
    done(nlb.update_network_security_groups(balancer, groups))
    done(nlb.update_network_load_balancer(balancer, lb.UpdateNetworkLoadBalancerDetails(display_name="renamed")))
    done(nlb.delete_network_load_balancer(balancer))
    [gone] = every(nlb.list_network_load_balancers, COMPARTMENT)
    assert (gone.display_name, gone.lifecycle_state) == ("renamed", "DELETED")


def classic_load_balancers() -> None:
    subnet, models = new_subnet(), oci.load_balancer.models
    classic = connect(oci.load_balancer.LoadBalancerClient, "iaas")
    common = {"compartment_id": COMPARTMENT, "shape_name": "100Mbps", "subnet_ids": [subnet.id]}
    for name, is_protected in [("web", False), ("shop", True)]:
        details = models.CreateLoadBalancerDetails(
            display_name=name, is_delete_protection_enabled=is_protected, **common
        )
        assert classic.create_load_balancer(details).headers["opc-work-request-id"]
    ids = {it.display_name: it.id for it in every(classic.list_load_balancers, COMPARTMENT)}
    assert wait(classic, classic.get_load_balancer(ids["web"]), "ACTIVE").subnet_ids == [subnet.id]
    classic.delete_load_balancer(ids["web"])
    with refused(409, "Conflict"):
        classic.delete_load_balancer(ids["shop"])
    assert len(every(net.list_private_ips, subnet_id=subnet.id)) == 1


def new_subnet() -> Any:
    vcn = net.create_vcn(core.CreateVcnDetails(compartment_id=COMPARTMENT, cidr_blocks=["10.0.0.0/16"])).data.id
    return net.create_subnet(
        core.CreateSubnetDetails(compartment_id=COMPARTMENT, vcn_id=vcn, cidr_block="10.0.1.0/24")
    ).data


def new_group(subnet: Any) -> str:
    details = core.CreateNetworkSecurityGroupDetails(compartment_id=COMPARTMENT, vcn_id=subnet.vcn_id)
    return str(net.create_network_security_group(details).data.id)


def new_bucket() -> tuple[str, str]:
    namespace = objects.get_namespace().data
    objects.create_bucket(namespace, store.CreateBucketDetails(name="images", compartment_id=COMPARTMENT))
    return namespace, "images"


def linux() -> str:
    return str(compute.list_images(COMPARTMENT, operating_system="Oracle Linux", shape=SHAPE).data[0].id)


def launch_details(subnet: Any, image: str, private_ip: str | None = "10.0.1.11", **vnic: Any) -> Any:
    return core.LaunchInstanceDetails(
        compartment_id=COMPARTMENT,
        availability_domain=DOMAIN,
        fault_domain="FAULT-DOMAIN-2",
        shape=SHAPE,
        shape_config=core.LaunchInstanceShapeConfigDetails(ocpus=2, memory_in_gbs=8),
        source_details=core.InstanceSourceViaImageDetails(image_id=image, boot_volume_size_in_gbs=50),
        create_vnic_details=core.CreateVnicDetails(subnet_id=subnet.id, private_ip=private_ip, **vnic),
        metadata={"user_data": base64.b64encode(b"version: v1alpha1").decode()},
        agent_config=core.LaunchInstanceAgentConfigDetails(are_all_plugins_disabled=True),
        availability_config=core.LaunchInstanceAvailabilityConfigDetails(recovery_action="RESTORE_INSTANCE"),
        launch_options=core.LaunchOptions(boot_volume_type="PARAVIRTUALIZED", network_type="PARAVIRTUALIZED"),
        instance_options=core.InstanceOptions(are_legacy_imds_endpoints_disabled=True),
    )


def import_image(place: tuple[str, str], name: str, kind: str | None) -> Any:
    source = core.ImageSourceViaObjectStorageTupleDetails(
        namespace_name=place[0], bucket_name=place[1], object_name=name, operating_system="Talos"
    )
    if kind:
        source.source_image_type = kind
    return compute.create_image(
        core.CreateImageDetails(compartment_id=COMPARTMENT, image_source_details=source)
    ).data.id


def global_schema_version() -> Any:
    return compute.list_compute_global_image_capability_schemas().data[0].current_version_name


def firmware(name: str) -> dict[str, Any]:
    only = core.EnumStringImageCapabilitySchemaDescriptor(source="IMAGE", values=[name], default_value=name)
    return {"Compute.Firmware": only}


def console(subnet: Any, image: str) -> str:
    """Of a new instance."""
    instance = compute.launch_instance(launch_details(subnet, image, private_ip=None)).data.id
    history = compute.capture_console_history(core.CaptureConsoleHistoryDetails(instance_id=instance)).data.id
    wait(compute, compute.get_console_history(history), "SUCCEEDED")
    content = compute.get_console_history_content(history, length=1 << 20).data
    compute.delete_console_history(history)
    return str(content)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
