use std::process::ExitCode;

use talos_cloud_sdk::Registry;

fn main() -> ExitCode {
    let registry = Registry::default().tolerating(&["azure", "hetzner", "libvirt", "metal", "oci"]);
    #[cfg(feature = "azure")]
    let registry = registry.with(talos_cloud_azure::Azure);
    #[cfg(feature = "hetzner")]
    let registry = registry.with(talos_cloud_hetzner::Hetzner);
    #[cfg(feature = "libvirt")]
    let registry = registry.with(talos_cloud_libvirt::Libvirt);
    #[cfg(feature = "metal")]
    let registry = registry.with(talos_cloud_metal::Metal);
    #[cfg(feature = "oci")]
    let registry = registry.with(talos_cloud_oci::Oci);
    talos_cloud::run(&registry)
}
