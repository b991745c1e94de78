//! Who may reach the APIs, and the further rules.

use indexmap::IndexMap;

use super::network::is_dialled_privately;
use crate::import::FindingKind::Changed;
use crate::import::variable::Variable;
use crate::import::yaml::Yaml;

/// The module's variable, the port, and the file's key.
const APIS: [(&str, &str, &str); 2] = [
    ("firewall_kube_api_source", "6443", "network.kubernetesApiCidrs"),
    ("firewall_talos_api_source", "50000", "network.talosApiCidrs"),
];
const CURRENT_IP: &str = "firewall_use_current_ip";
const EXTRA_RULES: &str = "extra_firewall_rules";

/// Direction, protocol and port. Of rules that agree in them, the module keeps the last.
type Traffic = (String, String, Option<String>);

pub fn convert(variables: &Variable<'_>, file: &mut Yaml) {
    if let Some(id) = variables.get("firewall_id").number() {
        file.set("hetzner.firewall", id).note("yours: its rules are never changed");
        let others = [APIS[0].0, APIS[1].0, CURRENT_IP, EXTRA_RULES];
        return others.into_iter().for_each(|name| variables.get(name).unused("firewall_id names the firewall"));
    }
    let mut rules = extra_rules(&variables.get(EXTRA_RULES));
    let admits_caller = variables.get(CURRENT_IP).flag_or(false);
    for (name, port, key) in APIS {
        let variable = variables.get(name);
        let ranges = match rules.shift_remove(&("in".to_owned(), "tcp".to_owned(), Some(port.to_owned()))) {
            Some(rule) => {
                variable.unused("one of extra_firewall_rules replaces it");
                rule.get("description").dismiss(Changed, format!("left out, since the rule is now `{key}`"));
                ranges(&rule, "in")
            }
            None => variable.texts(),
        };
        let wants_caller = admits_caller && !variable.is_set();
        if !ranges.is_empty() || !wants_caller && is_dialled_privately(variables) {
            file.set(key, ranges);
            continue;
        }
        if !wants_caller {
            variable.report(Changed, "with no range the port is closed, but talos-cloud needs it: the file admits you");
        }
        file.set(key, vec!["auto"]).note("the address of whoever runs `up`");
    }
    for ((direction, protocol, port), variable) in rules {
        let ranges = ranges(&variable, &direction);
        if ranges.is_empty() {
            leave_out(&variable, &direction);
            continue;
        }
        let mut rule = Yaml::default();
        rule.set_any("direction", Some(direction.as_str()).filter(|direction| *direction != "in"));
        rule.set("protocol", protocol);
        rule.set_any("port", port.map(|port| port.parse::<usize>().map_or(Yaml::from(port), Yaml::from)));
        rule.set("cidrs", ranges);
        rule.set_any("description", variable.get("description").text());
        file.list("hetzner.firewallRules").push(rule);
    }
}

fn extra_rules<'a>(list: &Variable<'a>) -> IndexMap<Traffic, Variable<'a>> {
    let mut rules = IndexMap::new();
    for rule in list.items().into_iter().filter(Variable::is_set) {
        let keys = ["direction", "protocol", "port"].map(|key| rule.get(key));
        let [direction, protocol, port] = keys.each_ref().map(Variable::text);
        let direction = direction.unwrap_or_else(|| "in".to_owned());
        let Some(protocol) = protocol.filter(|_| !keys.iter().any(Variable::is_expression)) else {
            leave_out(&rule, &direction);
            continue;
        };
        if let Some(earlier) = rules.insert((direction, protocol, port), rule) {
            earlier.unused("a later rule has the same direction, protocol and port");
        }
    }
    rules
}

fn leave_out(rule: &Variable<'_>, direction: &str) {
    let warning = if direction == "out" { ". With no outbound rule at all, Hetzner lets everything out" } else { "" };
    rule.dismiss(Changed, format!("left out, since its traffic or its ranges are not known{warning}"));
}

fn ranges(rule: &Variable<'_>, direction: &str) -> Vec<String> {
    let (own, other) =
        if direction == "out" { ("destination_ips", "source_ips") } else { ("source_ips", "destination_ips") };
    if !rule.get(other).texts().is_empty() {
        rule.get(other).unused("the rule has the other direction");
    }
    rule.get(own).texts()
}
