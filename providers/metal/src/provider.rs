//! Nothing is created on metal: machines are checked and handed over, and the shared stages send their configs.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use talos_cloud_core::{
    Declared, Endpoints, Environment, Error, ErrorClass, Graph, Handle, Kind, Machine, NodeName, Observed, Owner,
    Problems, Provider, Request, Result, Survey,
};

use crate::admission::Admission;
use crate::machines::{ControlPlanes, Machines, Site, Standing, Workers};
use crate::probe::{Answer, Prober};
use crate::settings::{Member, Settings};

const NOT_OURS: &str = "it belongs to another cluster, or this cluster's state is lost";

pub struct MetalProvider {
    site: Arc<Site>,
}

impl MetalProvider {
    pub fn new(settings: Settings, owner: &Owner, environment: &Environment) -> Result<Self> {
        let site = Site::new(settings, Prober::new(owner, environment)?, owner);
        Ok(Self { site: Arc::new(site) })
    }

    /// Two clusters that share a VIP take it from each other, and the older one's API goes down.
    async fn check_vip(&self, observed: &Observed) -> Result<()> {
        let Site { settings, prober, .. } = &*self.site;
        let is_free = |member| matches!(self.site.observed(member), Standing::Free(_));
        let is_new = settings.members.iter().all(is_free) && observed.all::<ControlPlanes>().next().is_none();
        let Some(vip) = settings.vip().filter(|_| is_new) else { return Ok(()) };
        if prober.is_served(vip, Endpoints::USUAL_PORT).await {
            let error = Error::refused(format!("the VIP {vip} is in use: something answers there on port 6443"));
            return Err(error.with_hint("choose an address that no machine has and that DHCP does not hand out"));
        }
        Ok(())
    }

    /// A second machine must not join under the name of one that still runs.
    async fn check_successor(&self, member: &Member, request: &Request<'_>) -> Result<()> {
        let former = request.addresses.get(member.name()).filter(|former| **former != member.address());
        let Some(former) = former else { return Ok(()) };
        if !matches!(self.site.prober.probe(*former).await, Ok(Answer::Ours(_))) {
            return Ok(());
        }
        let error =
            Error::refused(format!("{member} is a new machine, and the one at {former} is still in the cluster"));
        let hint =
            format!("give the new machine another name, or first take {} out of the file and run `up`", member.name());
        Err(error.at(&member.node.place).with_hint(hint))
    }
}

#[async_trait]
impl Provider for MetalProvider {
    fn kinds(&self) -> Vec<Arc<dyn Kind>> {
        vec![Arc::new(Machines::<true>(self.site.clone())), Arc::new(Machines::<false>(self.site.clone()))]
    }

    fn survey(&self, observed: &Observed) -> Survey {
        let ours = observed.all::<ControlPlanes>().chain(observed.all::<Workers>());
        let machines: BTreeMap<_, _> = ours
            .filter_map(|(name, claimed)| {
                let patches = match self.site.member(name).map(|member| self.site.observed(member)) {
                    Some(Standing::Ours(patches)) => patches,
                    _ => Vec::new(),
                };
                Some((NodeName::new(name).ok()?, machine(claimed.address, patches)))
            })
            .collect();
        let silence = |member: &Member| match self.site.observed(member) {
            Standing::Silent(cause) => Some((member.name().clone(), cause.message().to_owned())),
            _ => None,
        };
        let endpoints = (!machines.is_empty()).then(|| self.site.settings.endpoint.endpoints());
        let mut survey = Survey::new(machines, endpoints);
        survey.silent = self.site.settings.members.iter().filter_map(silence).collect();
        survey
    }

    async fn declare(&self, request: &Request<'_>, _: &mut Graph) -> Result<Declared> {
        let settings = &self.site.settings;
        let (mut machines, mut notes, mut problems) = (BTreeMap::new(), Vec::new(), Problems::default());
        for member in &settings.members {
            let patches = match self.site.observed(member) {
                Standing::Ours(_) | Standing::Silent(_) if self.site.predecessor(member).is_some() => {
                    Err(renamed(member))
                }
                Standing::Free(Ok(inventory)) => {
                    problems.check(self.check_successor(member, request).await);
                    let is_returning = request.addresses.get(member.name()) == Some(&member.address());
                    Admission { settings, member, inventory: &inventory, is_returning }.check(request, &mut notes)
                }
                Standing::Free(Err(cause)) => Err(unreadable(member, cause, request)),
                Standing::Ours(patches) => Ok(patches),
                Standing::Silent(_) if self.site.prober.has_keys() => Ok(Vec::new()),
                Standing::Silent(cause) => Err(silent(member, cause)),
                Standing::Foreign => Err(foreign(member)),
            };
            if let Some(patches) = problems.check(patches) {
                machines.insert(member.name().clone(), Handle::known(machine(member.address(), patches)));
            }
        }
        problems.check(self.check_vip(request.observed).await);
        problems.finish()?;
        let endpoints = Handle::known(settings.endpoint.endpoints());
        let mut declared = Declared::new(machines, endpoints);
        declared.notes = notes;
        Ok(declared)
    }

    fn left_alone(&self) -> Vec<String> {
        let remark = |member| match self.site.observed(member) {
            Standing::Foreign => Some(format!("{member} is left alone: {NOT_OURS}")),
            Standing::Silent(_) if !self.site.prober.has_keys() => Some(format!("{member} does not answer")),
            _ => None,
        };
        self.site.settings.members.iter().filter_map(remark).collect()
    }

    async fn inspect(&self, node: &NodeName, declared: &Machine) -> Result<Machine> {
        let Some(member) = self.site.member(node.as_str()) else { return Ok(declared.clone()) };
        let standing = match self.site.observed(member) {
            Standing::Free(_) => return Ok(declared.clone()),
            Standing::Silent(_) => self.site.look_at(member).await?,
            known => known,
        };
        match standing {
            Standing::Ours(patches) => Ok(machine(member.address(), patches)),
            Standing::Silent(cause) => Err(cause),
            Standing::Foreign => Err(foreign(member)),
            // No plan has checked its disks, or said which one is erased.
            Standing::Free(_) => {
                let error = Error::refused(format!("{member} has come up in maintenance mode since it was looked at"));
                Err(error.with_hint("run the command again, for a plan that includes it"))
            }
        }
    }
}

pub fn machine(address: IpAddr, patches: Vec<Value>) -> Machine {
    let mut machine = Machine::new(address.to_string(), vec![address], Some(address));
    machine.patches = patches;
    machine
}

fn unreadable(member: &Member, cause: Error, request: &Request<'_>) -> Error {
    let error = cause.context(format_args!("{member} is in maintenance mode, but does not describe itself"));
    let hint = format!("try again once it has started, or boot it from an image of Talos {}", request.image.version);
    error.with_class(ErrorClass::Refused).at(&member.node.place).with_hint(hint)
}

fn silent(member: &Member, cause: Error) -> Error {
    let error = cause.context(format_args!("{member} does not answer")).with_class(ErrorClass::Refused);
    let hint = "boot it from a Talos ISO or over PXE, and check the address that its console shows";
    error.at(&member.node.place).with_hint(hint)
}

fn renamed(member: &Member) -> Error {
    let error = Error::refused(format!("{member} is in the cluster under another name, and a node cannot be renamed"));
    let hint = "take it out of the file and run `up`, which wipes it; then list it under its new name";
    error.at(&member.node.place).with_hint(hint)
}

fn foreign(member: &Member) -> Error {
    Error::refused(format!("{member} is configured already: {NOT_OURS}")).at(&member.node.place).with_hint(
        "put the state back, or point --state at it. `adopt` takes over a running cluster. To reuse another cluster's \
         machine, reset it with that cluster's talosconfig, or from its boot menu",
    )
}
