"""What others do to a cluster in the OCI emulator, through Oracle's own SDK: `oci_outsider.py meddle`."""

import sys

import oci  # type: ignore[import-untyped]

from oci_clients import TENANCY, blocks, compute, connect, core, done, every, lb, net, nlb


def meddle() -> None:
    """Damages the cluster, and adds what its controllers would."""
    [instance] = every(compute.list_instances, TENANCY)
    [attachment] = every(compute.list_vnic_attachments, TENANCY)
    net.update_vnic(attachment.vnic_id, core.UpdateVnicDetails(nsg_ids=[]))
    compute.instance_action(instance.id, "STOP")

    [balancer] = every(nlb.list_network_load_balancers, TENANCY, lifecycle_state="ACTIVE")
    no_groups = lb.UpdateNetworkSecurityGroupsDetails(network_security_group_ids=[])
    done(nlb.update_network_security_groups(balancer.id, no_groups))
    for name in balancer.listeners:
        done(nlb.delete_listener(balancer.id, name))
    done(nlb.delete_backend_set(balancer.id, "talos"))
    moved = lb.CreateListenerDetails(name="kubernetes", default_backend_set_name="kubernetes", port=443, protocol="TCP")
    done(nlb.create_listener(balancer.id, moved))

    [schema] = every(compute.list_compute_image_capability_schemas, image_id=instance.image_id)
    schema.schema_data["Compute.Firmware"].values.append("BIOS")
    both = core.UpdateComputeImageCapabilitySchemaDetails(schema_data=schema.schema_data)
    compute.update_compute_image_capability_schema(schema.id, both)

    tags = {key: value for key, value in instance.freeform_tags.items() if key.startswith("talos-cloud-cluster")}
    made = {"compartment_id": TENANCY, "display_name": "web", "freeform_tags": tags | {"talos-cloud-role": "workload"}}
    volume = core.CreateVolumeDetails(availability_domain=instance.availability_domain, size_in_gbs=50, **made)
    blocks.create_volume(volume)
    connect(oci.load_balancer.LoadBalancerClient, "iaas").create_load_balancer(
        oci.load_balancer.models.CreateLoadBalancerDetails(
            shape_name="100Mbps", subnet_ids=[balancer.subnet_id], **made
        )
    )


if __name__ == "__main__":
    globals()[sys.argv[1]]()
