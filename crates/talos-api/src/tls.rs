use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{
    ResolvesClientCert, WantsClientCert, verify_server_cert_signed_by_trust_anchor, verify_server_name,
};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, RootCertStore, SignatureScheme};
use talos_cloud_core::{Error, ErrorClass, Result, Secret};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

/// How the two ends of a connection know each other.
#[derive(Clone)]
pub struct Trust {
    connector: TlsConnector,
    no_certificate: Arc<NoCertificate>,
    /// What the certificate must list, in place of the dialled address.
    hostname: Option<ServerName<'static>>,
}

impl Trust {
    /// Mutual TLS under the cluster's authority. All three are PEM.
    pub fn mutual(authority: &str, certificate: &str, key: &Secret) -> Result<Self> {
        let build = || -> Result<ClientConfig, Box<dyn std::error::Error>> {
            let mut roots = RootCertStore::empty();
            roots.add(CertificateDer::from_pem_slice(authority.as_bytes())?)?;
            let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes())?];
            let key = PrivateKeyDer::from_pem_slice(key.expose().as_bytes())?;
            Ok(builder(Some(roots))?.with_client_auth_cert(chain, key)?)
        };
        build()
            .map(|config| Self::new(config, Arc::default()))
            .map_err(|cause| Error::from_cause(ErrorClass::Permanent, cause.as_ref()))
    }

    /// No verification, as maintenance mode requires: its certificate comes from a throwaway authority.
    pub fn maintenance() -> Result<Self> {
        let builder = builder(None).map_err(|cause| Error::from_cause(ErrorClass::Permanent, &cause))?;
        let no_certificate = Arc::<NoCertificate>::default();
        Ok(Self::new(builder.with_client_cert_resolver(no_certificate.clone()), no_certificate))
    }

    /// For a node whose certificate may lack the address that it is dialled at.
    #[must_use]
    pub fn of_hostname(&self, hostname: &str) -> Self {
        Self { hostname: ServerName::try_from(hostname.to_owned()).ok(), ..self.clone() }
    }

    /// Whether a node that was dialled as if in maintenance mode asked for a certificate, as a configured one does.
    ///
    /// In TLS 1.3 its refusal comes after the handshake, where it looks like any broken connection.
    pub fn was_asked_for_certificate(&self) -> bool {
        self.no_certificate.was_asked.load(Ordering::Relaxed)
    }

    fn new(mut config: ClientConfig, no_certificate: Arc<NoCertificate>) -> Self {
        config.alpn_protocols = vec![b"h2".to_vec()];
        Self { connector: Arc::new(config).into(), no_certificate, hostname: None }
    }

    /// A certificate that is not from our authority is `Refused`. Any other failure is transient.
    pub(crate) async fn handshake(&self, address: IpAddr, stream: TcpStream) -> Result<TlsStream<TcpStream>> {
        let name = self.hostname.clone().unwrap_or_else(|| address.into());
        self.connector.connect(name, stream).await.map_err(|cause| {
            let class = match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
                // These are checked last, so the node is ours. It renews its certificate as its clock and addresses change.
                Some(rustls::Error::InvalidCertificate(
                    CertificateError::NotValidForNameContext { .. }
                    | CertificateError::NotValidYetContext { .. }
                    | CertificateError::ExpiredContext { .. },
                )) => ErrorClass::Transient,
                Some(rustls::Error::InvalidCertificate(_)) => ErrorClass::Refused,
                _ => ErrorClass::Transient,
            };
            Error::from_cause(class, &cause)
        })
    }
}

fn builder(roots: Option<RootCertStore>) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, rustls::Error> {
    let provider = aws_lc_rs::default_provider();
    let verifier = Verifier { roots, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(Arc::new(provider)).with_safe_default_protocol_versions()?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)))
}

#[derive(Debug, Default)]
struct NoCertificate {
    was_asked: AtomicBool,
}

impl ResolvesClientCert for NoCertificate {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.was_asked.store(true, Ordering::Relaxed);
        None
    }

    fn has_certs(&self) -> bool {
        false
    }
}

/// The usual checks, except that a wrong issuer is reported before wrong dates. With no roots it accepts anyone.
///
/// A machine's clock is often wrong at boot, and that must not hide whose the machine is.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let certificate = ParsedCertificate::try_from(certificate)?;
        let verify_at = |time| {
            verify_server_cert_signed_by_trust_anchor(&certificate, roots, intermediates, time, self.algorithms.all)
        };
        let today = verify_at(now);
        if let Err(rustls::Error::InvalidCertificate(
            CertificateError::NotValidYetContext { not_before: valid, .. }
            | CertificateError::ExpiredContext { not_after: valid, .. },
        )) = &today
        {
            verify_at(*valid)?;
        }
        today?;
        verify_server_name(&certificate, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
