//! What can be learnt of the host before the first write.

use futures::future::try_join_all;
use ipnet::IpNet;
use serde::Deserialize;
use talos_cloud_core::{Error, Problems, Resource, Result};

use super::{Member, Planner};
use crate::marks::{TOOL, network_name};
use crate::resources::domain::{self, Domain, Domains};
use crate::resources::network::{self, Networks};
use crate::resources::pool::{self, Pools};
use crate::virsh::NO_FIRMWARE;

impl Planner<'_> {
    /// Whether the storage pool is the tool's own. Any other must be ready for use.
    pub(super) async fn check_pool(&self) -> Result<bool> {
        let name = &self.host.pool;
        if self.request.observed.get::<Pools>(name).is_some() {
            return Ok(true);
        }
        let (trouble, hint) = match pool::describe(self.host, name).await? {
            None if name == TOOL => return Ok(true),
            // Another run has defined it since we looked, or the last call of one that was killed.
            Some(pool) if name == TOOL && pool.is_at(pool::FOLDER) => return Ok(true),
            None => ("does not exist".to_owned(), "`virsh pool-list --all` shows those that do".to_owned()),
            Some(pool) if !["dir", "fs", "netfs"].contains(&pool.kind.as_str()) => (
                format!("is of type {}", pool.kind),
                "disks are qcow2 files: choose a dir, fs or netfs pool".to_owned(),
            ),
            Some(pool) if !pool.is_active => ("is stopped".to_owned(), format!("run `virsh pool-start {name}`")),
            Some(_) => return Ok(false),
        };
        Err(Error::input(format!("the storage pool {name} {trouble}"))
            .at(self.spec.place_in_block(&["pool"]))
            .with_hint(hint))
    }

    /// Returns what a person should know. A cluster that runs as the file says needs no check.
    pub(super) async fn check_host(&self, members: &[Member<'_>]) -> Result<Vec<String>> {
        let mut problems = Problems::default();
        problems.check(self.check_network().await);
        let mut notes = Vec::new();
        if members
            .iter()
            .any(|member| member.domain.is_none_or(Domain::is_shut_off) || self.difference(member).is_some())
        {
            problems.check(self.check_hypervisor().await);
            problems.check(self.check_other_domains(members).await);
            notes.extend(problems.check(self.memory_note(members).await).flatten());
        }
        problems.finish_with(Some(notes))
    }

    async fn check_network(&self) -> Result<()> {
        let (lan, ours) = (&self.settings.lan, self.network());
        if lan.bridge.is_some() || ours.is_some_and(|network| network.has_subnets_of(lan)) {
            return Ok(());
        }
        let mut names = self.host.virsh.read_lines(&["net-list", "--all", "--name"]).await?;
        names.retain(|name| ours.is_none_or(|ours| ours.name != *name));
        for other in try_join_all(names.iter().map(|name| network::describe(self.host, name))).await?.iter().flatten() {
            if other.name == network_name(&self.spec.name) {
                self.check_is_ours(Networks(self.host.clone()), &other.name).await?;
                continue;
            }
            let overlaps = |theirs: IpNet| lan.subnets().find(|ours| ours.contains(&theirs) || theirs.contains(ours));
            if let Some(subnet) = other.subnets().find_map(overlaps) {
                let error = Error::input(format!("the subnet {subnet} overlaps the libvirt network {}", other.name));
                return Err(error
                    .at(self.spec.place_in_block(&["subnets"]))
                    .with_hint("choose other ranges in `libvirt.subnets`"));
            }
        }
        Ok(())
    }

    async fn check_hypervisor(&self) -> Result<()> {
        #[derive(Deserialize)]
        struct Capabilities {
            os: Os,
        }
        #[derive(Deserialize)]
        struct Os {
            #[serde(rename = "enum", default)]
            choices: Vec<Choice>,
        }
        #[derive(Deserialize)]
        struct Choice {
            #[serde(default)]
            value: Vec<String>,
        }

        let kind = self.settings.accelerator.domain_type();
        let ask = ["domcapabilities", "--virttype", kind, "--arch", "x86_64", "--machine", "q35"];
        let capabilities: Option<Capabilities> = self.host.virsh.read_xml(&ask).await?;
        let mut choices = capabilities.iter().flat_map(|it| &it.os.choices).flat_map(|choice| &choice.value);
        if choices.any(|value| value == "efi") {
            return Ok(());
        }
        Err(Error::permanent("libvirt's host has no UEFI firmware for guests").with_hint(NO_FIRMWARE))
    }

    /// A stranger may have a new node's name, and on a bridge another cluster may have its address.
    async fn check_other_domains(&self, members: &[Member<'_>]) -> Result<()> {
        let (host, lan) = (self.host, &self.settings.lan);
        let mut names = host.virsh.read_lines(&["list", "--all", "--name"]).await?;
        names.retain(|name| self.request.observed.get::<Domains>(name).is_none());
        let is_needed = |name: &String| members.iter().any(|member| member.name.as_str() == name);
        let (needed, names): (Vec<_>, Vec<_>) = names.into_iter().partition(is_needed);
        for name in needed {
            self.check_is_ours(Domains(host.clone()), &name).await?;
        }
        let Some(bridge) = &lan.bridge else { return Ok(()) };
        let wanted: Vec<_> = members.iter().map(|member| member.addresses.ipv4).chain([lan.vip]).collect();
        for other in try_join_all(names.iter().map(|name| domain::describe(host, name))).await?.iter().flatten() {
            let record = other.metadata.node().filter(|_| other.links().any(|link| link == ("bridge", &bridge.name)));
            if let Some(address) = record.iter().flat_map(|it| [it.ipv4, it.vip]).find(|it| wanted.contains(it)) {
                let error = Error::input(format!("{address} belongs to the cluster of the domain {}", other.name));
                return Err(error
                    .at(self.spec.place_in_block(lan.range_key()))
                    .with_hint("give each cluster its own range and VIP"));
            }
        }
        Ok(())
    }

    /// The last call of a killed run may have defined it since we looked. The step that would make it then finds it.
    async fn check_is_ours<Kind: Resource>(&self, driver: Kind, name: &str) -> Result<()> {
        if driver.find(name).await?.is_none_or(|found| found.owner.as_ref() == Some(&self.host.owner.id)) {
            return Ok(());
        }
        Err(Error::refused(format!("libvirt has a {} named {name} that this cluster did not make", Kind::KIND))
            .with_hint("rename or delete that one, or give the cluster another name"))
    }

    async fn memory_note(&self, members: &[Member<'_>]) -> Result<Option<String>> {
        let lines = self.host.virsh.read_lines(&["nodeinfo"]).await?;
        let kib = |line: &String| line.strip_prefix("Memory size:")?.strip_suffix("KiB")?.trim().parse::<u64>().ok();
        let size = |member: &Member<'_>| self.settings.size(member.pool, member.domain.map(Domain::size));
        let outdated = members.iter().filter(|member| self.difference(member).is_some());
        let extra = outdated.map(|member| size(member).memory_mib).max().unwrap_or_default();
        let wanted = members.iter().map(|member| size(member).memory_mib).sum::<u64>() + extra;
        Ok(lines.iter().find_map(kib).map(|kib| kib / 1024).filter(|had| *had < wanted).map(|had| {
            format!("The nodes may take {wanted} MiB of memory, and the host has {had}. Lower a `count` or a `type`.")
        }))
    }
}
