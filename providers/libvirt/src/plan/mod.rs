//! From the file and what exists to the resources that are wanted. Nothing here writes.

mod addresses;
mod hardware;
mod preflight;

use std::collections::BTreeMap;
use std::sync::Arc;

use talos_cloud_core::spec::Pool;
use talos_cloud_core::{
    ClusterSpec, Declared, Error, Graph, Handle, Machine, NodeName, Problems, Request, Resource, Result,
};

use crate::cidata::Cidata;
use crate::host::{Backing, Host};
use crate::image_file::ImageFile;
use crate::marks::{NodeRecord, Part, network_name};
use crate::provider;
use crate::resources::cidata::{CidataSpec, CidataVolumes};
use crate::resources::disk::{DataDisks, DiskSpec, Disks, SystemDisks, data_disk_name};
use crate::resources::domain::{Domain, DomainSpec, Domains};
use crate::resources::image::{Image, Images, Source};
use crate::resources::network::{NetworkSpec, Networks, Reservation};
use crate::resources::pool::Pools;
use crate::settings::{Addresses, Settings};

pub struct Planner<'a> {
    pub host: &'a Arc<Host>,
    pub spec: &'a ClusterSpec,
    pub settings: &'a Settings,
    pub request: &'a Request<'a>,
}

/// A node of the file, with what it has or is to get.
struct Member<'a> {
    pool: &'a Pool,
    name: &'a NodeName,
    addresses: Addresses,
    domain: Option<&'a Domain>,
}

/// What all nodes are built on.
struct Foundation {
    pool: Handle<()>,
    image: Option<Handle<Backing>>,
    network: Handle<()>,
}

impl Planner<'_> {
    pub async fn declare(&self, graph: &mut Graph) -> Result<Declared> {
        let mut notes = Vec::new();
        let members = self.members(&mut notes)?;
        let mut problems = Problems::default();
        let (is_pool_ours, image, host) = tokio::join!(self.check_pool(), self.image(), self.check_host(&members));
        let (is_pool_ours, image) = (problems.check(is_pool_ours), problems.check(image));
        notes.extend(problems.check(host).into_iter().flatten());
        let (is_pool_ours, image) = problems.finish_with(is_pool_ours.zip(image))?;

        let pool = match is_pool_ours {
            true => graph.declare(&Arc::new(Pools(self.host.clone())), &self.host.pool, Handle::known(())).map(drop),
            false => Handle::known(()),
        };
        let image = image.map(|(label, source)| {
            graph.declare(&Arc::new(Images(self.host.clone())), label, after(&pool, source)).map(Image::into_backing)
        });
        let foundation = Foundation { pool, image, network: self.declare_network(&members, graph) };
        for (node, _) in self.leaving() {
            graph.spare(SystemDisks::KIND, node);
            graph.spare(CidataVolumes::KIND, node);
        }
        let machines: BTreeMap<_, _> =
            members.iter().map(|member| (member.name.clone(), self.machine(member, &foundation, graph))).collect();
        notes.extend(self.inherited_data(&members));
        let endpoints = Handle::known(provider::endpoints(self.settings.lan.vip));
        let outdated = members.iter().filter_map(|it| Some((it.name.clone(), self.difference(it)?))).collect();
        let mut declared = Declared::new(machines, endpoints);
        (declared.outdated, declared.notes) = (outdated, notes);
        Ok(declared)
    }

    /// The label and source of the image, unless every node has its system disk.
    async fn image(&self) -> Result<Option<(String, Source)>> {
        if self.spec.nodes().all(|(_, node)| self.has_system_disk(&node.name)) {
            return Ok(None);
        }
        let Some(path) = &self.settings.image else {
            let image = self.request.image;
            let label = format!("nocloud-{}-amd64-{:.12}", image.version, image.schematic);
            return Ok(Some((label, Source::Url(image.url("nocloud-amd64.qcow2")))));
        };
        let opened = ImageFile::open_and_label(path.clone()).await;
        let (file, label) = opened.map_err(|error| error.at(self.spec.place_in_block(&["image"])))?;
        if file.disk_bytes > self.settings.disk_bytes {
            let message = format!("the image holds a disk of {} GiB", file.disk_bytes.div_ceil(1 << 30));
            return Err(Error::input(message)
                .at(self.spec.place_in_block(&["diskGb"]))
                .with_hint("raise `diskGb` to at least that"));
        }
        Ok(Some((label, Source::File(path.clone()))))
    }

    /// The domains whose nodes the file no longer has.
    fn leaving(&self) -> impl Iterator<Item = (&str, &Domain)> {
        let is_listed = |name: &str| self.spec.nodes().any(|(_, node)| node.name.as_str() == name);
        self.request.observed.all::<Domains>().filter(move |(name, _)| !is_listed(name))
    }

    fn declare_network(&self, members: &[Member<'_>], graph: &mut Graph) -> Handle<()> {
        let lan = &self.settings.lan;
        if lan.bridge.is_some() {
            return Handle::known(());
        }
        let staying = members.iter().map(|member| Reservation::new(member.name.as_str(), member.addresses));
        let leaving = self.leaving().filter_map(|(name, it)| Some(Reservation::new(name, it.record()?.addresses())));
        let spec = Handle::known(NetworkSpec {
            lan: lan.clone(),
            reservations: staying.chain(leaving).collect(),
            has_domains: self.request.observed.all::<Domains>().next().is_some(),
        });
        graph.declare(&Arc::new(Networks(self.host.clone())), network_name(&self.spec.name), spec).map(drop)
    }

    fn machine(&self, member: &Member<'_>, foundation: &Foundation, graph: &mut Graph) -> Handle<Machine> {
        let (system_disk, data_disks) = self.disks(member, foundation, graph);
        let cidata = self.cidata(member, foundation, graph);
        let (hardware, Addresses { ipv4, ipv6 }) = (self.hardware(member), member.addresses);
        let (name, pool) = (member.name.to_string(), self.host.pool.clone());
        let record = NodeRecord { name, pool, vip: self.settings.lan.vip, ipv4, ipv6 };
        let parts = system_disk.zip(&cidata).zip(&data_disks.zip(&foundation.network));
        let spec = parts.map(move |((system_disk, cidata), (data_disks, ()))| DomainSpec {
            record: record.clone(),
            hardware: hardware.clone(),
            system_disk,
            cidata,
            data_disks,
        });
        graph.declare(&Arc::new(Domains(self.host.clone())), member.name.as_str(), spec).map(|domain| domain.machine())
    }

    /// The path of the system disk, and the name and path of each data disk.
    fn disks(
        &self,
        member: &Member<'_>,
        Foundation { pool, image, .. }: &Foundation,
        graph: &mut Graph,
    ) -> (Handle<String>, Handle<Vec<(String, String)>>) {
        let is_node_off = member.domain.is_none_or(Domain::is_shut_off);
        let blank = |part, bytes| DiskSpec { node: member.name.clone(), part, bytes, image: None, is_node_off };

        let system = blank(Part::System(self.host.owner.id.clone()), self.settings.disk_bytes);
        let system = match image.as_ref().filter(|_| !self.has_system_disk(member.name)) {
            Some(image) => image.map(move |image| DiskSpec { image: Some(image), ..system.clone() }),
            None => after(pool, system),
        };
        let system = graph.declare::<SystemDisks>(&Arc::new(Disks(self.host.clone())), member.name.as_str(), system);
        let data = self.settings.data_disks_of(member.pool).map(|disk| {
            let (name, spec) = (disk.name.clone(), after(pool, blank(Part::Data(disk.name.clone()), disk.bytes)));
            let driver = Arc::new(Disks(self.host.clone()));
            let volume = graph.declare::<DataDisks>(&driver, data_disk_name(member.name.as_str(), &name), spec);
            volume.map(move |volume| (name.clone(), volume.target.path))
        });
        (system.map(|volume| volume.target.path), Handle::all(data))
    }

    /// The path of its volume.
    fn cidata(&self, member: &Member<'_>, foundation: &Foundation, graph: &mut Graph) -> Handle<String> {
        let (name, lan) = (member.name.clone(), self.settings.lan.clone());
        let (addresses, has_domain) = (member.addresses, member.domain.is_some());
        let vip = lan.vip.into();
        let user_data = self.request.user_data.of(&name, &Handle::known(vip), &Handle::known(vec![vip]));
        let spec = user_data.zip(&foundation.pool).try_map(move |(user_data, ())| {
            let user_data = user_data.ok_or_else(|| Error::permanent(format!("{name} was given no user data")))?;
            Ok(CidataSpec { content: Cidata::new(&name, &lan, addresses, user_data), has_domain })
        });
        let volume = graph.declare(&Arc::new(CidataVolumes(self.host.clone())), member.name.as_str(), spec);
        volume.map(|cidata| cidata.volume.target.path)
    }

    /// Nothing in the plan's changes would show that a new node starts with old data.
    fn inherited_data(&self, members: &[Member<'_>]) -> Option<String> {
        let newcomers = members.iter().filter(|member| !self.has_system_disk(member.name));
        let inherited: Vec<_> = newcomers
            .flat_map(|it| {
                self.settings.data_disks_of(it.pool).map(|disk| data_disk_name(it.name.as_str(), &disk.name))
            })
            .filter(|name| self.request.observed.get::<DataDisks>(name).is_some())
            .collect();
        (!inherited.is_empty())
            .then(|| format!("These data disks exist, and keep their data: {}.", inherited.join(", ")))
    }

    fn has_system_disk(&self, node: &NodeName) -> bool {
        self.request.observed.get::<SystemDisks>(node.as_str()).is_some()
    }
}

/// A spec that is known, but must wait for the pool.
fn after<Spec: Clone + Send + Sync + 'static>(pool: &Handle<()>, spec: Spec) -> Handle<Spec> {
    pool.map(move |()| spec.clone())
}
