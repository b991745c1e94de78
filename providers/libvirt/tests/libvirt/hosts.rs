//! A script stands in for virsh, and prints what libvirt 9.0 prints on a host that lacks something.

use std::os::unix::fs::symlink;

use talos_cloud_sdk::{Environment, Error, ErrorClass, Stage};

use crate::{Project, assert_says};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/libvirt/virsh.sh");
const HAS_FIRMWARE: &str =
    "<domainCapabilities><os><enum name='firmware'><value>efi</value></enum></os></domainCapabilities>";
const NO_CONNECTION: &str = "error: failed to connect to the hypervisor\nerror: ";

fn qcow2(backing_offset: u64, disk_bytes: u64) -> Vec<u8> {
    [&b"QFI\xfb\0\0\0\x03"[..], &backing_offset.to_be_bytes(), &[0; 8], &disk_bytes.to_be_bytes()].concat()
}

/// Plans on an empty host, with these files beside the cluster file and the script.
async fn plan(files: &[(&str, &[u8])]) -> Result<Vec<String>, Error> {
    let project = Project::new();
    let folder = project.0.path();
    symlink(SCRIPT, folder.join("virsh")).unwrap();
    let usual = [("talos.img", &qcow2(0, 4 << 30)[..]), ("domcapabilities.out", HAS_FIRMWARE.as_bytes())];
    usual.iter().chain(files).for_each(|(name, content)| std::fs::write(folder.join(name), content).unwrap());
    let environment = Environment::new([("PATH".to_owned(), folder.display().to_string())]);
    let cluster = project.cluster("libvirt: {image: talos.img}", environment)?;
    Ok(cluster.plan(Stage::Infrastructure).await?.warnings)
}

#[tokio::test]
async fn without_virsh_the_error_says_how_to_install_it() {
    let project = Project::new();
    let folder = project.0.path().display().to_string();
    for (variable, words) in [("PATH", "apt install libvirt-clients"), ("TALOS_CLOUD_VIRSH", "cannot run")] {
        let cluster = project.cluster("", Environment::new([(variable.to_owned(), folder.clone())])).unwrap();
        assert_says(&cluster.plan(Stage::Infrastructure).await.unwrap_err(), &[words, "virsh"]);
    }
}

#[tokio::test]
async fn each_way_of_not_connecting_has_its_remedy() {
    for (cause, remedy) in [
        ("Failed to connect socket to '/var/run/libvirt/libvirt-sock': No such file or directory", "systemctl enable"),
        ("Failed to connect socket to '/var/run/libvirt/libvirt-sock': Permission denied", "usermod -aG libvirt"),
        ("authentication unavailable: no polkit agent available", "usermod -aG libvirt"),
        ("Cannot recv data: me@server: Permission denied (publickey).: Connection reset by peer", "`ssh` must log in"),
        ("Cannot recv data: Host key verification failed.: Connection reset by peer", "`ssh` must log in"),
    ] {
        let error = plan(&[("all.err", format!("{NO_CONNECTION}{cause}\n").as_bytes())]).await.unwrap_err();
        assert_says(&error, &["cannot connect to libvirt at qemu:///system", cause, remedy]);
        assert_eq!(error.class(), ErrorClass::Permanent, "{cause}");
    }
}

#[tokio::test]
async fn a_host_without_kvm_qemu_or_firmware_is_found_out_by_the_plan() {
    let refusal = |cause| format!("error: failed to get emulator capabilities\nerror: invalid argument: {cause}\n");
    let no_kvm = refusal("the accel 'kvm' is not supported by '/usr/bin/qemu-system-x86_64' on this host");
    let no_qemu = refusal("unable to find any emulator to serve 'x86_64' architecture");
    for (file, content, remedy) in [
        ("domcapabilities.err", no_kvm.as_str(), "accelerator: tcg"),
        ("domcapabilities.err", &no_qemu, "apt install qemu-system-x86"),
        ("domcapabilities.out", &HAS_FIRMWARE.replace("<value>efi</value>", ""), "apt install ovmf"),
        ("domcapabilities.out", "<html>", "cannot read what `virsh domcapabilities"),
    ] {
        assert_says(&plan(&[(file, content.as_bytes())]).await.unwrap_err(), &[remedy]);
    }
}

#[tokio::test]
async fn the_plan_says_when_the_nodes_outgrow_the_host() {
    let warnings =
        plan(&[("nodeinfo.out", b"CPU(s):              2\nMemory size:         8388608 KiB\n")]).await.unwrap();
    assert!(
        matches!(&warnings[..], [only] if only.contains("18432 MiB of memory, and the host has 8192")),
        "{warnings:?}"
    );
}

#[tokio::test]
async fn a_file_that_cannot_boot_is_refused() {
    let iso = [&[0; 510][..], b"\x55\xaa", &[0; 0x8001 - 512], b"CD001"].concat();
    for (content, words) in [
        (&b"\xfd7zXZ\0"[..], "`xz -d`"),
        (b"\x28\xb5\x2f\xfd", "`zstd -d`"),
        (&iso, "an ISO"),
        (b"<html>Not Found</html>", "neither qcow2 nor"),
        (b"", "neither qcow2 nor"),
        (b"QFI\xfb", "neither qcow2 nor"),
        (&qcow2(512, 4 << 30), "an overlay of another file"),
        (&qcow2(0, 30 << 30), "raise `diskGb`"),
    ] {
        assert_says(&plan(&[("talos.img", content)]).await.unwrap_err(), &[words, "talos-cloud.yaml:4:"]);
    }
}
