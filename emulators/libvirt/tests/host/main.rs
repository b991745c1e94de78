//! What real virsh cannot judge. `cargo xtask conformance` compares the two on each command's answer.

#![cfg(test)]

mod addresses;
mod boot;
mod program;

use std::io::{Cursor, Write};
use std::process::Stdio;

use fatfs::{FileSystem, FormatVolumeOptions, FsOptions};
use talos_cloud_emulator_libvirt::Libvirt;
use talos_cloud_emulator_world::{Machine, World};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

const POOL: &str = "<pool type='dir'><name>p</name><target><path>/var/lib/libvirt/images</path></target></pool>";
const NETWORK: &str = "<network><name>n</name><forward mode='nat'/>
    <ip address='10.9.0.1' prefix='24'><dhcp><host mac='52:54:00:00:00:05' name='reserved' ip='10.9.0.5'/></dhcp></ip>
    <ip family='ipv6' address='fd00:9::1' prefix='64'/></network>";
const DOMAIN: &str = "<domain type='kvm'><name>node</name><memory unit='GiB'>2</memory>
    <os firmware='efi'><type machine='q35'>hvm</type><firmware><feature enabled='no' name='secure-boot'/></firmware></os>
    <features><acpi/></features><cpu mode='host-passthrough'/><devices>
    <disk type='volume'><driver type='qcow2'/><source pool='p' volume='system'/><target dev='vda'/></disk>
    <disk type='volume'><source pool='p' volume='cidata'/><target dev='vdb'/><serial>seed</serial></disk>
    <interface type='network'><source network='n'/><mac address='52:54:00:00:00:05'/></interface>
    <serial type='file'><source path='/var/lib/libvirt/images/log'/></serial></devices></domain>";

struct Lab {
    world: World,
    libvirt: Libvirt,
    dir: TempDir,
}

impl Lab {
    async fn start() -> Self {
        let (world, dir) = (World::start().await.unwrap(), tempfile::tempdir().unwrap());
        Self { libvirt: Libvirt::start(&world, dir.path()).await.unwrap(), world, dir }
    }

    /// Standard output, or else standard error.
    async fn virsh(&self, arguments: &[&str], input: &[u8]) -> Result<String, String> {
        let mut command = Command::new(self.libvirt.virsh());
        command.env_clear().current_dir(&self.dir).arg("--quiet").args(arguments).kill_on_drop(true);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).await.unwrap();
        let output = child.wait_with_output().await.unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        if output.status.success() { Ok(stdout) } else { Err(stderr) }
    }

    async fn attempt(&self, line: &str) -> Result<String, String> {
        self.virsh(&Vec::from_iter(line.split(' ')), b"").await
    }

    async fn run(&self, line: &str) -> String {
        self.attempt(line).await.unwrap()
    }

    async fn feed(&self, line: &str, input: impl AsRef<[u8]>) {
        self.virsh(&Vec::from_iter(line.split(' ').chain(["--file", "/dev/stdin"])), input.as_ref()).await.unwrap();
    }

    async fn factory_image(&self, file: &str) -> Vec<u8> {
        let (http, factory) = (reqwest::Client::builder().no_proxy().build().unwrap(), self.world.factory_url());
        let posted = http.post(format!("{factory}/schematics")).body("{}").send().await.unwrap();
        let id = posted.json::<serde_json::Value>().await.unwrap()["id"].as_str().unwrap().to_owned();
        let image = http.get(format!("{factory}/image/{id}/{file}")).send().await.unwrap();
        image.error_for_status().unwrap().bytes().await.unwrap().into()
    }

    fn machine(&self) -> Machine {
        self.world.machine(self.libvirt.machine_of("node").unwrap()).unwrap()
    }

    async fn console(&self) -> String {
        self.run("pool-refresh p").await;
        self.run("vol-download log /dev/stdout --pool p").await
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.world.shut_down();
    }
}

/// A node that works. Each test spoils one thing.
#[derive(Clone, Copy)]
struct Recipe {
    uri: &'static str,
    image: &'static str,
    spoil_image: fn(&mut Vec<u8>),
    overlay: &'static str,
    label: &'static [u8; 11],
    user_data: &'static str,
    network_config: Option<&'static str>,
    /// A text in the XML of the network or domain, and what takes its place.
    edit: (&'static str, &'static str),
}

const SOUND: Recipe = Recipe {
    uri: "qemu:///system",
    image: "v1.14.0/nocloud-amd64.qcow2",
    spoil_image: |_| (),
    overlay: "20G --backing-vol-format qcow2",
    label: b"CIDATA     ",
    user_data: "version: v1alpha1\n",
    network_config: None,
    edit: ("<acpi/>", "<acpi/>"),
};

impl Recipe {
    async fn start(self) -> Lab {
        let lab = Lab::start().await;
        self.start_in(&lab).await;
        lab
    }

    async fn start_in(self, lab: &Lab) {
        let (old, new) = self.edit;
        assert!(NETWORK.contains(old) || DOMAIN.contains(old), "nothing has {old}");
        let mut image = lab.factory_image(self.image).await;
        (self.spoil_image)(&mut image);

        lab.feed("pool-create", POOL).await;
        for (name, content) in [("base", image), ("cidata", self.cidata())] {
            lab.run(&format!("vol-create-as p {name} 0")).await;
            lab.feed(&format!("vol-upload {name} --pool p"), content).await;
        }
        lab.run(&format!("vol-create-as p system {} --format qcow2 --backing-vol base", self.overlay)).await;
        lab.feed("net-define", NETWORK.replace(old, new)).await;
        lab.run(&format!("--connect {} net-start n", self.uri)).await;
        lab.feed("define", DOMAIN.replace(old, new)).await;
        lab.run("start node").await;
    }

    fn cidata(self) -> Vec<u8> {
        let mut volume = Cursor::new(vec![0; 256 << 10]);
        fatfs::format_volume(&mut volume, FormatVolumeOptions::new().volume_label(*self.label)).unwrap();
        let system = FileSystem::new(&mut volume, FsOptions::new()).unwrap();
        let files = [("user-data", self.user_data), ("meta-data", "local-hostname: from-meta-data")];
        for (name, text) in files.into_iter().chain(self.network_config.map(|text| ("network-config", text))) {
            system.root_dir().create_file(name).unwrap().write_all(text.as_bytes()).unwrap();
        }
        system.unmount().unwrap();
        volume.into_inner()
    }
}
