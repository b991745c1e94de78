//! The connection to a node, and the kinds of call that go over it.

use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use http::uri::PathAndQuery;
use hyper_util::rt::TokioIo;
use prost::Message;
use talos_cloud_core::{Error, ErrorClass, Result};
use tokio::net::TcpStream;
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status, Streaming};
use tonic_prost::ProstCodec;

use crate::Trust;
use crate::messages::{Data, Reply};

const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// One connection to one node. It is never reopened: a node's certificate changes as it leaves maintenance mode.
#[derive(Clone)]
pub struct Client {
    channel: Channel,
    /// The node that the dialled one forwards to.
    forward_to: Option<IpAddr>,
    pub(crate) answer: Duration,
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

    /// Writes do more than reads: `Bootstrap` alone may wait 5 s for the clock.
    pub(crate) fn write_patience(&self) -> Duration {
        self.answer * 6
    }

    pub(crate) async fn read<R: Reply>(
        &self,
        path: &'static str,
        request: impl Message + 'static,
    ) -> Result<R::Message> {
        self.ask::<R>(path, request, self.answer).await.map_err(classify)
    }

    pub(crate) async fn write<R: Reply>(&self, path: &'static str, request: impl Message + 'static) -> Result<()> {
        self.ask::<R>(path, request, self.write_patience()).await.map(drop).map_err(classify)
    }

    /// A unary call of `machine.MachineService`, whose failure is not classed yet.
    pub(crate) async fn ask<R: Reply>(
        &self,
        path: &'static str,
        request: impl Message + 'static,
        patience: Duration,
    ) -> Result<R::Message, Status> {
        self.call::<R>(path, request, patience).await?.into_message()
    }

    pub(crate) async fn call<R: Message + Default + 'static>(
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

    /// Gives each reply of a streaming call to `take`. `patience` is for the whole call.
    pub(crate) async fn each_reply<R: Message + Default + 'static>(
        &self,
        path: &'static str,
        request: impl Message + 'static,
        patience: Duration,
        mut take: impl FnMut(R),
    ) -> Result<(), Status> {
        let call = async {
            let mut replies = self.start_stream(path, request).await?;
            while let Some(reply) = replies.message().await? {
                take(reply);
            }
            Ok(())
        };
        self.within(patience, path, call).await
    }

    /// The bytes that a call streams. `patience` is for each chunk.
    pub(crate) fn download(
        &self,
        path: &'static str,
        request: impl Message + 'static,
        patience: Duration,
    ) -> BoxStream<'static, Result<Bytes>> {
        let client = self.clone();
        let next = move |mut replies: Streaming<Data>| async move {
            let Some(data) = or_no_answer(patience, replies.message()).await? else { return Ok(None) };
            Ok(Some((data.into_bytes()?, replies)))
        };
        let start = async move { client.within(patience, path, client.start_stream(path, request)).await };
        start.map_ok(move |replies| stream::try_unfold(replies, next)).try_flatten_stream().map_err(classify).boxed()
    }

    /// Streams bytes to the node. `patience` is for the whole call.
    pub(crate) async fn upload<R: Reply>(
        &self,
        path: &'static str,
        chunks: BoxStream<'static, Data>,
        patience: Duration,
    ) -> Result<R::Message, Status> {
        let request = self.request(chunks);
        let call = async {
            let reply = self
                .grpc()
                .await?
                .client_streaming(request, PathAndQuery::from_static(path), ProstCodec::default())
                .await?;
            R::into_message(reply.into_inner())
        };
        self.within(patience, path, call).await
    }

    async fn start_stream<R: Message + Default + 'static>(
        &self,
        path: &'static str,
        message: impl Message + 'static,
    ) -> Result<Streaming<R>, Status> {
        let (request, path) = (self.request(message), PathAndQuery::from_static(path));
        Ok(self.grpc().await?.server_streaming(request, path, ProstCodec::default()).await?.into_inner())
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
        let reply = or_no_answer(patience, call).await;
        let code = reply.as_ref().map_or_else(Status::code, |_| Code::Ok);
        tracing::debug!(path, node = ?self.forward_to, ?code, "talos");
        reply
    }
}

async fn or_no_answer<T>(patience: Duration, call: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
    tokio::time::timeout(patience, call).await.unwrap_or_else(|_| Err(Status::unavailable("no answer")))
}

pub(crate) fn classify(status: Status) -> Error {
    let class = match status.code() {
        Code::InvalidArgument | Code::Unimplemented | Code::PermissionDenied => ErrorClass::Permanent,
        _ => ErrorClass::Transient,
    };
    match std::error::Error::source(&status) {
        Some(cause) => Error::from_cause(class, cause),
        None => Error::new(class, status.message().trim()),
    }
}
