use std::net::IpAddr;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, ConfigBuilder, DigitallySignedStruct, RootCertStore, SignatureScheme, WantsVerifier};
use talos_cloud_core::{Error, ErrorClass, Result, Secret};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

/// How the two ends of a connection know each other.
#[derive(Clone)]
pub struct Trust(TlsConnector);

impl Trust {
    /// Mutual TLS under the cluster's authority. All three are PEM.
    pub fn mutual(authority: &str, certificate: &str, key: &Secret) -> Result<Self> {
        let build = || -> Result<ClientConfig, Box<dyn std::error::Error>> {
            let mut roots = RootCertStore::empty();
            roots.add(CertificateDer::from_pem_slice(authority.as_bytes())?)?;
            let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes())?];
            let key = PrivateKeyDer::from_pem_slice(key.expose().as_bytes())?;
            Ok(builder()?.with_root_certificates(roots).with_client_auth_cert(chain, key)?)
        };
        build().map(Self::new).map_err(|cause| Error::from_cause(ErrorClass::Permanent, cause.as_ref()))
    }

    /// No verification, as maintenance mode requires: its certificate comes from a throwaway authority.
    pub fn maintenance() -> Result<Self> {
        let verifier = AnyCertificate(aws_lc_rs::default_provider().signature_verification_algorithms);
        let builder = builder().map_err(|cause| Error::from_cause(ErrorClass::Permanent, &cause))?;
        Ok(Self::new(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth()))
    }

    fn new(mut config: ClientConfig) -> Self {
        config.alpn_protocols = vec![b"h2".to_vec()];
        Self(Arc::new(config).into())
    }

    /// A certificate that we do not accept is `Refused`. Any other failure is transient.
    pub(crate) async fn handshake(&self, address: IpAddr, stream: TcpStream) -> Result<TlsStream<TcpStream>> {
        self.0.connect(ServerName::from(address), stream).await.map_err(|cause| {
            let tls = cause.get_ref().and_then(|inner| inner.downcast_ref());
            let untrusted = matches!(tls, Some(rustls::Error::InvalidCertificate(_)));
            Error::from_cause(if untrusted { ErrorClass::Refused } else { ErrorClass::Transient }, &cause)
        })
    }
}

fn builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider())).with_safe_default_protocol_versions()
}

#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
