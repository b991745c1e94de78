//! Network interfaces, which also say which load balancers their machine is behind.

use std::collections::BTreeSet;

use serde_json::Value;

use super::addresses::{PUBLIC_VERSION, SUBNET, assign_private};
use super::balancer::is_public;
use super::{BASE, private_address};
use crate::arm::Arm;
use crate::error::{Result, require};
use crate::id::Id;
use crate::json::Json;
use crate::kind::Kind;
use crate::store::{Resource, Store};

const CONFIGURATIONS: &str = "ipConfigurations";
const POOLS: &str = "/properties/loadBalancerBackendAddressPools";
const PRIMARY: &str = "/properties/primary";

pub static INTERFACE: Kind = Kind {
    name: "network_interface",
    resource_type: "Microsoft.Network/networkInterfaces",
    children: &[CONFIGURATIONS],
    first_state: "Succeeded",
    write_time: 0,
    admit,
    release: |arm, interface| interface.check_reservation(arm, None),
    ..BASE
};

impl Resource {
    pub fn configurations(&self) -> &[Value] {
        self.list(CONFIGURATIONS)
    }

    /// The virtual network of an interface.
    pub fn network(&self) -> Option<Id> {
        Some(self.configurations().first()?.target(SUBNET)?.owner())
    }

    /// Refuses all but the machine that an interface is still held for.
    pub fn check_reservation(&self, arm: &Arm, machine: Option<&Id>) -> Result<()> {
        let Some((holder, since)) = &self.unseen.reserved else { return Ok(()) };
        require!(
            since.elapsed() >= arm.options.nic_hold || machine == Some(holder),
            400,
            "NicReservedForAnotherVm",
            "Nic(s) in request is reserved for another Virtual Machine for 180 seconds. Please provide another nic(s) \
             or retry after 180 seconds. Reserved VM: {holder}"
        );
        Ok(())
    }
}

fn admit(arm: &mut Arm, draft: &mut Resource, old: Option<&Resource>) -> Result<()> {
    let (id, count) = (draft.id.clone(), draft.configurations().len());
    require!(count > 0, 400, "NetworkInterfaceMustHaveAtLeastOneIpConfiguration", "{id} has no IP configuration.");
    for configuration in draft.list_mut(CONFIGURATIONS) {
        configuration.default_to(PRIMARY, count == 1);
    }
    let networks: BTreeSet<_> = draft.configurations().iter().map(|it| Some(it.target(SUBNET)?.owner())).collect();
    require!(!networks.contains(&None), 400, "SubnetIsRequired", "A subnet reference is required for {id}.");
    require!(networks.len() == 1, 400, "IpConfigurationsOnSameNicCannotUseDifferentSubnets", "{id} spans networks.");
    assign_private(&arm.store, draft, old, CONFIGURATIONS)?;

    let primary: Vec<_> = draft.configurations().iter().filter(|it| it.at(PRIMARY) == true).collect();
    require!(
        matches!(primary[..], [only] if private_address(only).is_some_and(|address| address.is_ipv4())),
        400,
        "NicMustHaveOnePrimaryIPv4IpConfiguration",
        "Network interface {id} must have exactly one primary IP configuration, and that must be IPv4."
    );
    for configuration in draft.configurations() {
        let public = arm.store.follow(configuration, "/properties/publicIPAddress");
        require!(
            public.is_null() || public.at(PUBLIC_VERSION) == configuration.at("/properties/privateIPAddressVersion"),
            400,
            "PublicIpAndIpConfigurationVersionMismatch",
            "A public IP address of {id} is not of its IP configuration's version."
        );
    }
    draft.body.default_to("/properties/enableAcceleratedNetworking", false);
    draft.body.default_to("/properties/enableIPForwarding", false);
    check_pools(&arm.store, draft)
}

fn check_pools(store: &Store, draft: &Resource) -> Result<()> {
    let pools = draft.configurations().iter().flat_map(|configuration| configuration.targets(POOLS));
    let ids: BTreeSet<_> = pools.map(|pool| pool.owner()).collect();
    let balancers: Vec<_> = ids.iter().filter_map(|id| store.get(id)).collect();
    let public = balancers.iter().filter(|balancer| is_public(balancer)).count();
    require!(
        public <= 1 && balancers.len() - public <= 1,
        400,
        "NicCannotReferenceMultipleLoadBalancersOfSameType",
        "Network interface {} references more than one load balancer of the same type, internal or public.",
        draft.id
    );
    for configuration in draft.configurations().iter().filter(|it| it.has("/properties/publicIPAddress")) {
        let rules = balancers.iter().flat_map(|balancer| balancer.list("outboundRules"));
        let mut translated = rules.filter_map(|rule| rule.target("/properties/backendAddressPool"));
        require!(
            !translated.any(|pool| configuration.targets(POOLS).any(|own| own == pool)),
            400,
            "NicWithPublicIpCannotReferencePoolWithOutboundRule",
            "An outbound rule cannot be used with a backend pool that contains {}, which has a public IP address.",
            configuration.text("/id")
        );
    }
    for balancer in balancers {
        let members = store.users(&balancer.id).filter(|(user, _)| user.kind == &INTERFACE && user.id != draft.id);
        let front_ends = balancer.list("frontendIPConfigurations").iter().filter_map(|it| it.target(SUBNET));
        let mut networks = members.filter_map(|(user, _)| user.network()).chain(front_ends.map(|it| it.owner()));
        require!(
            networks.all(|network| Some(network) == draft.network()),
            400,
            "BackendIPConfigurationsDontUseSameVnet",
            "Not all backend IP configurations of load balancer {} use the same virtual network.",
            balancer.id
        );
    }
    Ok(())
}
