use std::net::Ipv4Addr;
use std::sync::Arc;

use async_trait::async_trait;
use hcloud::models::{
    ApplyToResourcesRequest, AttachServerToNetworkRequest, CreateServerRequest, CreateServerRequestFirewalls,
    CreateServerRequestPublicNet, RemoveFromResourcesRequest, ReplaceServerRequest,
};
use serde_json::json;
use talos_cloud_core::{Diff, Error, ErrorClass, Found, Lifetime, Progress, Resource, Result, Secret};

use super::firewall::server_target;
use super::workloads;
use crate::api::{Api, Attachment, Firewall, Id, PrimaryIp, Server, ServerStatus};
use crate::labels::{self, Labels};
use crate::project::{Project, found};

/// The nodes' servers. One is created switched off, so that Talos first boots with its private address in place.
pub struct Servers(pub Arc<Project>);

#[derive(Clone)]
pub struct ServerSpec {
    pub labels: Labels,
    pub network: Id,
    pub address: Ipv4Addr,
    pub firewall: Option<Id>,
    /// Only for a server that is missing, so that one that exists depends on no image.
    pub order: Option<Order>,
}

#[derive(Clone)]
pub struct Order {
    pub offers: Vec<Offer>,
    pub image: Id,
    pub placement_group: Id,
    pub ssh_key: String,
    pub has_ipv4: bool,
    /// Those of the node's last server.
    pub primary_ips: Vec<PrimaryIp>,
    pub user_data: Option<Secret>,
}

/// A server type that is in stock somewhere.
#[derive(Clone)]
pub struct Offer {
    pub server_type: String,
    pub location: String,
}

/// In the order in which they must be done.
#[derive(Clone, Copy)]
enum Repair {
    ApplyFirewall(Id),
    /// Hetzner admits whatever any of a server's firewalls does.
    RemoveFirewall(Id),
    Label,
    Attach,
    PowerOn,
}

impl Repair {
    fn all(spec: &ServerSpec, server: &Server) -> Vec<Self> {
        let firewalls = server.public_net.firewalls.as_ref();
        let has = |firewall| firewalls.map(|all| all.iter().any(|each| each.id == firewall));
        let former = server.labels.get(labels::FIREWALL).and_then(|id| id.parse().ok());
        let apply = spec.firewall.filter(|id| has(*id) == Some(false));
        let remove = former.filter(|id| spec.firewall.is_some_and(|wanted| wanted != *id) && has(*id) == Some(true));
        let repairs = [
            (Self::Label, !labels::includes(&server.labels, &spec.labels)),
            (Self::Attach, server.address_in(spec.network).is_none()),
            (Self::PowerOn, server.status == ServerStatus::Off),
        ];
        let repairs = repairs.into_iter().filter_map(|(repair, is_needed)| is_needed.then_some(repair));
        apply.map(Self::ApplyFirewall).into_iter().chain(remove.map(Self::RemoveFirewall)).chain(repairs).collect()
    }

    fn describe(self, spec: &ServerSpec) -> String {
        match self {
            Self::Label => "set its labels".to_owned(),
            Self::RemoveFirewall(id) => format!("take off the former firewall {id}"),
            Self::ApplyFirewall(_) => "apply the firewall".to_owned(),
            Self::Attach => format!("join the network as {}", spec.address),
            Self::PowerOn => "power on".to_owned(),
        }
    }
}

impl Servers {
    async fn repair(&self, spec: &ServerSpec, mut server: Server, progress: &Progress) -> Result<Server> {
        let (api, id) = (&self.0.api, server.id);
        // A successful action leaves the server as it says, and looking again would cost a request for each node.
        for repair in Repair::all(spec, &server) {
            progress.note(repair.describe(spec));
            match repair {
                Repair::Label => {
                    let labels = Some(server.labels.into_iter().chain(spec.labels.clone()).collect());
                    server = api.replace(id, &ReplaceServerRequest { labels, name: None }).await?;
                }
                Repair::ApplyFirewall(firewall) => {
                    let request = ApplyToResourcesRequest::new(vec![server_target(id)]);
                    api.act::<Firewall>(firewall, "apply_to_resources", &request).await?;
                    server = api.refresh(id).await?;
                }
                Repair::RemoveFirewall(former) => {
                    let request = RemoveFromResourcesRequest::new(vec![server_target(id)]);
                    match api.begin::<Firewall>(former, "remove_from_resources", &request).await {
                        // Its owner applies it too.
                        Err(failure) if failure.is("firewall_managed_by_label_selector") => {}
                        reply => api.wait(reply?.into_actions()).await?,
                    }
                }
                Repair::Attach => {
                    self.attach(spec, id).await?;
                    server.private_net.push(Attachment {
                        network: spec.network,
                        ip: Some(spec.address),
                        alias_ips: vec![],
                    });
                }
                Repair::PowerOn => {
                    api.switch::<Server>(id, "poweron").await?;
                    server.status = ServerStatus::Running;
                }
            }
        }
        Ok(server)
    }

    async fn attach(&self, spec: &ServerSpec, server: Id) -> Result<()> {
        let (api, ip) = (&self.0.api, Some(spec.address.to_string()));
        let request = AttachServerToNetworkRequest { ip, ..AttachServerToNetworkRequest::new(spec.network) };
        match api.begin::<Server>(server, "attach_to_network", &request).await {
            // The network may take a moment to let go of a deleted server's address.
            Err(failure) if failure.is("ip_not_available") && self.0.recent.has_released(spec.address) => {
                Err(failure.error.with_class(ErrorClass::Conflict))
            }
            reply => Ok(api.wait(reply?.into_actions()).await?),
        }
    }
}

#[async_trait]
impl Resource for Servers {
    const KIND: &'static str = "server";
    const LIFETIME: Lifetime = Lifetime::Machine;
    type Spec = ServerSpec;
    type State = Server;

    async fn list(&self) -> Result<Vec<Found<Server>>> {
        let Project { api, recent, .. } = &*self.0;
        let mut servers = self.0.list::<Server>(false).await?;
        servers.retain(|server| !recent.is_deleted(server.state.id) && !workloads::is_autoscaled(&server.state.labels));
        for id in recent.unlisted(servers.iter().map(|server| server.state.id)) {
            servers.extend(api.get(id).await?.map(found));
        }
        Ok(servers)
    }

    async fn find(&self, name: &str) -> Result<Option<Found<Server>>> {
        Ok(self.0.find::<Server>(name).await?.filter(|server| !self.0.recent.is_deleted(server.state.id)))
    }

    fn diff(&self, spec: &ServerSpec, server: &Server) -> Diff {
        let repairs = Repair::all(spec, server).into_iter().map(|repair| repair.describe(spec));
        let steps: Vec<_> =
            transition(server).map(|doing| format!("wait while it is {doing}")).into_iter().chain(repairs).collect();
        if steps.is_empty() { Diff::Same } else { Diff::Update(steps.join(", ")) }
    }

    async fn create(&self, name: &str, spec: &ServerSpec, progress: &Progress) -> Result<Server> {
        let vanished = || Error::permanent("it was deleted during this run").with_hint("run `up` again");
        let order = spec.order.as_ref().ok_or_else(vanished)?;
        let request = CreateServerRequest {
            placement_group: Some(order.placement_group),
            public_net: Some(public_net(order.has_ipv4).into()),
            firewalls: Some(spec.firewall.into_iter().map(CreateServerRequestFirewalls::new).collect()),
            user_data: order.user_data.as_ref().map(|data| data.expose().to_owned()),
            ..base_request(name, order.image, spec.labels.clone(), spec.firewall.unwrap_or_default(), &order.ssh_key)
        };
        let server = create_first_in_stock(&self.0.api, request, &order.primary_ips, &order.offers, progress).await?;
        self.0.recent.note_made(&server);
        self.repair(spec, server, progress).await
    }

    async fn update(&self, spec: &ServerSpec, server: &Server, progress: &Progress) -> Result<Server> {
        let api = &self.0.api;
        progress.note("waiting for its running actions");
        api.settle::<Server>(server.id).await?;
        let mut pauses = api.pauses();
        loop {
            let server: Server = api.refresh(server.id).await?;
            let Some(doing) = transition(&server) else { return self.repair(spec, server, progress).await };
            progress.note(format!("it is {doing}"));
            tokio::time::sleep(pauses.next().unwrap_or_default()).await;
        }
    }

    async fn delete(&self, server: &Server, _: &Progress) -> Result<()> {
        self.0.api.delete::<Server>(server.id).await?;
        self.0.recent.note_deleted(server);
        Ok(())
    }
}

fn transition(server: &Server) -> Option<&'static str> {
    match server.status {
        ServerStatus::Initializing => Some("being created"),
        ServerStatus::Starting => Some("starting"),
        ServerStatus::Stopping => Some("stopping"),
        ServerStatus::Rebuilding => Some("being rebuilt"),
        ServerStatus::Deleting => Some("being deleted"),
        ServerStatus::Running | ServerStatus::Off | ServerStatus::Other => None,
    }
}

/// A server that is switched off and behind its firewall from the start. An [`Offer`] completes it.
pub fn base_request(name: &str, image: Id, labels: Labels, firewall: Id, ssh_key: &str) -> CreateServerRequest {
    CreateServerRequest {
        name: name.to_owned(),
        image: image.to_string(),
        labels: Some(labels),
        firewalls: Some(vec![CreateServerRequestFirewalls::new(firewall)]),
        ssh_keys: Some(vec![ssh_key.to_owned()]),
        public_net: Some(public_net(true).into()),
        start_after_create: Some(false),
        ..Default::default()
    }
}

fn public_net(has_ipv4: bool) -> CreateServerRequestPublicNet {
    CreateServerRequestPublicNet { enable_ipv4: Some(has_ipv4), enable_ipv6: Some(true), ..Default::default() }
}

/// Tries the offers in turn, since the catalogue's word on stock is only a hint.
pub async fn create_first_in_stock(
    api: &Api,
    mut request: CreateServerRequest,
    primary_ips: &[PrimaryIp],
    offers: &[Offer],
    progress: &Progress,
) -> Result<Server> {
    let (mut tried, mut last) = (Vec::new(), Error::new(ErrorClass::OutOfCapacity, "no server type is in stock"));
    for Offer { server_type, location } in offers {
        let instead = if tried.is_empty() { String::new() } else { format!(", as there is no {}", tried.join(" or ")) };
        progress.note(format!("creating a {server_type} in {location}{instead}"));
        (request.server_type, request.location) = (server_type.clone(), Some(location.clone()));
        tried.push(format!("{server_type} in {location}"));
        match create(api, &request, primary_ips).await {
            Err(error) if error.class() == ErrorClass::OutOfCapacity => last = error,
            Err(error) if !error.class().may_pass() => {
                return Err(error.context(format_args!("{server_type} in {location}")));
            }
            outcome => return outcome,
        }
    }
    Err(last.context(format_args!("there is no {}", tried.join(" or "))))
}

async fn create(api: &Api, request: &CreateServerRequest, primary_ips: &[PrimaryIp]) -> Result<Server> {
    // The request's model holds these ids in 32 bits, which is too few.
    let mut body = json!(request);
    primary_ips.iter().for_each(|address| body["public_net"][&address.family] = json!(address.id));
    let (server, actions) = api.begin_create::<Server>(&body).await?;
    match api.wait(actions).await {
        Ok(()) if server.public_addresses().is_empty() => api.refresh(server.id).await,
        Ok(()) => Ok(Server { status: ServerStatus::Off, ..server }),
        Err(failure) => {
            if failure.code.is_some() {
                // It has never run. If Hetzner keeps the remains, they are billed and hold the name.
                api.settle::<Server>(server.id).await?;
                api.delete::<Server>(server.id).await?;
            }
            Err(failure.into())
        }
    }
}
