//! A node's own gRPC calls to another.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use rustls::{CertificateError, ClientConfig};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, Endpoint};
use tonic::{Extensions, Request, Status};

use super::{MAX_MESSAGE_BYTES, wire};
use crate::network;

const PATIENCE: Duration = Duration::from_secs(20);

/// A connection that is opened on first use, and again when it has broken.
#[derive(Clone)]
pub(crate) struct Peer(Channel);

#[derive(Clone)]
pub(super) struct Dialer {
    /// The address that the node means, and where that leads.
    pub meant: SocketAddr,
    pub real: SocketAddr,
    /// What the peer's certificate must hold.
    pub name: ServerName<'static>,
    pub tls: Arc<ClientConfig>,
}

impl Peer {
    pub(super) fn new(dialer: Dialer) -> Self {
        let endpoint = Endpoint::from_static("http://peer").http2_keep_alive_interval(PATIENCE);
        Self(endpoint.connect_with_connector_lazy(tower::service_fn(move |_| dialer.clone().connect())))
    }

    /// Gives every message of the reply.
    pub(super) async fn call(self, path: &str, metadata: MetadataMap, body: Vec<u8>) -> Result<Vec<Bytes>, Status> {
        let mut grpc = tonic::client::Grpc::new(self.0).max_decoding_message_size(MAX_MESSAGE_BYTES);
        grpc.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
        let path = path.parse().map_err(|_| Status::unimplemented(format!("malformed method name: {path:?}")))?;
        let request = Request::from_parts(metadata, Extensions::new(), body);
        let reply =
            async { grpc.server_streaming(request, path, wire::Verbatim).await?.into_inner().try_collect().await };
        // Only a status that the peer has not sent has a cause.
        reply.await.map_err(|status: Status| match std::error::Error::source(&status) {
            Some(_) => Status::unavailable(status.message()),
            None => Status::new(status.code(), status.message()),
        })
    }
}

impl Dialer {
    async fn connect(self) -> Result<TokioIo<TlsStream<TcpStream>>, String> {
        let stream = match tokio::time::timeout(PATIENCE, TcpStream::connect(self.real)).await {
            Ok(Ok(stream)) => stream,
            Ok(Err(_)) => return Err(dial_failure(&network::refused(self.meant))),
            Err(_) => return Err(dial_failure(&network::timed_out("tcp", self.meant))),
        };
        stream.set_nodelay(true).ok();
        TlsConnector::from(self.tls).connect(self.name, stream).await.map(TokioIo::new).map_err(|error| {
            let cause = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(
                    CertificateError::UnknownIssuer | CertificateError::BadSignature,
                )) => "x509: certificate signed by unknown authority".to_owned(),
                _ => error.to_string(),
            };
            format!("connection error: desc = \"transport: authentication handshake failed: {cause}\"")
        })
    }
}

pub(super) fn dial_failure(cause: &str) -> String {
    format!("connection error: desc = \"transport: Error while dialing: {cause}\"")
}
