//! The Talos API: who may call what, and which handler answers.

mod apply;
mod etcd;
mod listener;
mod machine;
mod peer;
mod proxy;
mod reset;
mod resources;
mod tls;
mod trustd;
mod upgrade;
mod wire;

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use tonic::Status;

pub(crate) use self::listener::{open_early, serve, serve_maintenance};
pub(crate) use self::peer::Peer;
pub(crate) use self::trustd::serve as serve_trustd;
use crate::node::{Ending, Node};

const PORT: u16 = 50000;
const MAX_MESSAGE_BYTES: usize = 32 << 20;

const ADMIN: &[&str] = &["os:admin"];
const OPERATORS: &[&str] = &["os:admin", "os:operator"];
const READERS: &[&str] = &["os:admin", "os:operator", "os:reader"];
const ETCD_READERS: &[&str] = &["os:admin", "os:operator", "os:reader", "os:etcd:backup"];

/// The methods that change a node, whether or not they are emulated.
const WRITES: &str = "ApplyConfiguration BlockDeviceWipe Bootstrap Create Destroy EtcdAlarmDisarm EtcdDefragment \
    EtcdForfeitLeadership EtcdLeaveCluster EtcdRecover EtcdRemoveMemberByID ImagePull Install MetaDelete MetaWrite \
    Pull Reboot Reset Restart Rollback ServiceRestart ServiceStart ServiceStop Shutdown Update Upgrade";

#[derive(Clone)]
struct Call {
    /// Such as `/machine.MachineService/Version`.
    path: String,
    body: Bytes,
    /// The organisations in the caller's certificate.
    roles: Vec<String>,
}

/// Encoded messages, which lack the field that says which node they are from.
type Reply = Result<Vec<Vec<u8>>, Status>;

impl Call {
    fn method(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    fn is_write(&self) -> bool {
        let dry_run = self.method() == "ApplyConfiguration"
            && self.decode::<wire::ApplyRequest>().is_ok_and(|apply| apply.dry_run);
        !dry_run && self.has_writing_method()
    }

    fn has_writing_method(&self) -> bool {
        WRITES.split(' ').any(|write| write == self.method())
    }

    fn is_resource_call(&self) -> bool {
        self.path.starts_with("/cosi.")
    }

    /// Whether the reply is one list with a message from each node, as opposed to messages on their own.
    fn has_listed_reply(&self) -> bool {
        let is_stream = ["EtcdSnapshot", "Kubeconfig", "Read"].contains(&self.method());
        !self.is_resource_call() && !is_stream && self.newer_service().is_none()
    }

    /// The name of its service, if that came with 1.13.
    fn newer_service(&self) -> Option<&str> {
        self.path.split('/').find(|name| ["machine.ImageService", "machine.LifecycleService"].contains(name))
    }

    fn decode<T: Message + Default>(&self) -> Result<T, Status> {
        T::decode(self.body.clone()).map_err(|error| Status::internal(format!("error unmarshalling request: {error}")))
    }

    fn require(&self, roles: &[&str]) -> Result<(), Status> {
        let allowed = self.roles.iter().any(|role| roles.contains(&role.as_str()));
        if allowed { Ok(()) } else { Err(Status::permission_denied("not authorized")) }
    }
}

/// What `node` itself answers.
async fn answer(node: &Arc<Node>, call: &Call) -> Reply {
    if let Some(service) = call.newer_service().filter(|_| !node.release.since(13)) {
        return Err(Status::unimplemented(format!("unknown service {service}")));
    }
    let in_maintenance = node.config().is_none();
    // Until 1.13 maintenance mode has a server of its own, with few methods.
    if in_maintenance && !node.release.since(13) && !call.is_resource_call() {
        match call.method() {
            "ApplyConfiguration" | "Disks" => {}
            "Version" | "Reset" | "Upgrade" => {
                return Err(Status::unimplemented("API is not implemented in maintenance mode"));
            }
            other => return Err(Status::unimplemented(format!("method {other} not implemented"))),
        }
    }
    call.require(match call.method() {
        "ApplyConfiguration" if in_maintenance => READERS,
        "EtcdMemberList" | "EtcdStatus" => ETCD_READERS,
        "ImagePull" | "Pull" | "Reboot" | "ServiceRestart" => OPERATORS,
        "EtcdSnapshot" => &["os:admin", "os:operator", "os:etcd:backup"],
        "Kubeconfig" | "Read" | "Copy" => ADMIN,
        _ if call.has_writing_method() => ADMIN,
        _ => READERS,
    })?;
    match call.path.as_str() {
        "/machine.MachineService/ApplyConfiguration" => one(apply::apply(node, &call.decode()?)?),
        "/machine.MachineService/Bootstrap" => one(machine::bootstrap(node, &call.decode()?).await?),
        "/machine.MachineService/EtcdForfeitLeadership" => one(etcd::forfeit_leadership(node).await?),
        "/machine.MachineService/EtcdLeaveCluster" => one(etcd::leave(node).await?),
        "/machine.MachineService/EtcdMemberList" => one(etcd::members(node, &call.decode()?).await?),
        "/machine.MachineService/EtcdRecover" => one(etcd::recover(node, call.decode()?)?),
        "/machine.MachineService/EtcdRemoveMemberByID" => one(etcd::remove_member(node, &call.decode()?).await?),
        "/machine.MachineService/EtcdSnapshot" => etcd::snapshot(node).await,
        "/machine.MachineService/EtcdStatus" => one(etcd::status(node).await?),
        "/machine.MachineService/ImagePull" => one(upgrade::pull_legacy(node, &call.decode()?)?),
        "/machine.MachineService/Kubeconfig" => one(machine::kubeconfig(node)?),
        "/machine.MachineService/Read" => one(machine::read(node, &call.decode::<wire::Name>()?.name)?),
        "/machine.MachineService/Reboot" => {
            node.end(Ending::Reboot);
            one(())
        }
        "/machine.MachineService/Reset" => one(reset::reset(node, call.decode()?)?),
        "/machine.MachineService/ServiceList" => one(machine::services(node)),
        "/machine.MachineService/ServiceRestart" => {
            one(machine::restart_service(node, &call.decode::<wire::Name>()?.name)?)
        }
        "/machine.MachineService/Upgrade" => one(upgrade::legacy(node, &call.decode()?).await?),
        "/machine.MachineService/Version" => one(machine::version(node)),
        "/machine.ImageService/Pull" => upgrade::pull(node, call.decode()?),
        "/machine.LifecycleService/Upgrade" => upgrade::install(node, call.decode()?).await,
        "/storage.StorageService/Disks" => one(machine::disks(node)),
        "/cosi.resource.State/Get" => one(resources::get(node, call)?),
        "/cosi.resource.State/List" => Ok(resources::list(node, call)?.iter().map(Message::encode_to_vec).collect()),
        path => Err(not_emulated(path)),
    }
}

fn one(message: impl Message) -> Reply {
    Ok(vec![message.encode_to_vec()])
}

fn not_emulated(what: &str) -> Status {
    Status::unimplemented(format!("the sandbox does not emulate {what}"))
}

/// How gRPC reports a Go error that has no status.
fn unknown(error: impl Into<anyhow::Error>) -> Status {
    Status::unknown(format!("{:#}", error.into()))
}
