use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use http::uri::PathAndQuery;
use hyper_util::rt::TokioIo;
use prost::Message;
use talos_cloud_core::{Error, ErrorClass, Result, Secret};
use tokio::net::TcpStream;
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};
use tonic_prost::ProstCodec;

use crate::messages::{self, Reply};
use crate::{Trust, resources};

const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// Writes do more than reads: `Bootstrap` alone may wait 5 s for the clock.
const WRITE_PATIENCE: u32 = 6;

/// One connection to one node. It is never reopened: a node's certificate changes as it leaves maintenance mode.
#[derive(Clone)]
pub struct Client {
    channel: Channel,
    /// The node that the dialled one forwards to.
    forward_to: Option<IpAddr>,
    answer: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MachineStatus {
    pub stage: MachineStage,
    /// Why Talos does not count the node as ready, as name and reason.
    pub unmet: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MachineStage {
    Unknown,
    Booting,
    Installing,
    Maintenance,
    Running,
    Rebooting,
    ShuttingDown,
    Resetting,
    Upgrading,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub id: String,
    /// Talos's word, such as `Waiting`, `Preparing` or `Running`.
    pub state: String,
    pub healthy: bool,
    /// The failing health check's message, or else the last event.
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EtcdMember {
    /// Empty until the member has started.
    pub hostname: String,
    pub is_learner: bool,
}

impl Client {
    /// Speaks to the node at the other end of `stream`. A node that fails `trust` gives a `Refused` error.
    pub async fn open(stream: TcpStream, address: IpAddr, trust: &Trust, answer: Duration) -> Result<Self> {
        let open = async {
            let mut stream = Some(TokioIo::new(trust.handshake(address, stream).await?));
            let once = tower::service_fn(move |_| std::future::ready(stream.take().ok_or("the connection has ended")));
            // The stream is encrypted already; tonic must not try that again.
            let channel = Endpoint::from_static("http://talos").connect_with_connector(once).await;
            channel.map_err(|cause| Error::from_cause(ErrorClass::Transient, &cause))
        };
        let channel = tokio::time::timeout(answer, open).await.map_err(|_| Error::transient("no answer to TLS"))??;
        Ok(Self { channel, forward_to: None, answer })
    }

    /// Reaches another node through this one, which must be a control plane.
    #[must_use]
    pub fn forwarding_to(&self, node: IpAddr) -> Self {
        Self { forward_to: Some(node), ..self.clone() }
    }

    /// Works in maintenance mode too, on every version.
    pub async fn machine_status(&self) -> Result<MachineStatus> {
        use MachineStage::*;
        let spec: resources::MachineStatusSpec =
            self.resource("runtime", "MachineStatuses.runtime.talos.dev", "machine").await?;
        let stages =
            [Unknown, Booting, Installing, Maintenance, Running, Rebooting, ShuttingDown, Resetting, Upgrading];
        let stage = usize::try_from(spec.stage).ok().and_then(|number| stages.get(number).copied()).unwrap_or(Unknown);
        let unmet = spec.status.into_iter().flat_map(|status| status.unmet_conditions);
        Ok(MachineStatus { stage, unmet: unmet.map(|condition| (condition.name, condition.reason)).collect() })
    }

    /// The config that the node runs, with its keys.
    pub async fn machine_config(&self) -> Result<Secret> {
        let spec: resources::MachineConfigSpec =
            self.resource("config", "MachineConfigs.config.talos.dev", "v1alpha1").await?;
        Ok(Secret::new(spec.yaml_marshalled))
    }

    pub async fn version(&self) -> Result<String> {
        let reply = self.read::<messages::VersionReply>("/machine.MachineService/Version", ()).await?;
        Ok(reply.version.unwrap_or_default().tag)
    }

    pub async fn services(&self) -> Result<Vec<Service>> {
        let reply = self.read::<messages::ServiceListReply>("/machine.MachineService/ServiceList", ()).await?;
        Ok(reply.services.into_iter().map(Service::from).collect())
    }

    /// The members as this node's own etcd knows them.
    pub async fn etcd_members(&self) -> Result<Vec<EtcdMember>> {
        let request = messages::EtcdMemberListRequest { query_local: true };
        let reply =
            self.read::<messages::EtcdMemberListReply>("/machine.MachineService/EtcdMemberList", request).await?;
        let member =
            |member: messages::EtcdMember| EtcdMember { hostname: member.hostname, is_learner: member.is_learner };
        Ok(reply.members.into_iter().map(member).collect())
    }

    /// Gives a node in maintenance mode its config, and returns Talos's warnings.
    pub async fn apply_first_config(&self, config: &Secret) -> Result<Vec<String>> {
        self.apply_config(config, messages::APPLY_MODE_AUTO).await
    }

    /// Replaces a running node's config. Talos refuses a change that needs a reboot.
    pub async fn apply_config_in_place(&self, config: &Secret) -> Result<Vec<String>> {
        self.apply_config(config, messages::APPLY_MODE_NO_REBOOT).await
    }

    async fn apply_config(&self, config: &Secret, mode: i32) -> Result<Vec<String>> {
        let request = messages::ApplyConfigurationRequest { data: config.expose().into(), mode };
        let path = "/machine.MachineService/ApplyConfiguration";
        match self.call::<messages::ApplyConfigurationReply>(path, request, self.answer * WRITE_PATIENCE).await {
            Ok(reply) => Ok(reply.into_message().map_err(Error::transient)?.warnings),
            // Talos 1.12 gives a config that it cannot parse no code of its own.
            Err(status) if status.code() == Code::Unknown && status.message().contains("failed to parse config") => {
                Err(Error::permanent(status.message()))
            }
            Err(status) => Err(classify(&status)),
        }
    }

    /// Starts a new etcd cluster on this node, unless the node itself has etcd data. It does not look at other nodes.
    pub async fn bootstrap(&self) -> Result<()> {
        let path = "/machine.MachineService/Bootstrap";
        match self.call::<messages::BootstrapReply>(path, (), self.answer * WRITE_PATIENCE).await {
            Ok(reply) => reply.into_message().map(drop).map_err(Error::transient),
            // The code is ALREADY_EXISTS, or UNKNOWN in a race.
            Err(status) if status.message().contains("etcd data directory is not empty") => Ok(()),
            Err(status) => Err(classify(&status)),
        }
    }

    /// Reboots without draining the node. It answers first.
    pub async fn reboot(&self) -> Result<()> {
        let path = "/machine.MachineService/Reboot";
        let reply = self.call::<messages::RebootReply>(path, (), self.answer * WRITE_PATIENCE).await;
        reply.map_err(|status| classify(&status))?.into_message().map(drop).map_err(Error::transient)
    }

    /// Wipes these partitions of the system disk and reboots, without draining the node or leaving etcd.
    ///
    /// The node answers first and works afterwards, so a failure is not reported.
    pub async fn reset(&self, first: &str, others: &[&str]) -> Result<()> {
        // A request that names no partition wipes the whole disk, so there is always a first.
        let partition = |label: &&str| messages::ResetPartition { label: (*label).to_owned(), wipe: true };
        let request = messages::ResetRequest {
            graceful: false,
            reboot: true,
            system_partitions_to_wipe: [first].iter().chain(others).map(partition).collect(),
            mode: messages::WIPE_MODE_SYSTEM_DISK,
        };
        let path = "/machine.MachineService/Reset";
        let reply = self.call::<messages::ResetReply>(path, request, self.answer * WRITE_PATIENCE).await;
        reply.map_err(|status| classify(&status))?.into_message().map(drop).map_err(Error::transient)
    }

    pub(crate) async fn resource<Spec: Message + Default>(
        &self,
        namespace: &str,
        kind: &str,
        id: &str,
    ) -> Result<Spec> {
        let request = resources::GetRequest { namespace: namespace.into(), r#type: kind.into(), id: id.into() };
        let reply = self.call("/cosi.resource.State/Get", request, self.answer).await;
        decode(kind, reply.map_err(|status| classify(&status))?)
    }

    pub(crate) async fn resources<Spec: Message + Default>(&self, namespace: &str, kind: &str) -> Result<Vec<Spec>> {
        let path = "/cosi.resource.State/List";
        let request = self.request(resources::ListRequest { namespace: namespace.into(), r#type: kind.into() });
        let call = async {
            let (path, codec) = (PathAndQuery::from_static(path), ProstCodec::default());
            let mut stream = self.grpc().await?.server_streaming(request, path, codec).await?.into_inner();
            let mut replies = Vec::new();
            while let Some(reply) = stream.message().await? {
                replies.push(reply);
            }
            Ok(replies)
        };
        let replies = self.within(self.answer, path, call).await.map_err(|status| classify(&status))?;
        replies.into_iter().map(|reply| decode(kind, reply)).collect()
    }

    async fn read<R: Reply>(&self, path: &'static str, request: impl Message + 'static) -> Result<R::Message> {
        let reply = self.call::<R>(path, request, self.answer).await.map_err(|status| classify(&status))?;
        reply.into_message().map_err(Error::transient)
    }

    async fn call<R: Message + Default + 'static>(
        &self,
        path: &'static str,
        message: impl Message + 'static,
        patience: Duration,
    ) -> Result<R, Status> {
        let request = self.request(message);
        let call =
            async { self.grpc().await?.unary(request, PathAndQuery::from_static(path), ProstCodec::default()).await };
        self.within(patience, path, call).await.map(tonic::Response::into_inner)
    }

    fn request<M>(&self, message: M) -> tonic::Request<M> {
        let mut request = tonic::Request::new(message);
        if let Some(node) = self.forward_to.and_then(|node| node.to_string().parse().ok()) {
            request.metadata_mut().insert("node", node);
        }
        request
    }

    async fn grpc(&self) -> Result<Grpc<Channel>, Status> {
        let mut grpc = Grpc::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        grpc.ready().await.map_err(|cause| Status::from_error(cause.into()))?;
        Ok(grpc)
    }

    async fn within<T>(
        &self,
        patience: Duration,
        path: &str,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Status> {
        let reply =
            tokio::time::timeout(patience, call).await.unwrap_or_else(|_| Err(Status::unavailable("no answer")));
        let code = reply.as_ref().map_or_else(Status::code, |_| Code::Ok);
        tracing::debug!(path, node = ?self.forward_to, ?code, "talos");
        reply
    }
}

fn decode<Spec: Message + Default>(kind: &str, reply: resources::ResourceReply) -> Result<Spec> {
    let spec = reply.resource.and_then(|resource| resource.spec);
    let spec = spec.ok_or_else(|| Error::transient(format!("the node sent {kind} without its content")))?;
    Spec::decode(&spec.proto_spec[..]).map_err(|cause| Error::from_cause(ErrorClass::Permanent, &cause).context(kind))
}

fn classify(status: &Status) -> Error {
    let class = match status.code() {
        Code::InvalidArgument | Code::Unimplemented | Code::PermissionDenied => ErrorClass::Permanent,
        _ => ErrorClass::Transient,
    };
    match std::error::Error::source(status) {
        Some(cause) => Error::from_cause(class, cause),
        None => Error::new(class, status.message().trim()),
    }
}

impl From<messages::ServiceInfo> for Service {
    fn from(info: messages::ServiceInfo) -> Self {
        let health = info.health.unwrap_or_default();
        let running = info.state == "Running";
        let last_event = info.events.and_then(|mut list| list.events.pop()).unwrap_or_default().msg;
        let detail = if running && !health.last_message.is_empty() { health.last_message } else { last_event };
        Self { id: info.id, state: info.state, healthy: running && health.healthy, detail }
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.state == "Running" && !self.healthy { "not healthy yet" } else { &self.state };
        write!(f, "{} is {}", self.id, state.to_lowercase())?;
        if self.detail.is_empty() { Ok(()) } else { write!(f, " ({})", self.detail) }
    }
}

impl fmt::Display for MachineStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("starting"),
            Self::Maintenance => f.write_str("in maintenance mode"),
            Self::ShuttingDown => f.write_str("shutting down"),
            other => f.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}
