//! Network security groups. The cloud controller adds rules to them, so ours are changed one by one.

use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use ipnet::IpNet;
use serde_json::{Value, json};
use talos_cloud_core::{Admins, Diff, Found, Progress, Resource, Result};

use super::part::{Part, Wanted};
use super::steps::unfinished;
use crate::account::Account;
use crate::arm::{Id, Life, Record, covers, items, text, types};
use crate::settings::{Guard, Settings};
use crate::tags::purpose;

const RULES: &str = "securityRules";
const PREFIX: &str = "talos-cloud-";
const NODES: &str = "talos-cloud-nodes";
const KUBERNETES_PORT: &str = "6443";
const TALOS_PORT: &str = "50000";

pub struct SecurityGroup;

impl SecurityGroup {
    /// Built-in rules admit the network, its peers and load balancers' probes, and let everything out.
    pub fn body(guard: Guard, admins: Option<&Admins>) -> Value {
        let mut rules = Vec::new();
        match admins {
            None => {}
            Some(admins) if guard == Guard::ControlPlanes && admins.kubernetes == admins.talos => {
                rules.extend(for_each_family("admins", 100, &admins.talos, &[KUBERNETES_PORT, TALOS_PORT]));
            }
            Some(admins) => {
                rules.extend(for_each_family("admins", 100, &admins.talos, &[TALOS_PORT]));
                if guard == Guard::ControlPlanes {
                    rules.extend(for_each_family("kubernetes", 102, &admins.kubernetes, &[KUBERNETES_PORT]));
                }
            }
        }
        rules.extend((guard == Guard::Ingress).then(|| rule("web", 110, &[], &["80", "443"])));
        json!({"properties": {RULES: rules}})
    }
}

/// Azure refuses a rule whose ranges overlap, or are of both families.
fn for_each_family(name: &str, priority: u16, sources: &[IpNet], ports: &[&str]) -> Vec<Value> {
    let (v4, v6): (Vec<_>, Vec<_>) =
        IpNet::aggregate(&sources.to_vec()).into_iter().partition(|it| it.addr().is_ipv4());
    let families = [("v4", priority, v4), ("v6", priority + 1, v6)].into_iter().filter(|(.., all)| !all.is_empty());
    families.map(|(family, priority, from)| rule(&format!("{name}-{family}"), priority, &from, ports)).collect()
}

/// No sources means anywhere. The cloud controller's priorities start at 500.
fn rule(name: &str, priority: u16, sources: &[IpNet], ports: &[&str]) -> Value {
    let mut properties = json!({
        "priority": priority,
        "direction": "Inbound",
        "access": "Allow",
        "protocol": "Tcp",
        "sourcePortRange": "*",
        "destinationAddressPrefix": "*",
    });
    match sources {
        [] => properties["sourceAddressPrefix"] = json!("*"),
        [one] => properties["sourceAddressPrefix"] = json!(one),
        several => properties["sourceAddressPrefixes"] = json!(several),
    }
    match ports {
        [one] => properties["destinationPortRange"] = json!(one),
        several => properties["destinationPortRanges"] = json!(several),
    }
    json!({"name": format!("{PREFIX}{name}"), "properties": properties})
}

#[async_trait]
impl Part for SecurityGroup {
    const KIND: &'static str = "security group";
    const TYPE: &'static str = types::SECURITY_GROUP;

    fn names(settings: &Settings) -> Vec<String> {
        let regions = settings.regions.iter();
        regions
            .flat_map(|region| region.guards(&settings.home).into_iter().map(|it| region.security_group(it)))
            .collect()
    }

    fn change(wanted: &Wanted, group: &Record) -> Diff {
        let names = outdated(wanted, group).map(|rule| text(rule, "/name").to_owned());
        let names: Vec<_> = names.chain(surplus(wanted, group).map(|rule| rule.name())).collect();
        if names.is_empty() { Diff::Same } else { Diff::Update(format!("rules: {}", names.join(", "))) }
    }

    async fn mend(account: &Account, wanted: &Wanted, group: &Record, progress: &Progress) -> Result<Record> {
        if group.life() == Life::Failed {
            return account.put_back(&group.id, progress).await;
        }
        for rule in outdated(wanted, group) {
            account.arm.put(&group.id.child(RULES, text(rule, "/name")), rule, progress).await?;
        }
        for rule in surplus(wanted, group) {
            account.arm.delete(&rule.id, progress).await?;
        }
        account.reread(&group.id, progress).await
    }
}

fn outdated<'a>(wanted: &'a Wanted, group: &'a Record) -> impl Iterator<Item = &'a Value> {
    let is_present = |rule: &Value| group.items("/securityRules").iter().any(|present| covers(present, rule));
    items(wanted.properties(), "/securityRules").iter().filter(move |rule| !is_present(rule))
}

fn surplus(wanted: &Wanted, group: &Record) -> impl Iterator<Item = Record> {
    let is_wanted = |name: &str| items(wanted.properties(), "/securityRules").iter().any(|rule| rule["name"] == name);
    let is_surplus = move |name: &str| name.starts_with(PREFIX) && name != NODES && !is_wanted(name);
    group.children("/securityRules").filter(move |rule| is_surplus(&rule.name()))
}

/// Admits the nodes to their endpoint. They reach it as a public address, so from the addresses that they leave by.
/// It is apart from its group because every region has a say in it.
pub struct NodeRule(pub Arc<Account>);

impl NodeRule {
    pub const NAME: &str = NODES;

    pub fn admitted(rule: &Record) -> impl Iterator<Item = IpAddr> {
        let sources = rule.items("/sourceAddressPrefixes").iter().chain(rule.properties.get("sourceAddressPrefix"));
        sources.filter_map(|source| source.as_str()?.strip_suffix("/32")?.parse().ok())
    }

    fn group(&self) -> Result<Id> {
        Ok(self.0.id(types::SECURITY_GROUP, &self.0.settings.home()?.security_group(Guard::ControlPlanes)))
    }

    fn body(egress: &[IpAddr]) -> Value {
        let mut sources: Vec<IpNet> = egress.iter().map(|address| (*address).into()).collect();
        sources.sort();
        sources.dedup();
        rule("nodes", 120, &sources, &[KUBERNETES_PORT])
    }
}

#[async_trait]
impl Resource for NodeRule {
    const KIND: &'static str = "security rule";
    /// Never empty, as the home region's control planes have addresses.
    type Spec = Vec<IpAddr>;
    type State = Record;

    async fn list(&self) -> Result<Vec<Found<Record>>> {
        if !self.0.has_group().await? {
            return Ok(Vec::new());
        }
        let group = self.0.arm.get(&self.group()?).await?;
        let group = group.filter(|group| self.0.is_marked(group, Some(purpose::INFRASTRUCTURE)));
        let found = group.and_then(|group| {
            let rule = group.children("/securityRules").find(|rule| rule.name() == NODES)?;
            Some(Found::new(rule.name(), group.tags.owner(), rule))
        });
        Ok(found.into_iter().collect())
    }

    fn diff(&self, egress: &Vec<IpAddr>, rule: &Record) -> Diff {
        match covers(&rule.properties, &Self::body(egress)["properties"]) {
            true => unfinished(rule).unwrap_or(Diff::Same),
            false => Diff::Update("the nodes' addresses".to_owned()),
        }
    }

    async fn create(&self, name: &str, egress: &Vec<IpAddr>, progress: &Progress) -> Result<Record> {
        self.0.arm.put(&self.group()?.child(RULES, name), &Self::body(egress), progress).await
    }

    async fn update(&self, egress: &Vec<IpAddr>, rule: &Record, progress: &Progress) -> Result<Record> {
        self.0.arm.settled(&rule.id, progress).await?;
        self.create(NODES, egress, progress).await
    }

    async fn delete(&self, rule: &Record, progress: &Progress) -> Result<()> {
        self.0.arm.delete(&rule.id, progress).await
    }
}
