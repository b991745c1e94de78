//! The servers' firewall, as keys of the file if they can say all that it does.

use hcloud::models::rule::{Direction, Protocol};
use ipnet::IpNet;
use serde_json::{Value, json};
use talos_cloud_core::spec::AdminRange;

use super::Estate;
use crate::api::{Firewall, Server};
use crate::project::describe;
use crate::resources::permit::Permit;
use crate::resources::{KUBERNETES_PORT, TALOS_PORT};

const UNGUARDED: &str = "the servers have no firewall in common, so new ones get none, and a new control plane gets its \
                         config as user data. To give all of them ours, take `noFirewall` out of adopted.yaml";

impl Estate<'_> {
    /// One that every server has.
    pub(super) fn firewall(&self) -> Option<&Firewall> {
        let has = |server: &Server, firewall: &Firewall| {
            server.public_net.firewalls.iter().flatten().any(|applied| applied.id == firewall.id)
        };
        self.all.firewalls.iter().find(|firewall| self.nodes.iter().all(|(_, server)| has(server, firewall)))
    }

    pub(super) fn firewall_keys(&self, keys: &mut Value, notes: &mut Vec<String>) {
        if self.all.settings.firewall.is_some() {
            return;
        }
        let Some(firewall) = self.firewall() else {
            keys["hetzner"]["adopted"]["noFirewall"] = json!(true);
            keys["controlPlane"]["configDelivery"] = json!("userData");
            return notes.push(UNGUARDED.to_owned());
        };
        let servers: Option<Vec<_>> = firewall.applied_to.iter().map(|it| Some(it.server.as_ref()?.id)).collect();
        let is_exclusive = servers.is_some_and(|servers| self.has_all(servers.into_iter()));
        match Rules::of(firewall).filter(|_| is_exclusive) {
            Some(Rules { kubernetes, talos, others }) => {
                keys["network"] = self.admin_keys(&kubernetes, &talos, notes);
                keys["hetzner"]["firewallRules"] = others.iter().map(rule_keys).collect();
            }
            None => {
                keys["hetzner"]["firewall"] = json!(firewall.id);
                let why = if is_exclusive { "has rules that no key stands for" } else { "may guard other servers too" };
                notes.push(format!("{} {why}, so it is used and never changed or deleted", describe(firewall)));
            }
        }
    }

    /// A list for one API takes the place of `adminCidrs`, so it is given only where that will not do.
    fn admin_keys(&self, kubernetes: &[IpNet], talos: &[IpNet], notes: &mut Vec<String>) -> Value {
        let written = self.all.admins.as_deref();
        let is_written = |ranges: &[IpNet]| {
            let has_all = |own: &[AdminRange]| ranges.iter().all(|range| own.contains(&AdminRange::Fixed(*range)));
            written.is_some_and(|own| own.len() == ranges.len() && has_all(own))
        };
        if written.is_none() && kubernetes == talos {
            return json!({"adminCidrs": talos});
        }
        let lists = [("kubernetesApiCidrs", kubernetes), ("talosApiCidrs", talos)];
        let lists: Vec<_> = lists.into_iter().filter(|(_, ranges)| !is_written(ranges)).collect();
        let keys: Vec<_> = lists.iter().map(|(key, _)| format!("`network.{key}`")).collect();
        if !keys.is_empty() {
            notes.push(format!("the firewall admits whom {} say, and not `adminCidrs`", keys.join(" and ")));
        }
        Value::Object(lists.into_iter().map(|(key, ranges)| (key.to_owned(), json!(ranges))).collect())
    }
}

struct Rules {
    kubernetes: Vec<IpNet>,
    talos: Vec<IpNet>,
    others: Vec<Permit>,
}

impl Rules {
    fn of(firewall: &Firewall) -> Option<Self> {
        let mut others: Vec<_> = firewall.rules.iter().map(Permit::of).collect::<Option<_>>()?;
        let [kubernetes, talos] = [KUBERNETES_PORT, TALOS_PORT].map(|port| {
            let is_for_it =
                |it: &mut Permit| it.covers(Direction::In, Protocol::Tcp, port) && it.ports == Some((port, port));
            others.extract_if(.., is_for_it).flat_map(|permit| permit.ranges).collect::<Vec<_>>()
        });
        let opens_talos = others.iter().any(|permit| permit.covers(Direction::In, Protocol::Tcp, TALOS_PORT));
        (!kubernetes.is_empty() && !talos.is_empty() && !opens_talos).then_some(Self { kubernetes, talos, others })
    }
}

fn rule_keys(permit: &Permit) -> Value {
    let mut keys = json!({"direction": permit.direction, "protocol": permit.protocol, "cidrs": permit.ranges});
    permit.port_text().into_iter().for_each(|port| keys["port"] = json!(port));
    permit.description.iter().for_each(|description| keys["description"] = json!(description));
    keys
}
