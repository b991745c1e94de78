//! The nodes' virtual machines.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use talos_cloud_core::{Diff, Error, Found, Lifetime, Machine, Progress, Resource, Result};

use super::domain_xml::{Description, definition};
use super::pool;
use crate::host::{Host, written};
use crate::marks::{NodeRecord, TOOL};
use crate::settings::{Accelerator, Size};
use crate::virsh::Subject;

pub struct Domains(pub Arc<Host>);

#[derive(Clone)]
pub struct DomainSpec {
    pub record: NodeRecord,
    pub hardware: Hardware,
    /// The paths of its volumes.
    pub system_disk: String,
    pub cidata: String,
    /// The name and path of each.
    pub data_disks: Vec<(String, String)>,
}

/// What changes only in a domain that is new or shut off.
#[derive(Clone)]
pub struct Hardware {
    pub accelerator: Accelerator,
    pub size: Size,
    pub link: Link,
    /// Their names, sorted.
    pub data_disks: Vec<String>,
}

/// What its interface is plugged into.
#[derive(Clone)]
pub struct Link {
    /// `network` or `bridge`.
    pub kind: &'static str,
    pub name: String,
}

#[derive(Clone)]
pub struct Domain {
    description: Description,
    /// In `virsh domstate`'s words.
    state: String,
}

impl Domain {
    pub fn record(&self) -> Option<&NodeRecord> {
        self.description.metadata.node()
    }

    pub fn size(&self) -> Size {
        self.description.size()
    }

    pub fn is_shut_off(&self) -> bool {
        self.state == "shut off"
    }

    pub fn machine(&self) -> Machine {
        let addresses = self.record().map(NodeRecord::addresses);
        Machine::new(
            self.description.uuid.clone(),
            addresses.map(|addresses| addresses.all()).unwrap_or_default(),
            addresses.map(|addresses| addresses.ipv4.into()),
        )
    }

    /// The first way in which its hardware is not that. Devices that the user has added do not count.
    pub fn hardware_change(&self, wanted: &Hardware) -> Option<String> {
        let (found, Hardware { accelerator, size, link, data_disks }) = (&self.description, wanted);
        if found.size() != *size {
            Some(format!("its type is {}, not {size}", found.size()))
        } else if found.kind != accelerator.domain_type() {
            Some("it has another accelerator".to_owned())
        } else if !found.links().any(|found| found == (link.kind, &link.name)) {
            Some(format!("it is not on the {} {}", link.kind, link.name))
        } else {
            let names = data_disks.iter().map(String::as_str);
            self.data_disks(wanted).ne(names).then(|| "it has other data disks".to_owned())
        }
    }

    /// The name of each. That is its serial number, which stays when a snapshot changes the path.
    fn data_disks<'a>(&'a self, wanted: &'a Hardware) -> impl Iterator<Item = &'a str> {
        let is_marked = |path: &str| path.rsplit('/').next().is_some_and(|name| name.starts_with(&format!("{TOOL}_")));
        let is_wanted = |serial: &str| wanted.data_disks.iter().any(|name| name == serial);
        let disks = self.description.disks();
        let ours = disks.filter(move |(serial, path)| is_wanted(serial) || (!serial.is_empty() && is_marked(path)));
        ours.map(|(serial, _)| serial)
    }

    /// One of its volumes that it no longer writes to, as after an external snapshot.
    fn outdated_volume<'a>(&self, spec: &'a DomainSpec) -> Option<&'a String> {
        let is_detached = |path: &String| self.description.disks().all(|(_, attached)| attached != path);
        let has = |name: &str| self.data_disks(&spec.hardware).any(|other| other == name);
        let kept = spec.data_disks.iter().filter(|(name, _)| has(name));
        [&spec.system_disk].into_iter().chain(kept.map(|(_, path)| path)).find(|path| is_detached(path))
    }
}

#[async_trait]
impl Resource for Domains {
    const KIND: &'static str = "domain";
    const LIFETIME: Lifetime = Lifetime::Machine;
    type Spec = DomainSpec;
    type State = Domain;

    async fn list(&self) -> Result<Vec<Found<Domain>>> {
        let prefix = format!("{}-", self.0.owner.name.prefix());
        let mut names = self.0.virsh.read_lines(&["list", "--all", "--name"]).await?;
        names.retain(|name| name.starts_with(&prefix));
        let found = try_join_all(names.iter().map(|name| self.find(name))).await?;
        let marked: Vec<_> = found.into_iter().flatten().filter(|found| found.owner.is_some()).collect();
        let ours = marked.iter().filter(|found| found.owner.as_ref() == Some(&self.0.owner.id));
        if let Some(record) = ours.filter_map(|found| found.state.record()).next() {
            self.check_volumes_are_visible(record).await?;
        }
        Ok(marked)
    }

    async fn find(&self, name: &str) -> Result<Option<Found<Domain>>> {
        let Some(description) = describe(&self.0, name).await? else { return Ok(None) };
        let Some(state) = self.0.virsh.read(&["domstate", "--domain", name]).await? else { return Ok(None) };
        let is_original = description.metadata.node().is_some_and(|record| record.name == name);
        let owner = description.metadata.owner(&self.0.owner.name).filter(|_| is_original);
        Ok(Some(Found::new(name.to_owned(), owner, Domain { description, state: state.trim().to_owned() })))
    }

    fn diff(&self, spec: &DomainSpec, domain: &Domain) -> Diff {
        if let Some(record) = domain.record().filter(|record| **record != spec.record) {
            let addresses: Vec<_> = record.addresses().all().iter().map(ToString::to_string).collect();
            let message = format!("its addresses {} and the VIP {} cannot change", addresses.join(", "), record.vip);
            return Diff::Refuse(
                Error::refused(message).with_hint("put `subnets`, `bridge` and `vip` back as they were"),
            );
        }
        let (name, change) = (&domain.description.name, domain.hardware_change(&spec.hardware));
        if domain.description.links().all(|(kind, _)| kind != spec.hardware.link.kind) && !domain.is_shut_off() {
            let error = Error::refused("nodes cannot move between a NAT network and a bridge one at a time");
            return Diff::Refuse(error.with_hint("put `bridge` back as it was"));
        }
        if let Some((change, path)) = change.as_ref().zip(domain.outdated_volume(spec)) {
            let error =
                Error::refused(format!("{change}, and mending that would take it back to the older data in {path}"));
            return Diff::Refuse(
                error.with_hint("merge its snapshots into that file first, as `virsh blockcommit` does"),
            );
        }
        match (change, domain.state.as_str()) {
            (_, "running" | "idle") => Diff::Same,
            // It may be for its old hardware that it does not start.
            (Some(change), "shut off") => Diff::Update(format!("define it anew and start it, as {change}")),
            (None, "shut off") => Diff::Update("start it".to_owned()),
            (_, "paused") => Diff::Update("resume it".to_owned()),
            (_, other) => Diff::Refuse(
                Error::refused(format!("its state is `{other}`"))
                    .with_hint(format!("run `virsh destroy {name}`, then `up`")),
            ),
        }
    }

    async fn create(&self, name: &str, spec: &DomainSpec, _: &Progress) -> Result<Domain> {
        self.0.virsh.send_xml("define", &definition(name, None, &self.0.owner, spec)).await?;
        Ok(written(self.find(name).await?)?.state)
    }

    async fn update(&self, spec: &DomainSpec, domain: &Domain, _: &Progress) -> Result<Domain> {
        let (virsh, Description { name, uuid, .. }) = (&self.0.virsh, &domain.description);
        if domain.is_shut_off() && domain.hardware_change(&spec.hardware).is_some() {
            virsh.send_xml("define", &definition(name, Some(uuid), &self.0.owner, spec)).await?;
        }
        // The start goes last, so that it stands for the rest.
        for command in if domain.is_shut_off() { &["autostart", "start"][..] } else { &["resume"] } {
            virsh.write(&[command, "--domain", name]).await?;
        }
        Ok(written(self.find(name).await?)?.state)
    }

    async fn delete(&self, domain: &Domain, _: &Progress) -> Result<()> {
        let (virsh, name) = (&self.0.virsh, &domain.description.name);
        virsh.stop(Subject::Domain, name).await?;
        let belongings = ["--nvram", "--managed-save", "--snapshots-metadata", "--checkpoints-metadata"];
        virsh.remove(&[&["undefine", "--domain", name], &belongings[..]].concat()).await
    }
}

impl Domains {
    /// Volumes that cannot be listed would be made a second time by `up`, and left behind, keys and all, by `down`.
    async fn check_volumes_are_visible(&self, NodeRecord { pool, .. }: &NodeRecord) -> Result<()> {
        let refuse = |trouble: &str, hint: String| {
            Err(Error::refused(format!("the cluster's disks are in the storage pool {pool}, {trouble}"))
                .with_hint(hint))
        };
        if *pool != self.0.pool {
            return refuse("and the file names another", format!("set `libvirt.pool` back to {pool}"));
        }
        match pool::describe(&self.0, pool).await? {
            Some(found) if !found.is_active => refuse("which is stopped", format!("run `virsh pool-start {pool}`")),
            _ => Ok(()),
        }
    }
}

/// The domain as it is at its next start.
pub async fn describe(host: &Host, name: &str) -> Result<Option<Description>> {
    host.virsh.read_xml(&["dumpxml", "--domain", name, "--inactive"]).await
}
