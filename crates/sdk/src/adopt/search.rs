//! Finds the cluster that the secrets fit. One control plane is looked for, and it tells which machines are the rest.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use futures::future::join_all;
use talos_cloud_core::spec::{Host, Role};
use talos_cloud_core::{Candidate, Endpoints, Error, ErrorClass, NodeName, Problems, Result, TalosVersion};
use talos_cloud_kube::{Kubernetes, NodeReport};
use talos_cloud_talos::{MachineConfig, Secrets};
use talos_cloud_talos_api::Client;
use url::Url;

use crate::Cluster;
use crate::nodes::{Examined, examine};
use crate::reach::{Reach, first_success};

/// A cluster of which every node has answered under the given keys.
pub(super) struct Live {
    /// As the control planes spell them.
    pub secrets: Secrets,
    pub talos: TalosVersion,
    /// A control plane's.
    pub config: MachineConfig,
    pub endpoint: (Host, u16),
    pub nodes: Vec<LiveNode>,
    pub kubernetes: Kubernetes,
}

pub(super) struct LiveNode {
    pub name: NodeName,
    pub candidate: Candidate,
    pub report: NodeReport,
    pub examined: Examined,
    pub system_disk: Option<String>,
    pub config: MachineConfig,
}

pub(super) struct Search<'a> {
    cluster: &'a Cluster,
    candidates: Vec<Candidate>,
    /// The file lists the machines, so each must be a node, and has the name that it must have.
    are_listed: bool,
    keys: Vec<(Secrets, Reach)>,
}

/// A control plane that has accepted one of the bundles.
struct Door<'a> {
    candidate: &'a Candidate,
    secrets: &'a Secrets,
    reach: &'a Reach,
    client: Client,
    talos: TalosVersion,
    config: MachineConfig,
}

impl<'a> Search<'a> {
    pub fn new(
        cluster: &'a Cluster,
        candidates: Vec<Candidate>,
        are_listed: bool,
        bundles: Vec<Secrets>,
    ) -> Result<Self> {
        let keys = bundles.into_iter().map(|secrets| Ok((secrets.clone(), cluster.reach(secrets)?)));
        Ok(Self { cluster, candidates, are_listed, keys: keys.collect::<Result<_>>()? })
    }

    pub async fn run(&self) -> Result<Live> {
        let door = self.door().await?;
        check_keys(&door.config, door.secrets).map_err(|error| error.context(&door.candidate.name))?;
        door.reach.add_control_plane(&door.candidate.machine);
        let endpoint = endpoint_of(&door.config)?;
        let members = door.client.etcd_members().await.map_err(|error| unwell(error, "etcd does not answer"))?;
        let members: BTreeSet<_> = members.into_iter().map(|member| member.hostname).collect();
        let kubernetes = self.kubernetes(&door, &endpoint).await?;

        let (mut problems, mut visits) = (Problems::default(), Vec::new());
        let reports = kubernetes.nodes().await?;
        for name in members.iter().filter(|name| !reports.contains_key(*name)) {
            let error = Error::refused(format!("the etcd member `{name}` is no Node in Kubernetes"));
            problems.add(error.with_hint("let it join, or take it out with `talosctl etcd remove-member`"));
        }
        let mut unmatched: Vec<_> = self.candidates.iter().filter(|it| it.network == door.candidate.network).collect();
        for (name, report) in reports {
            let role = if members.contains(&name) { Role::ControlPlane } else { Role::Worker };
            let found = problems.check(self.machine_of(&name, &report, &mut unmatched));
            if let Some((name, candidate)) = found.filter(|(_, candidate)| !candidate.is_autoscaled) {
                visits.push(self.visit(&door, (name, role), candidate, report));
            }
        }
        for Candidate { name, .. } in unmatched.into_iter().filter(|_| self.are_listed) {
            let error = Error::refused(format!("the file lists {name}, which is no Node of the cluster"));
            problems.add(error.with_hint("adopt the cluster as it is, and add machines afterwards"));
        }
        let nodes: Vec<_> = join_all(visits).await.into_iter().filter_map(|node| problems.check(node)).collect();
        problems.finish()?;
        let secrets = door.config.secrets().unwrap_or_else(|_| door.secrets.clone());
        Ok(Live { secrets, talos: door.talos, config: door.config, endpoint, nodes, kubernetes })
    }

    async fn door(&self) -> Result<Door<'_>> {
        let failures = &Mutex::new(Vec::<Error>::new());
        let seen = || failures.lock().unwrap_or_else(PoisonError::into_inner);
        let (likely, others): (Vec<_>, Vec<_>) = self.candidates.iter().partition(|candidate| candidate.is_likely);
        for tier in [likely, others] {
            let knocks = tier.into_iter().map(|candidate| async move {
                let outcome = self.knock(candidate).await.map_err(|error| error.context(&candidate.name));
                outcome.inspect_err(|error| seen().push(error.clone()))
            });
            if let Ok(door) = first_success(knocks.collect()).await {
                return Ok(door);
            }
            let is_telling = |error: &&Error| !error.class().may_pass();
            if let Some(error) = seen().iter().filter(is_telling).min_by_key(|it| it.class() == ErrorClass::Refused) {
                return Err(error.clone());
            }
        }
        let error = match seen().first() {
            Some(cause) => Error::refused(format!("no control plane answers: {}", cause.message())),
            None => Error::refused("there is no running machine to adopt"),
        };
        Err(error
            .with_hint("check the credentials, and that this machine may dial the control planes on TCP port 50000"))
    }

    async fn knock<'s>(&'s self, candidate: &'s Candidate) -> Result<Door<'s>> {
        let name = &self.cluster.definition.spec.name;
        for (secrets, reach) in &self.keys {
            let client = match reach.node(&candidate.machine).await {
                Err(error) if error.class() == ErrorClass::Refused => continue,
                outcome => outcome?,
            };
            let talos = client.version().await?.parse()?;
            let config = parse(client.machine_config().await?.expose(), &talos)?;
            let own_name = config.cluster_name().unwrap_or_default();
            if config.role() == Role::Worker {
                return Err(Error::transient("it is a worker"));
            }
            if self.keys.len() > 1 && !self.are_listed && own_name.replace('.', "-") != name.prefix() {
                let error = Error::input(format!("the state has several clusters, and this one is called {own_name}"));
                return Err(error.with_hint("let `name` say which one to adopt"));
            }
            return Ok(Door { candidate, secrets, reach, client, talos, config });
        }
        Err(Error::refused("the secrets do not fit: it belongs to another cluster, or is in maintenance mode")
            .with_hint("give the secrets that this cluster was made with. Nothing was changed"))
    }

    async fn kubernetes(&self, door: &Door<'_>, (host, port): &(Host, u16)) -> Result<Kubernetes> {
        let mut endpoints = Endpoints::only(host.clone(), *port);
        // In a cloud the endpoint is mostly private, and from here that address would be a stranger's.
        if !self.are_listed {
            endpoints.public = door.candidate.fronts.iter().copied().map(Host::Address).collect();
            endpoints.port = Endpoints::USUAL_PORT;
        }
        door.reach.any_kubernetes(&endpoints).await.map_err(|error| unwell(error, "Kubernetes does not answer"))
    }

    fn machine_of<'c>(
        &self,
        name: &str,
        report: &NodeReport,
        unmatched: &mut Vec<&'c Candidate>,
    ) -> Result<(NodeName, &'c Candidate)> {
        let has_address = |Candidate { machine, .. }: &&Candidate| {
            machine.public.iter().chain(&machine.private).any(|address| report.addresses.contains(address))
        };
        let position =
            unmatched.iter().position(has_address).or_else(|| unmatched.iter().position(|it| it.name == name));
        let Some(candidate) = position.map(|position| unmatched.remove(position)) else {
            let at = report.addresses.first().map(|address| format!(" at {address}")).unwrap_or_default();
            let lack = if self.are_listed { "the file lacks" } else { "is no machine in the cluster's network" };
            let error = Error::refused(format!("the cluster has the Node {name}{at}, which {lack}"));
            return Err(error.with_hint("every node must be adopted. If its machine is gone: `kubectl delete node`"));
        };
        if self.are_listed && candidate.name != name {
            let error =
                Error::refused(format!("the machine that the file calls {} is the Node {name}", candidate.name));
            return Err(error.with_hint(format!("a node keeps its name: write `name: {name}`")));
        }
        Ok((NodeName::new(name).map_err(|error| error.with_class(ErrorClass::Refused))?, candidate))
    }

    async fn visit(
        &self,
        door: &Door<'_>,
        (name, role): (NodeName, Role),
        candidate: &Candidate,
        report: NodeReport,
    ) -> Result<LiveNode> {
        let look = async {
            let is_dialled = self.are_listed || candidate.machine.private.is_none();
            let way = if is_dialled { Role::ControlPlane } else { role };
            let examined = async { examine(door.reach.client(way, &candidate.machine).await?, role).await };
            let examined = examined.await.map_err(|error| unwell(error, "it cannot be reached"))?;
            if examined.version != door.talos {
                let (own, other) = (&examined.version, &door.candidate.name);
                let error = Error::refused(format!("it runs Talos {own}, and {other} runs {}", door.talos));
                return Err(error.with_hint("finish that upgrade first"));
            }
            let config = parse(examined.config.expose(), &door.talos)?;
            check_keys(&config, door.secrets)?;
            if config.role() != role {
                return Err(unwell(Error::refused("it is no member of etcd"), "it is a control plane"));
            }
            if report.boot_id.as_ref().is_some_and(|id| *id != examined.boot_id) {
                return Err(unwell(Error::refused("its Node is of another machine or boot"), "its kubelet is silent"));
            }
            Ok((examined, config))
        };
        let (examined, config) = look.await.map_err(|error| error.context(format_args!("node {name}")))?;
        let system_disk = examined.client.inventory().await.ok().and_then(|inventory| inventory.system_disk);
        Ok(LiveNode { name, candidate: candidate.clone(), report, examined, system_disk, config })
    }
}

fn parse(config: &str, talos: &TalosVersion) -> Result<MachineConfig> {
    talos_cloud_talos::compatibility::check(talos, &talos_cloud_talos::compatibility::default_kubernetes(talos))?;
    // The parser's message may quote the config.
    MachineConfig::parse("its config", config, talos).map_err(|_| {
        Error::permanent(format!("its config has fields that this program does not know of Talos {talos}"))
    })
}

fn check_keys(config: &MachineConfig, secrets: &Secrets) -> Result<()> {
    match &config.secrets_unlike(secrets)[..] {
        [] => Ok(()),
        paths => Err(Error::refused(format!("the secrets do not fit: its config has another {}", paths.join(", ")))
            .with_hint("if keys were rotated since, give a control plane's present config. Nothing was changed")),
    }
}

fn endpoint_of(config: &MachineConfig) -> Result<(Host, u16)> {
    let read = |url: Url| {
        let host = Host::try_from(url.host_str()?.trim_matches(['[', ']']).to_owned()).ok()?;
        Some((host, url.port_or_known_default()?))
    };
    let endpoint = config.endpoint().and_then(|url| url.parse().ok()).and_then(read);
    endpoint.ok_or_else(|| Error::refused("the cluster's endpoint is not a URL with a name or an address"))
}

fn unwell(cause: Error, what: &str) -> Error {
    cause
        .context(what)
        .with_class(ErrorClass::Refused)
        .with_hint("only a whole, healthy cluster is adopted: mend it first")
}
