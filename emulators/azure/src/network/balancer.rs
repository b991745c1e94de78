//! Standard load balancers.

use std::collections::BTreeSet;

use serde_json::Value;

use super::BASE;
use super::addresses::{PUBLIC_VERSION, SUBNET, assign_private, check_idle_timeout, require_standard};
use crate::arm::Arm;
use crate::error::{ApiError, Result, require};
use crate::id::Id;
use crate::json::Json;
use crate::kind::Kind;
use crate::store::{Resource, Store};

const FRONT_ENDS: &str = "frontendIPConfigurations";
const RULES: &str = "loadBalancingRules";
const OUTBOUND_RULES: &str = "outboundRules";
const FRONT_END: &str = "/properties/frontendIPConfiguration";
const PUBLIC: &str = "/properties/publicIPAddress";
const POOL: &str = "/properties/backendAddressPool";

pub static BALANCER: Kind = Kind {
    name: "load_balancer",
    resource_type: "Microsoft.Network/loadBalancers",
    children: &[FRONT_ENDS, "backendAddressPools", "probes", RULES, OUTBOUND_RULES],
    first_state: "Succeeded",
    admit,
    ..BASE
};

pub fn is_public(balancer: &Resource) -> bool {
    balancer.list(FRONT_ENDS).iter().any(|front_end| front_end.has(PUBLIC))
}

fn admit(arm: &mut Arm, draft: &mut Resource, old: Option<&Resource>) -> Result<()> {
    require_standard(&mut draft.body, "BasicSkuLoadBalancerCountLimitReached")?;
    draft.body.default_to("/sku/tier", "Regional");
    if !draft.list("inboundNatRules").is_empty() || !draft.list("inboundNatPools").is_empty() {
        return Err(ApiError::not_emulated("inbound NAT rules"));
    }
    let is_public = is_public(draft);
    require!(
        draft.list(FRONT_ENDS).iter().all(|it| it.has(PUBLIC) == is_public && it.has(SUBNET) != is_public),
        400,
        "FrontendIPConfigurationHasNoSubnetOrPublicIP",
        "Every front end of {} must reference a public IP address, or every one a subnet.",
        draft.id
    );
    assign_private(&arm.store, draft, old, FRONT_ENDS)?;
    draft.list_mut("probes").iter_mut().try_for_each(admit_probe)?;
    draft.list_mut(RULES).iter_mut().try_for_each(admit_rule)?;
    draft.list_mut(OUTBOUND_RULES).iter_mut().try_for_each(admit_outbound_rule)?;
    check_rules_differ(&arm.store, draft)?;
    draft.list(OUTBOUND_RULES).iter().try_for_each(|rule| check_outbound_front_ends(&arm.store, draft, rule))
}

fn admit_probe(probe: &mut Value) -> Result<()> {
    let is_tcp = probe.choose("/properties/protocol", &["Tcp", "Http", "Https"])? == "Tcp";
    probe.number("/properties/port", 1..=65535)?;
    probe.default_to("/properties/intervalInSeconds", 15);
    probe.number("/properties/intervalInSeconds", 5..=i32::MAX as u64)?;
    require!(
        probe.text("/properties/requestPath").is_empty() == is_tcp,
        400,
        if is_tcp { "ProbeRequestPathIsNotNull" } else { "ProbeRequestPathIsRequired" },
        "Probe {} must have a request path if, and only if, its protocol is Http or Https.",
        probe.text("/name")
    );
    Ok(())
}

fn admit_rule(rule: &mut Value) -> Result<()> {
    rule.choose("/properties/protocol", &["Tcp", "Udp"])?;
    rule.number("/properties/frontendPort", 1..=65534)?;
    rule.number("/properties/backendPort", 1..=65535)?;
    rule.target(FRONT_END).ok_or_else(|| rule.invalid(FRONT_END, "a reference"))?;
    rule.default_to(POOL, rule.at("/properties/backendAddressPools/0").clone());
    for flag in ["enableFloatingIP", "enableTcpReset", "disableOutboundSnat"] {
        rule.default_to(&format!("/properties/{flag}"), false);
    }
    rule.default_to("/properties/loadDistribution", "Default");
    check_idle_timeout(rule, 30)
}

fn admit_outbound_rule(rule: &mut Value) -> Result<()> {
    const PORTS: &str = "/properties/allocatedOutboundPorts";
    rule.choose("/properties/protocol", &["All", "Tcp", "Udp"])?;
    rule.target(POOL).ok_or_else(|| rule.invalid(POOL, "a reference"))?;
    rule.default_to(PORTS, 0);
    if !rule.number(PORTS, 0..=64000)?.is_multiple_of(8) {
        return Err(rule.invalid(PORTS, "a multiple of 8"));
    }
    check_idle_timeout(rule, 120)
}

fn check_rules_differ(store: &Store, draft: &Resource) -> Result<()> {
    let (mut fronts, mut backs) = (BTreeSet::new(), BTreeSet::new());
    for rule in draft.list(RULES) {
        let (name, front_end, protocol) =
            (rule.text("/name"), rule.target(FRONT_END), rule.text("/properties/protocol"));
        let version = front_end.as_ref().map(|id| version(store, draft, id));
        require!(
            fronts.insert((front_end, protocol, rule.at("/properties/frontendPort").as_u64())),
            400,
            "RulesOfSameLoadBalancerUseSameFrontendPortProtocolAndIPConfig",
            "Load balancing rule {name} has the front end, protocol and port of another."
        );
        let back = (rule.target(POOL), version, protocol, rule.at("/properties/backendPort").as_u64());
        require!(
            rule.at("/properties/enableFloatingIP") == true || backs.insert(back),
            400,
            "RulesUseSameBackendPortProtocolAndPool",
            "Load balancing rule {name} has the backend pool, protocol and port of another, and no floating IP."
        );
    }
    Ok(())
}

fn check_outbound_front_ends(store: &Store, draft: &Resource, outbound: &Value) -> Result<()> {
    let (name, ids): (_, Vec<_>) =
        (outbound.text("/name"), outbound.targets("/properties/frontendIPConfigurations").collect());
    let versions: BTreeSet<_> = ids.iter().map(|id| version(store, draft, id)).collect();
    require!(
        is_public(draft) && versions.len() == 1,
        400,
        "OutboundRuleHasInvalidFrontendIPConfigurations",
        "Outbound rule {name} needs public front ends, all of one IP version."
    );
    let mut sharing =
        draft.list(RULES).iter().filter(|rule| rule.target(FRONT_END).is_some_and(|id| ids.contains(&id)));
    require!(
        sharing.all(|rule| rule.at("/properties/disableOutboundSnat") == true),
        400,
        "LoadBalancingRuleMustDisableSNATSinceSameFrontendIPConfigurationIsReferencedByOutboundRule",
        "A load balancing rule must disable SNAT, since outbound rule {name} references its front end."
    );
    Ok(())
}

fn version<'a>(store: &'a Store, draft: &'a Resource, front_end: &Id) -> &'a str {
    let front_end = draft.part(front_end).unwrap_or(&Value::Null);
    match front_end.has(PUBLIC) {
        true => store.follow(front_end, PUBLIC).text(PUBLIC_VERSION),
        false => front_end.text("/properties/privateIPAddressVersion"),
    }
}
