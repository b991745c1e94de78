//! What oci-cloud-controller-manager would report about a node.

use std::net::IpAddr;

use serde::Deserialize;
use talos_cloud_emulator_world::{CloudController, Inquiry, NodeAddress, NodeFacts};

use crate::Cloud;
use crate::compute::Instance;
use crate::identity::{Verb, may};
use crate::network::Vnic;
use crate::store::Ocid;
use crate::tenancy::Tenancy;

const IPV6_LABEL: &str = "oci.oraclecloud.com/ip-family-ipv6";

pub struct Controller(pub Cloud);

/// Like the real controller, it ignores what it does not know.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    #[serde(default)]
    use_instance_principals: bool,
    compartment: Option<Ocid>,
    vcn: Option<Ocid>,
    load_balancer: Option<BalancerConfig>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BalancerConfig {
    #[serde(default)]
    disabled: bool,
    subnet1: Option<Ocid>,
    security_list_management_mode: Option<String>,
}

impl CloudController for Controller {
    fn describe(&self, inquiry: &Inquiry) -> Result<NodeFacts, String> {
        let text = inquiry.cloud_config.as_ref().ok_or("no cloud-provider config file given")?;
        let config: Config =
            serde_saphyr::from_str(text).map_err(|_| "unmarshalling cloud-provider config failed".to_owned())?;
        config.check()?;
        self.0.with(|tenancy| describe(tenancy, inquiry))
    }
}

impl Config {
    fn check(&self) -> Result<(), String> {
        let balancer =
            self.load_balancer.as_ref().ok_or("the controller crashes on a config with no loadBalancer block")?;
        let mode = balancer.security_list_management_mode.as_deref().unwrap_or("All");
        let problems = [
            (!self.use_instance_principals, "auth: the sandbox knows the controller only by useInstancePrincipals"),
            (self.compartment.is_none(), "compartment: Required value"),
            (!balancer.disabled && balancer.subnet1.is_none() && self.vcn.is_none(), "vcn: Required value"),
            (!["All", "Frontend", "None"].contains(&mode), "invalid security list management mode"),
        ];
        let problem = problems.into_iter().find(|(is_present, _)| *is_present);
        problem.map_or(Ok(()), |(_, problem)| Err(format!("invalid client config: {problem}")))
    }
}

fn describe(tenancy: &Tenancy, inquiry: &Inquiry) -> Result<NodeFacts, String> {
    let id = inquiry.provider_id.strip_prefix("oci://").unwrap_or(&inquiry.provider_id);
    if !id.starts_with("ocid1") {
        return Err("Failed to map providerID to instanceID".to_owned());
    }
    let refused =
        |call| format!("{call}: Error returned by the service. Http Status Code: 404. NotAuthorizedOrNotFound");
    let principal = tenancy.store.live::<Instance>().find(|instance| Some(instance.machine) == inquiry.host);
    let allows =
        |verb, family, compartment| principal.is_some_and(|it| may(tenancy, &it.head, verb, family, compartment));

    let instance =
        tenancy.store.get::<Instance>(id).filter(|it| allows(Verb::Read, "instance-family", &it.head.compartment));
    let instance = instance.ok_or_else(|| refused("GetInstance"))?;
    let vnic = tenancy.store.get::<Vnic>(&instance.vnic).filter(|vnic| vnic.head.is_live());
    let vnic = vnic.filter(|vnic| allows(Verb::Inspect, "virtual-network-family", &vnic.head.compartment));
    let vnic = vnic.ok_or_else(|| refused("GetPrimaryVNICForInstance"))?;

    let ipv6 = vnic.ipv6_addresses.into_iter().flatten().filter(|_| inquiry.labels.contains_key(IPV6_LABEL));
    let external = vnic.public_ip.map(IpAddr::V4).into_iter().chain(ipv6.map(IpAddr::V6)).map(NodeAddress::External);
    let zone = instance.availability_domain.rsplit(':').next().unwrap_or_default();
    let labels = [
        ("node.kubernetes.io/instance-type", instance.shape.name),
        ("oci.oraclecloud.com/fault-domain", instance.fault_domain),
        ("topology.kubernetes.io/region", &instance.region),
        ("topology.kubernetes.io/zone", zone),
    ];
    Ok(NodeFacts {
        provider_id: inquiry.provider_id.clone(),
        addresses: [NodeAddress::Internal(vnic.private_ip.into())].into_iter().chain(external).collect(),
        labels: labels.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
    })
}
