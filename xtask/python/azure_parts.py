"""What the Azure scenarios build with."""

# The SDKs declare every read-only attribute as None, so what they return is `Any`.
# ruff: noqa: ANN401

import base64
import lzma
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from azure.core.exceptions import HttpResponseError
from azure.core.polling import LROPoller
from azure.mgmt.compute.v2023_07_03 import models as gm
from azure.mgmt.compute.v2024_03_02 import models as dm
from azure.mgmt.compute.v2024_07_01 import models as cm
from azure.mgmt.network import models as nm
from azure.mgmt.resource.resources.v2022_09_01 import models as rm
from azure.storage.blob import BlobClient
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from azure_clients import SUBSCRIPTION, disks, gallery, network, resources, session, transport

GROUP, HOME, ZONELESS = "Trial", "uksouth", "ukwest"
GROUP_ID = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/{GROUP}"
SIZE = "Standard_D2as_v5"
VERSION = (GROUP, "shelf", "talos", "1.0.0")
PAGE = 1 << 20


def done(outcome: Any) -> Any:
    """The result of a call, long-running or not."""
    return outcome.result() if isinstance(outcome, LROPoller) else outcome


def names(pages: Any) -> list[str]:
    return sorted(it.name for it in pages)


@contextmanager
def refused(status: int, code: str) -> Iterator[None]:
    """The status is 200 for a failure that an operation reports."""
    try:
        yield
    except HttpResponseError as error:
        assert (error.status_code, error.error and error.error.code) == (status, code), (error.status_code, error)
    else:
        raise AssertionError(f"expected {code}")


def new_group() -> None:
    resources.resource_groups.create_or_update(GROUP, rm.ResourceGroup(location=HOME))


def new_network(name: str = "net", number: int = 0, region: str = HOME) -> Any:
    """With one dual-stack subnet."""
    subnet = nm.Subnet(
        name="nodes", address_prefixes=[f"10.{number}.0.0/24", f"fd00:{number}::/64"], default_outbound_access=False
    )
    space = nm.AddressSpace(address_prefixes=[f"10.{number}.0.0/16", f"fd00:{number}::/56"])
    wanted = nm.VirtualNetwork(location=region, address_space=space, subnets=[subnet])
    return done(network.virtual_networks.begin_create_or_update(GROUP, name, wanted))


def new_address(name: str, version: str = "IPv4", sku: str = "Standard", region: str = HOME, **more: Any) -> Any:
    wanted = nm.PublicIPAddress(
        location=region,
        sku=nm.PublicIPAddressSku(name=sku),
        public_ip_allocation_method="Static",
        public_ip_address_version=version,
        **more,
    )
    return done(network.public_ip_addresses.begin_create_or_update(GROUP, name, wanted))


def new_interface(name: str, vnet: Any, guard: str | None = None, **first: Any) -> Any:
    subnet = nm.Subnet(id=vnet.subnets[0].id)
    wanted = nm.NetworkInterface(
        location=vnet.location,
        network_security_group=nm.NetworkSecurityGroup(id=guard) if guard else None,
        ip_configurations=[
            nm.NetworkInterfaceIPConfiguration(name="ipv4", subnet=subnet, primary=True, **first),
            nm.NetworkInterfaceIPConfiguration(name="ipv6", subnet=subnet, private_ip_address_version="IPv6"),
        ],
    )
    return done(network.network_interfaces.begin_create_or_update(GROUP, name, wanted))


def rule(name: str, priority: int) -> nm.SecurityRule:
    return nm.SecurityRule(
        name=name,
        priority=priority,
        direction="Inbound",
        access="Allow",
        protocol="Tcp",
        source_address_prefixes=["192.0.2.0/24", "203.0.113.7/32"],
        source_port_range="*",
        destination_address_prefix="*",
        destination_port_range="6443",
    )


def new_upload() -> BlobClient:
    """Writes the factory's VHD to the disk `upload`, less its zeros, and leaves the disk open."""
    factory = os.environ["TALOS_CLOUD_FACTORY_URL"]
    schematic = session.post(f"{factory}/schematics", b"customization: {}").json()["id"]
    vhd = lzma.decompress(session.get(f"{factory}/image/{schematic}/v1.14.0/azure-amd64.vhd.xz").content)
    disk = dm.Disk(
        location=HOME,
        sku=dm.DiskSku(name="Standard_LRS"),
        os_type="Linux",
        hyper_v_generation="V2",
        creation_data=dm.CreationData(create_option="Upload", upload_size_bytes=len(vhd)),
        supported_capabilities=dm.SupportedCapabilities(architecture="x64", disk_controller_types="SCSI, NVMe"),
    )
    assert done(disks.begin_create_or_update(GROUP, "upload", disk)).disk_state == "ReadyToUpload"
    access = dm.GrantAccessData(access="Write", duration_in_seconds=3600)
    url = done(disks.begin_grant_access(GROUP, "upload", access)).access_sas
    blob = BlobClient.from_blob_url(url, transport=transport, retry_total=0)
    for offset in range(0, len(vhd), PAGE):
        if (page := vhd[offset : offset + PAGE]).strip(b"\0"):
            blob.upload_page(page, offset, len(page))
    return blob


def new_definition() -> None:
    done(gallery.galleries.begin_create_or_update(*VERSION[:2], gm.Gallery(location=HOME)))
    definition = gm.GalleryImage(
        location=HOME,
        os_type="Linux",
        os_state="Generalized",
        hyper_v_generation="V2",
        architecture="x64",
        identifier=gm.GalleryImageIdentifier(publisher="trial", offer="talos", sku="talos"),
        features=[gm.GalleryImageFeature(name="DiskControllerTypes", value="SCSI, NVMe")],
    )
    done(gallery.gallery_images.begin_create_or_update(*VERSION[:3], definition))


def targets(*regions: str) -> gm.GalleryImageVersionPublishingProfile:
    return gm.GalleryImageVersionPublishingProfile(target_regions=[gm.TargetRegion(name=it) for it in regions])


def new_version() -> Any:
    source = gm.GalleryDiskImageSource(id=f"{GROUP_ID}/providers/Microsoft.Compute/disks/upload")
    storage = gm.GalleryImageVersionStorageProfile(os_disk_image=gm.GalleryOSDiskImage(source=source))
    version = gm.GalleryImageVersion(location=HOME, storage_profile=storage, publishing_profile=targets(HOME))
    return done(gallery.gallery_image_versions.begin_create_or_update(*VERSION, version))


def new_image() -> cm.ImageReference:
    """In the home region alone."""
    new_upload()
    done(disks.begin_revoke_access(GROUP, "upload"))
    new_definition()
    image = cm.ImageReference(id=new_version().id)
    done(disks.begin_delete(GROUP, "upload"))
    return image


def guest(config: bytes = b"version: v1alpha1") -> dict[str, Any]:
    """The fields that a machine's OS profile shares with a scale set's."""
    key = Ed25519PrivateKey.from_private_bytes(bytes(32)).public_key()
    text = key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    ssh = cm.SshConfiguration(public_keys=[cm.SshPublicKey(path="/home/talos/.ssh/authorized_keys", key_data=text)])
    linux = cm.LinuxConfiguration(disable_password_authentication=True, provision_vm_agent=False, ssh=ssh)
    return {
        "admin_username": "talos",
        "allow_extension_operations": False,
        "linux_configuration": linux,
        "custom_data": base64.b64encode(config).decode(),
    }


def machine(name: str, image: cm.ImageReference, interface: Any, **more: Any) -> cm.VirtualMachine:
    disk = cm.OSDisk(
        create_option="FromImage",
        disk_size_gb=50,
        delete_option="Delete",
        managed_disk=cm.ManagedDiskParameters(storage_account_type="Premium_LRS"),
    )
    usual: dict[str, Any] = {
        "hardware_profile": cm.HardwareProfile(vm_size=SIZE),
        "storage_profile": cm.StorageProfile(image_reference=image, os_disk=disk),
        "os_profile": cm.OSProfile(computer_name=name, **guest()),
        "network_profile": cm.NetworkProfile(network_interfaces=[cm.NetworkInterfaceReference(id=interface.id)]),
        "diagnostics_profile": cm.DiagnosticsProfile(boot_diagnostics=cm.BootDiagnostics(enabled=True)),
    }
    return cm.VirtualMachine(location=interface.location, **(usual | more))


def scale_set(image: cm.ImageReference, vnet: Any) -> cm.VirtualMachineScaleSet:
    """Two Spot machines with ephemeral disks."""
    subnet = cm.ApiEntityReference(id=vnet.subnets[0].id)
    addresses = [cm.VirtualMachineScaleSetIPConfiguration(name="ipv4", subnet=subnet, primary=True)]
    interface = cm.VirtualMachineScaleSetNetworkConfiguration(name="nic", primary=True, ip_configurations=addresses)
    local = cm.DiffDiskSettings(option="Local", placement="ResourceDisk")
    disk = cm.VirtualMachineScaleSetOSDisk(
        create_option="FromImage", caching="ReadOnly", disk_size_gb=50, diff_disk_settings=local
    )
    profile = cm.VirtualMachineScaleSetVMProfile(
        os_profile=cm.VirtualMachineScaleSetOSProfile(computer_name_prefix="pool-", **guest()),
        storage_profile=cm.VirtualMachineScaleSetStorageProfile(image_reference=image, os_disk=disk),
        network_profile=cm.VirtualMachineScaleSetNetworkProfile(network_interface_configurations=[interface]),
        priority="Spot",
        eviction_policy="Delete",
        billing_profile=cm.BillingProfile(max_price=-1),
    )
    return cm.VirtualMachineScaleSet(
        location=HOME,
        sku=cm.Sku(name="Standard_D2ads_v5", capacity=2),
        zones=["1", "2"],
        orchestration_mode="Uniform",
        upgrade_policy=cm.UpgradePolicy(mode="Manual"),
        overprovision=False,
        virtual_machine_profile=profile,
    )
