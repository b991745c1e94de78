//! The Talos releases and official extensions that the factory offers.

use super::ImageError;

/// Each minor version of Talos 1, with its newest patch.
const RELEASES: [(u32, u32); 3] = [(12, 11), (13, 9), (14, 1)];

/// Those of Talos 1.14, offered for every release.
const EXTENSIONS: &str = "
    amazon-ena amd-ucode amdgpu binfmt-misc bird2 bnx2-bnx2x btrfs cachefilesd chelsio-drivers chelsio-firmware
    cloudflared crun ctr drbd dvb-cx23885 dvb-m88ds3103 ecr-credential-provider fuse3 gasket-driver glibc
    gpio-pinctrl gvisor gvisor-debug hailort harbor-credential-provider hello-world-service hyperv-guest-agent i915
    intel-ice-firmware intel-npu intel-ucode iscsi-tools joydev kata-containers kata-containers-snp lldpd mdadm mei
    mellanox-mstflint metal-agent multipath-tools nebula netbird newt nfs-utils nfsd nfsrahead
    nonfree-kmod-nvidia-lts nonfree-kmod-nvidia-production nut-client nvidia-container-toolkit-lts
    nvidia-container-toolkit-production nvidia-fabricmanager-lts nvidia-fabricmanager-production
    nvidia-gdrdrv-device nvidia-open-gpu-kernel-modules-lts nvidia-open-gpu-kernel-modules-production nvme-cli
    panfrost px-fuse qemu-guest-agent qlogic-firmware realtek-firmware revpi-firmware rockchip-rknn
    soci-snapshotter spin stargz-snapshotter tailscale tenstorrent thunderbolt trident-iscsi-tools uhid uinput
    usb-audio-drivers usb-modem-drivers util-linux-tools v4l-uvc-drivers vc4 vmtoolsd-guest-agent wasmedge
    xdma-driver xe xen-guest-agent youki zerotier zfs
";

pub(super) fn releases() -> impl Iterator<Item = String> {
    RELEASES.into_iter().flat_map(|(minor, newest)| (0..=newest).map(move |patch| format!("v1.{minor}.{patch}")))
}

/// The tag of a version that is written with or without `v`.
pub(super) fn release(version: &str) -> Result<String, ImageError> {
    let number = version.strip_prefix('v').unwrap_or(version);
    let tag = releases().find(|tag| tag.strip_prefix('v') == Some(number));
    tag.ok_or_else(|| ImageError::not_found(format!("version {number} is not available")))
}

pub(super) fn extensions() -> impl Iterator<Item = String> {
    EXTENSIONS.split_whitespace().map(|name| format!("siderolabs/{name}"))
}

pub(super) fn has_extension(name: &str) -> bool {
    extensions().any(|known| known == name)
}
