use futures::FutureExt;
use talos_cloud_core::spec::{Delivery, Role};
use talos_cloud_core::{ErrorClass, Machine, Result, TalosVersion};
use talos_cloud_talos::{Effect, MachineConfig};
use talos_cloud_talos_api::{Client, EtcdMember, MachineStage, MachineStatus, Service};

use crate::reach::{Reach, first_success};

/// What one look at a node showed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Sight<T = Facts> {
    /// The text is the last error.
    Silent(String),
    Maintenance,
    /// It answers under the cluster's authority.
    Configured(T),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Facts {
    pub version: String,
    pub status: MachineStatus,
    pub services: Vec<Service>,
    /// As its own etcd lists them. Empty unless that is running.
    pub members: Vec<EtcdMember>,
    /// The gravest difference from the config that it was compared with.
    pub drift: Option<Effect>,
}

impl Facts {
    pub fn service(&self, id: &str) -> Option<&Service> {
        self.services.iter().find(|service| service.id == id)
    }

    /// Asked about an etcd that does not run, a node goes on dialling it until the caller gives up.
    pub fn etcd_runs(&self) -> bool {
        self.service("etcd").is_some_and(|etcd| etcd.state == "Running")
    }

    /// With an empty data folder, etcd stays in this state until it is bootstrapped or finds a cluster to join.
    pub fn awaits_a_cluster(&self) -> bool {
        self.service("etcd").is_some_and(|etcd| etcd.state == "Preparing")
    }

    /// An etcd with no data looks for a cluster for half an hour, and then stays down until the next boot.
    pub fn etcd_gave_up(&self) -> bool {
        self.service("etcd")
            .is_some_and(|etcd| etcd.state == "Failed" && etcd.detail.contains("failed to build initial etcd cluster"))
    }

    /// Why Talos is not fully up on the node, apart from etcd's membership. Kubernetes's view is checked separately.
    pub fn ailment(&self, role: Role) -> Option<String> {
        if self.status.stage == MachineStage::Installing {
            return Some(format!("installing Talos{}", self.unmet()));
        }
        let needed: &[_] = if role == Role::ControlPlane { &["etcd", "kubelet"] } else { &["kubelet"] };
        for id in needed {
            match self.service(id) {
                Some(service) if service.healthy => {}
                Some(service) => return Some(service.to_string()),
                None => return Some(format!("{}; {id} has not started{}", self.status.stage, self.unmet())),
            }
        }
        // An extension that waits for its config holds up the boot sequence.
        let stuck =
            self.services.iter().find(|service| !matches!(service.state.as_str(), "Running" | "Finished" | "Skipped"));
        (self.status.stage != MachineStage::Running).then(|| match stuck {
            Some(service) => format!("{}; {service}", self.status.stage),
            None => format!("{}{}", self.status.stage, self.unmet()),
        })
    }

    /// The container runtime needs the system disk.
    fn may_install_unattended(&self) -> bool {
        self.status.stage == MachineStage::Booting
            && !self.service("cri").is_some_and(|runtime| runtime.healthy)
            && self.version.parse::<TalosVersion>().is_ok_and(|version| version.release() >= (1, 14))
    }

    fn unmet(&self) -> String {
        self.status.unmet.first().map(|(name, reason)| format!(" ({name}: {reason})")).unwrap_or_default()
    }
}

/// Looks at a node, and compares its config with `expected` if that is given.
pub(crate) async fn look(
    reach: &Reach,
    machine: &Machine,
    way: (Role, Delivery),
    expected: Option<(&MachineConfig, &TalosVersion)>,
) -> Sight {
    look_with(reach, machine, way, |client| async move { facts(&client, expected).await }).await
}

/// Finds the way to a node, and asks it there if it is configured.
pub(super) async fn look_with<T, F: Future<Output = Result<T>>>(
    reach: &Reach,
    machine: &Machine,
    (role, delivery): (Role, Delivery),
    ask: impl Fn(Client) -> F,
) -> Sight<T> {
    let directly = async || match reach.node(machine).await {
        Ok(client) => ask(client).await.map(Sight::Configured),
        Err(untrusted) if untrusted.class() == ErrorClass::Refused => match stage_without_credentials(reach, machine)
            .await
        {
            Ok(MachineStage::Maintenance) => Ok(Sight::Maintenance),
            Ok(stage) => Ok(Sight::Silent(stage.to_string())),
            Err(_) => Err(untrusted.context("it is not in maintenance mode, and its certificate is not the cluster's")),
        },
        Err(error) => Err(error),
    };
    let through_control_plane = async { ask(reach.worker(machine).await?).await.map(Sight::Configured) };
    let sight = match (role, delivery) {
        (Role::ControlPlane, _) => directly().await,
        (Role::Worker, Delivery::UserData) => through_control_plane.await,
        // Nothing forwards to a machine in maintenance mode. Trying both at once costs a dead one a single timeout.
        (Role::Worker, _) => first_success(vec![through_control_plane.left_future(), directly().right_future()]).await,
    };
    sight.unwrap_or_else(|error| Sight::Silent(error.message().to_owned()))
}

async fn stage_without_credentials(reach: &Reach, machine: &Machine) -> Result<MachineStage> {
    Ok(reach.node_in_maintenance(machine).await?.machine_status().await?.stage)
}

pub(super) async fn facts(client: &Client, expected: Option<(&MachineConfig, &TalosVersion)>) -> Result<Facts> {
    let drift = async {
        let Some((expected, talos)) = expected else { return Ok(None) };
        let live = MachineConfig::parse("the node's config", client.machine_config().await?.expose(), talos);
        let changes = live.map(|live| live.changes_to(expected)).unwrap_or_default();
        Ok(changes.iter().map(|change| expected.effect_of(change)).max())
    };
    // One call comes first, as each to a worker that is still silent costs a control plane a dial.
    let version = client.version().await?;
    let (status, services, drift) = futures::try_join!(client.machine_status(), client.services(), drift)?;
    let mut facts = Facts { version, status, services, members: Vec::new(), drift };
    if facts.may_install_unattended()
        && let Some(status) = client.unattended_install().await?
    {
        facts.status = status;
    }
    if facts.etcd_runs() {
        // A learner cannot answer this, and the rest of the look is still worth having.
        facts.members = client.etcd_members().await.unwrap_or_default();
    }
    Ok(facts)
}
