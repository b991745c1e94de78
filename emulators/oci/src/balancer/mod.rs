//! Network load balancers. Each takes one change at a time, and shows it only when its work request has finished.

pub mod classic;
mod parts;
mod settings;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talos_cloud_emulator_world::BalancerId;

pub use self::settings::{Backend, BackendSet, CheckProtocol, Listener, ListenerProtocol};
use self::settings::{IpVersion, yes};
use crate::error::{ApiError, Result};
use crate::http::{Call, Reply, Routes};
use crate::network::{Subnet, Vnic, VnicRequest, check_groups};
use crate::store::{ACTIVE_STATES, Entry, Head, Kind, Nothing, Ocid, Phase, endpoints};
use crate::tenancy::Tenancy;
use crate::work::{self, BalancerWork, Job};

const UPDATE: &str = "UPDATE_NETWORK_LOAD_BALANCER";

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Balancer {
    subnet_id: Ocid,
    #[serde(default = "yes")]
    is_private: bool,
    #[serde(default)]
    pub is_preserve_source_destination: bool,
    #[serde(default)]
    nlb_ip_version: IpVersion,
    #[serde(default)]
    network_security_group_ids: Vec<Ocid>,
    #[serde(default)]
    pub backend_sets: BTreeMap<String, BackendSet>,
    #[serde(default)]
    pub listeners: BTreeMap<String, Listener>,
    #[serde(skip_serializing)]
    assigned_private_ipv4: Option<Ipv4Addr>,
    #[serde(skip)]
    pub vnic: Ocid,
    #[serde(skip)]
    number: u64,
}

impl Kind for Balancer {
    const NAME: &str = "network_load_balancer";
    const STATES: [&str; 4] = ACTIVE_STATES;
    const FILTERS: &[&str] = &["displayName", "lifecycleState"];
    const STAYS_LISTED: bool = true;

    fn derived(balancer: &Entry<Self>, tenancy: &Tenancy) -> Value {
        let has_addresses = matches!(balancer.head.phase, Phase::Ready | Phase::Updating | Phase::Deleting);
        let vnic = tenancy.store.get::<Vnic>(&balancer.vnic).filter(|_| has_addresses);
        let addresses = vnic.into_iter().flat_map(|vnic| [(vnic.public_ip, true), (Some(vnic.private_ip), false)]);
        let describe = |(address, is_public): (Option<_>, _)| {
            Some(json!({"ipAddress": address?, "isPublic": is_public, "ipVersion": "IPV4"}))
        };
        json!({"ipAddresses": addresses.filter_map(describe).collect::<Value>()})
    }
}

impl Balancer {
    pub fn world_id(&self) -> BalancerId {
        BalancerId(self.number)
    }
}

pub fn routes(routes: Routes) -> Routes {
    let routes = routes
        .get("/networkLoadBalancers", |tenancy, call| endpoints::list::<Balancer>(tenancy, call).map(Reply::collection))
        .post_once("/networkLoadBalancers", create)
        .get("/networkLoadBalancers/{id}", endpoints::get::<Balancer>)
        .put("/networkLoadBalancers/{id}", update)
        .delete("/networkLoadBalancers/{id}", delete)
        .put_once("/networkLoadBalancers/{id}/networkSecurityGroups", set_groups)
        .get("/workRequests/{id}", work::get::<true>)
        .get("/workRequests/{id}/errors", |tenancy, call| {
            tenancy.scope(call)?;
            work::errors::<true>(tenancy, call).map(Reply::collection)
        });
    parts::routes(routes)
}

fn create(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let fields = call.object()?;
    fields.get("displayName").ok_or_else(|| ApiError::missing("displayName"))?;
    let (head, mut balancer) = tenancy.draft::<Balancer, Balancer>(call, fields)?;
    let request = VnicRequest {
        subnet_id: balancer.subnet_id.clone(),
        nsg_ids: balancer.network_security_group_ids.clone(),
        private_ip: balancer.assigned_private_ipv4,
        assign_public_ip: Some(!balancer.is_private),
        ..VnicRequest::default()
    };
    let vnic = request.admit(tenancy, call, None)?;
    balancer.admit(tenancy, call)?;
    balancer.vnic = tenancy.store.insert(head.child::<Vnic>(&format!("VNIC for NLB {}", head.id)), vnic);
    balancer.number = tenancy.world.next_id();
    let id = tenancy.store.insert(head.clone(), balancer);
    let (job, balancer) = (Job { operation: "CREATE_NETWORK_LOAD_BALANCER", duration: 2, failure: None }, id.clone());
    let work = BalancerWork::start(tenancy, call, &head, job, move |tenancy, succeeded| {
        tenancy.store.set_phase(&balancer, if succeeded { Phase::Ready } else { Phase::Failed });
    });
    Ok(tenancy.show::<Balancer>(&id)?.header(work::HEADER, &work))
}

fn update(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let balancer = idle(tenancy, call, "Updating")?;
    let (head, Nothing {}) = tenancy.revise::<Balancer, _>(&balancer.head, call)?;
    Ok(begin(tenancy, call, UPDATE, head, balancer.body.clone()))
}

fn set_groups(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct Request {
        network_security_group_ids: Vec<Ocid>,
    }
    let ids = call.json::<Request>()?.network_security_group_ids;
    let subnet = tenancy.find::<Subnet>(call, &tenancy.find::<Balancer>(call, call.id())?.subnet_id)?;
    check_groups(tenancy, call, &ids, &subnet.vcn_id)?;
    change(tenancy, call, UPDATE, |balancer| {
        balancer.network_security_group_ids = ids;
        Ok(())
    })
}

fn delete(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let balancer = tenancy.find::<Balancer>(call, call.id())?;
    let head =
        if balancer.head.phase == Phase::Failed { balancer } else { idle(tenancy, call, "Deleting")? }.head.clone();
    tenancy.store.set_phase(&head.id, Phase::Deleting);
    let (job, id) = (Job { operation: "DELETE_NETWORK_LOAD_BALANCER", duration: 1, failure: None }, head.id.clone());
    let work = BalancerWork::start(tenancy, call, &head, job, move |tenancy, succeeded| {
        tenancy.store.set_phase(&id, if succeeded { Phase::Deleted } else { Phase::Failed });
    });
    Ok(accepted(&work))
}

/// Checks an edit now, and applies it when its work request finishes.
fn change(
    tenancy: &mut Tenancy,
    call: &Call,
    operation: &'static str,
    edit: impl FnOnce(&mut Balancer) -> Result<()>,
) -> Result<Reply> {
    let Entry { head, body } = idle(tenancy, call, "Updating")?;
    let (head, mut balancer) = (head.clone(), body.clone());
    edit(&mut balancer)?;
    balancer.admit(tenancy, call)?;
    Ok(begin(tenancy, call, operation, head, balancer))
}

fn begin(tenancy: &mut Tenancy, call: &Call, operation: &'static str, head: Head, balancer: Balancer) -> Reply {
    tenancy.store.edit::<Balancer, _>(&head.id, |entry| entry.head.phase = Phase::Updating);
    let job = Job { operation, duration: 1, failure: None };
    accepted(&BalancerWork::start(tenancy, call, &head.clone(), job, move |tenancy, succeeded| {
        let id = head.id.clone();
        if succeeded {
            tenancy
                .store
                .edit::<Vnic, _>(&balancer.vnic, |vnic| vnic.nsg_ids = balancer.network_security_group_ids.clone());
            tenancy.store.edit(&id, |entry| *entry = Entry { head, body: balancer });
        }
        tenancy.store.set_phase(&id, Phase::Ready);
    }))
}

/// The balancer in the path, if it can move to the state `next`.
fn idle<'a>(tenancy: &'a Tenancy, call: &Call, next: &str) -> Result<&'a Entry<Balancer>> {
    match tenancy.find::<Balancer>(call, call.id())?.head.phase {
        Phase::Ready | Phase::Deleted => tenancy.target(call),
        busy => {
            Err(ApiError::conflict(format!("Invalid State Transition of NLB lifeCycle state from {busy:?} to {next}")))
        }
    }
}

fn accepted(work: &str) -> Reply {
    Reply::empty().status(202).header(work::HEADER, work)
}
