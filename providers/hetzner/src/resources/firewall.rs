use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use hcloud::models::rule::{Direction, Protocol};
use hcloud::models::{self, CreateFirewallRequest, SetRulesRequest};
use ipnet::IpNet;
use talos_cloud_core::{Diff, Error, Found, Lifetime, Progress, Resource, Result};

use crate::api::{Firewall, Rule, Server};
use crate::project::Project;

/// The nodes' firewall, or a builder's. Servers are given it as they are created, since a selector would lag.
pub struct Firewalls<const OF_BUILDER: bool>(pub Arc<Project>);

/// Admits these sources to these TCP ports, and lets them ping. Everything outbound stays open.
#[derive(Clone)]
pub struct FirewallSpec {
    pub ports: &'static [u16],
    pub sources: BTreeSet<IpNet>,
}

impl FirewallSpec {
    /// The port of each rule. ICMP has none.
    fn openings(&self) -> impl Iterator<Item = Option<String>> {
        self.ports.iter().map(|port| Some(port.to_string())).chain([None])
    }

    fn rules(&self) -> Vec<models::Rule> {
        let rule = |port: Option<String>| models::Rule {
            description: None,
            direction: Direction::In,
            protocol: if port.is_some() { Protocol::Tcp } else { Protocol::Icmp },
            port: port.map(Some),
            source_ips: Some(self.sources.iter().map(IpNet::to_string).collect()),
            destination_ips: None,
        };
        self.openings().map(rule).collect()
    }

    fn is_met_by(&self, rules: &[Rule]) -> bool {
        let admits = |rule: &Rule, port: &Option<String>| {
            rule.direction == "in"
                && (rule.protocol == "tcp" && rule.port == *port || rule.protocol == "icmp" && port.is_none())
                && rule.source_ips.iter().copied().collect::<BTreeSet<_>>() == self.sources
        };
        rules.len() == self.openings().count()
            && self.openings().all(|port| rules.iter().any(|rule| admits(rule, &port)))
    }
}

#[async_trait]
impl<const OF_BUILDER: bool> Resource for Firewalls<OF_BUILDER> {
    const KIND: &'static str = if OF_BUILDER { "builder-firewall" } else { "firewall" };
    const LIFETIME: Lifetime = if OF_BUILDER { Lifetime::Scratch } else { Lifetime::Cluster };
    type Spec = FirewallSpec;
    type State = Firewall;

    async fn list(&self) -> Result<Vec<Found<Firewall>>> {
        self.0.list(OF_BUILDER).await
    }

    async fn find(&self, name: &str) -> Result<Option<Found<Firewall>>> {
        self.0.find(name).await
    }

    fn diff(&self, spec: &FirewallSpec, firewall: &Firewall) -> Diff {
        if spec.is_met_by(&firewall.rules) {
            return Diff::Same;
        }
        let list = |ranges: &BTreeSet<IpNet>| ranges.iter().map(IpNet::to_string).collect::<Vec<_>>().join(", ");
        let before: BTreeSet<_> = firewall.rules.iter().flat_map(|rule| rule.source_ips.clone()).collect();
        Diff::Update(if before == spec.sources || before.is_empty() {
            format!("undo changes to the rules, and admit {}", list(&spec.sources))
        } else {
            format!("admit {} instead of {}", list(&spec.sources), list(&before))
        })
    }

    async fn create(&self, name: &str, spec: &FirewallSpec, _: &Progress) -> Result<Firewall> {
        let request = CreateFirewallRequest {
            labels: Some(self.0.labels(OF_BUILDER)),
            rules: Some(spec.rules()),
            ..CreateFirewallRequest::new(name.to_owned())
        };
        self.0.api.create(&request).await
    }

    async fn update(&self, spec: &FirewallSpec, firewall: &Firewall, _: &Progress) -> Result<Firewall> {
        self.0.api.act::<Firewall>(firewall.id, "set_rules", &SetRulesRequest::new(spec.rules())).await?;
        self.0.api.refresh(firewall.id).await
    }

    async fn delete(&self, firewall: &Firewall, _: &Progress) -> Result<()> {
        let project = &self.0;
        let in_use = match project.api.delete::<Firewall>(firewall.id).await {
            Err(failure) if failure.is("resource_in_use") => failure,
            outcome => return Ok(outcome?),
        };
        // Our own servers let go of it shortly after they are deleted. Waiting for a stranger's would be in vain.
        let Some(Firewall { applied_to, .. }) = project.api.get(firewall.id).await? else { return Ok(()) };
        let servers: Vec<_> = applied_to.iter().filter_map(|target| Some(target.server.as_ref()?.id)).collect();
        let mut strangers = project.strangers::<Server>(&servers).await?;
        let selectors = applied_to.iter().filter_map(|target| target.label_selector.as_ref());
        strangers.extend(selectors.map(|labels| format!("the label selector `{}`", labels.selector)));
        if strangers.is_empty() {
            return Err(in_use.into());
        }
        let error = Error::refused(format!("it is kept, because someone applied it to {}", strangers.join(", ")));
        Err(error.with_hint("remove it from them, then run the same command"))
    }
}
