//! The labels that make what was found the cluster's. Nothing is renamed: a label says what each thing stands for.

use std::collections::BTreeSet;

use serde_json::json;
use talos_cloud_core::spec::Host;
use talos_cloud_core::{ClusterSpec, Error, Mark, Owner, Resource, Result};

use super::{Estate, is_named};
use crate::api::{Api, Firewall, FloatingIp, LoadBalancer, Named, Network, PlacementGroup, PrimaryIp, Server, SshKey};
use crate::labels::{self, Labels};
use crate::project::describe;
use crate::resources::firewall::Firewalls;
use crate::resources::floating_ip::FloatingIps;
use crate::resources::load_balancer::LoadBalancers;
use crate::resources::network::Networks;
use crate::resources::placement_group::{PlacementGroups, group_name};
use crate::resources::primary_ip::PrimaryIps;
use crate::resources::server::Servers;
use crate::resources::ssh_key::SshKeys;
use crate::settings::{Settings, Switch};

const LABELLED: &str = "gets the cluster's labels, so `down` deletes it";

struct Marks<'a> {
    owner: &'a Owner,
    all: Vec<Mark>,
}

impl Marks<'_> {
    /// `name` is the one that we would have given it.
    fn add<R: Resource<State: Named>>(
        &mut self,
        entity: &R::State,
        name: &str,
        more: Labels,
        detail: &str,
    ) -> Result<()> {
        match labels::owner(entity.labels()) {
            Some(id) if id == self.owner.id => return Ok(()),
            Some(id) => {
                return Err(Error::refused(format!("{} belongs to the talos-cloud cluster {id}", describe(entity))));
            }
            None => {}
        }
        let labels = labels::of_cluster(self.owner).into_iter().chain(labels::of([(labels::NAME, name)])).chain(more);
        let (kind, id, name) = (R::KIND.to_owned(), entity.id().to_string(), entity.name().to_owned());
        self.all.push(Mark { kind, id, name, detail: detail.to_owned(), labels: labels.collect() });
        Ok(())
    }

    /// For something that the cluster has one of.
    fn add_shared<R: Resource<State: Named>>(&mut self, entity: Option<&R::State>) -> Result<()> {
        entity.map_or(Ok(()), |entity| self.add::<R>(entity, &self.owner.name.prefix(), Labels::new(), LABELLED))
    }
}

impl Estate<'_> {
    pub(super) fn marks(&self, spec: &ClusterSpec, settings: &Settings, owner: &Owner) -> Result<Vec<Mark>> {
        let mut marks = Marks { owner, all: Vec::new() };
        let own_firewall = self.firewall().filter(|_| settings.firewall.is_none() && settings.has_firewall());
        marks.add_shared::<Networks>(Some(self.network).filter(|_| settings.network.is_none()))?;
        marks.add_shared::<Firewalls<false>>(own_firewall)?;
        marks.add_shared::<LoadBalancers>(self.balancer().filter(|_| settings.load_balancer.is_some()))?;
        marks.add_shared::<FloatingIps>(self.floating_ip().filter(|_| matches!(settings.floating_ip, Switch::On)))?;
        marks.add_shared::<SshKeys<false>>(self.ssh_key())?;
        self.mark_groups(spec, &mut marks)?;

        let firewall = self.all.firewalls.iter().find(|it| is_named(settings.firewall.as_ref(), *it)).or(own_firewall);
        let floating = self.all.floating_ips.iter().find(|it| is_named(settings.floating_ip.chosen(), *it));
        for ((pool, node), (_, server)) in spec.nodes().zip(&self.nodes) {
            let labels = labels::of_node(owner, pool, &settings.endpoint_label(floating), firewall.map(|it| it.id));
            marks.add::<Servers>(server, node.name.as_str(), labels, LABELLED)?;
            for address in self.all.primary_ips.iter().filter(|address| address.assignee_id == Some(server.id)) {
                if !address.auto_delete
                    || address.ip.parse().is_ok_and(|ip| Host::Address(ip) == self.cluster.endpoint.0)
                {
                    let detail = format!("{LABELLED}; it stays with {} when that is rebuilt", node.name);
                    marks.add::<PrimaryIps>(address, node.name.as_str(), Labels::new(), &detail)?;
                }
            }
        }
        Ok(marks.all)
    }

    /// The API does not say which key a server was made with, so only a label can. A name may be anybody's.
    fn ssh_key(&self) -> Option<&SshKey> {
        let is_labelled = |key: &&SshKey| key.labels.get("cluster").is_some_and(|it| it == self.all.name.as_str());
        self.all.keys.iter().find(is_labelled)
    }

    /// A group that holds just what one of ours would takes its place. Any other stays until it is empty.
    fn mark_groups(&self, spec: &ClusterSpec, marks: &mut Marks<'_>) -> Result<()> {
        let is_ours =
            |group: &&PlacementGroup| !group.servers.is_empty() && group.servers.iter().all(|id| self.has(*id));
        let mut taken = BTreeSet::new();
        for group in self.all.groups.iter().filter(is_ours) {
            let members = spec.nodes().zip(&self.nodes).filter(|(_, (_, server))| group.servers.contains(&server.id));
            let names: BTreeSet<_> = members.map(|((pool, node), _)| group_name(&spec.name, pool, node)).collect();
            let ours = names.first().filter(|name| names.len() == 1 && taken.insert((*name).clone()));
            let name = ours.cloned().unwrap_or_else(|| format!("adopted-{}", group.id));
            marks.add::<PlacementGroups>(group, &name, Labels::new(), LABELLED)?;
        }
        Ok(())
    }
}

pub async fn write(api: &Api, mark: &Mark) -> Result<()> {
    match mark.kind.as_str() {
        Servers::KIND => label::<Server>(api, mark).await,
        Networks::KIND => label::<Network>(api, mark).await,
        Firewalls::<false>::KIND => label::<Firewall>(api, mark).await,
        LoadBalancers::KIND => label::<LoadBalancer>(api, mark).await,
        FloatingIps::KIND => label::<FloatingIp>(api, mark).await,
        PrimaryIps::KIND => label::<PrimaryIp>(api, mark).await,
        PlacementGroups::KIND => label::<PlacementGroup>(api, mark).await,
        SshKeys::<false>::KIND => label::<SshKey>(api, mark).await,
        other => Err(Error::permanent(format!("Hetzner has no {other} to mark"))),
    }
}

/// Labels are written all at once, so the user's are read just before.
async fn label<T: Named>(api: &Api, mark: &Mark) -> Result<()> {
    let gone = || Error::permanent("it is gone").with_hint("run `adopt` again");
    let entity: T = api.get(mark.id.parse().map_err(|_| gone())?).await?.ok_or_else(gone)?;
    let labels: Labels = entity.labels().clone().into_iter().chain(mark.labels.clone()).collect();
    let mut body = json!({"labels": labels});
    if mark.kind == PrimaryIps::KIND {
        body["auto_delete"] = json!(false);
    }
    api.replace::<T>(entity.id(), &body).await.map(drop)
}
