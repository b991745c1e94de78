//! Classic load balancers, which Services get by default. They hold their subnet and security groups, and carry no
//! traffic.

use serde::{Deserialize, Serialize};

use crate::error::{ApiError, Result};
use crate::http::{Call, Reply, Routes};
use crate::network::{Vnic, VnicRequest};
use crate::store::{ACTIVE_STATES, Kind, Ocid, endpoints, new_ocid};
use crate::tenancy::Tenancy;
use crate::work;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClassicBalancer {
    shape_name: String,
    subnet_ids: [Ocid; 1],
    #[serde(default)]
    network_security_group_ids: Vec<Ocid>,
    #[serde(default)]
    is_delete_protection_enabled: bool,
}

impl Kind for ClassicBalancer {
    const NAME: &str = "load_balancer";
    const STATES: [&str; 4] = ACTIVE_STATES;
    const FILTERS: &[&str] = &["displayName", "lifecycleState"];
}

pub fn routes(routes: Routes) -> Routes {
    let routes = routes.readable::<ClassicBalancer>("/loadBalancers");
    routes.post_once("/loadBalancers", create).delete("/loadBalancers/{id}", delete)
}

fn create(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let (head, balancer) = tenancy.draft::<ClassicBalancer, ClassicBalancer>(call, call.object()?)?;
    let ([subnet_id], nsg_ids) = (balancer.subnet_ids.clone(), balancer.network_security_group_ids.clone());
    let vnic = VnicRequest { subnet_id, nsg_ids, ..VnicRequest::default() }.admit(tenancy, call, None)?;
    tenancy.store.insert(head.child::<Vnic>(&format!("VNIC for LB {}", head.id)), vnic);
    tenancy.provision(head, balancer);
    Ok(accepted(call))
}

fn delete(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let balancer = tenancy.find::<ClassicBalancer>(call, call.id())?;
    if balancer.is_delete_protection_enabled {
        return Err(ApiError::conflict("The load balancer has delete protection"));
    }
    endpoints::delete::<ClassicBalancer>(tenancy, call).map(|_| accepted(call))
}

/// The reply names a work request, and not the balancer.
fn accepted(call: &Call) -> Reply {
    Reply::empty().header(work::HEADER, &new_ocid("loadbalancerworkrequest", Some(&call.region)))
}
