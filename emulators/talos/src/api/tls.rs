//! The node's certificate, and whom it trusts.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::version::TLS13;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::trustd;
use crate::config::Config;
use crate::node::{Node, Service};
use crate::pki::{self, Authority, Identity};

const RETRY: Duration = Duration::from_millis(500);

/// Makes the certificate follow the node's addresses and config. A worker has to ask trustd for each.
pub(super) async fn keep_current(node: &Node, current: &watch::Sender<Option<TlsAcceptor>>) -> Infallible {
    let complain = |why: String| {
        if current.borrow().is_none() {
            node.report("apid", Service::waiting(format!("Waiting for api certificates: {why}")));
        }
    };
    let mut made_for = None;
    loop {
        let is_new = |now: &(Vec<String>, Arc<Config>)| made_for.as_ref() != Some(now);
        let (hosts, config) = node.fleet.until(|| Some((hosts(node), node.config()?)).filter(is_new)).await;
        let identity = if config.is_control_plane() {
            Authority::load(&config.machine.ca).and_then(|authority| authority.server(&node.fqdn(), &hosts))
        } else {
            let servers = node.fleet.until(|| trustd::in_reach(node, &*node.config()?).map_err(complain).ok()).await;
            trustd::ask(servers, &config, &node.fqdn(), &hosts).await
        };
        match identity.and_then(|identity| acceptor(&identity, Some(&config))) {
            Ok(acceptor) => {
                current.send_replace(Some(acceptor));
                made_for = Some((hosts, config));
            }
            Err(error) => {
                complain(format!("{error:#}"));
                node.pause(RETRY).await;
            }
        }
    }
}

/// The names in the node's certificate. A shared address is one of them while the node holds it.
pub(super) fn hosts(node: &Node) -> Vec<String> {
    let listed = node.config().map(|config| config.machine.cert_sans.clone()).unwrap_or_default();
    let loopback = [node.loopback].into_iter().chain(node.release.since(14).then_some(Ipv4Addr::LOCALHOST));
    let shared: Vec<_> = node.read(|state| state.shared_addresses.iter().map(|(_, address)| *address).collect());
    let loopback = loopback.chain(shared.iter().filter_map(|address| node.world().loopback_of(*address)));
    let addresses = node.addresses().into_iter().chain(shared.iter().copied()).chain(loopback.map(IpAddr::from));
    pki::hosts(addresses, listed.into_iter().chain([node.hostname(), node.fqdn()]))
}

/// With a config, callers need a certificate from one of its authorities.
pub(super) fn acceptor(identity: &Identity, config: Option<&Config>) -> Result<TlsAcceptor> {
    let provider = Arc::new(default_provider());
    let builder = ServerConfig::builder_with_provider(provider.clone()).with_protocol_versions(&[&TLS13])?;
    let builder = match config {
        None => builder.with_no_client_auth(),
        Some(config) => builder
            .with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(roots(config), provider).build()?),
    };
    let (chain, key) = decode(identity)?;
    let mut server = builder.with_single_cert(chain, key)?;
    server.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(server).into())
}

/// For calls to nodes under the config's authorities.
pub(super) fn client(config: &Config, identity: Option<&Identity>) -> Result<Arc<ClientConfig>> {
    let builder = ClientConfig::builder_with_provider(default_provider().into()).with_protocol_versions(&[&TLS13])?;
    let builder = builder.with_root_certificates(roots(config));
    Ok(Arc::new(match identity.map(decode).transpose()? {
        Some((chain, key)) => builder.with_client_auth_cert(chain, key)?,
        None => builder.with_no_client_auth(),
    }))
}

pub(super) fn roles(certificate: &[u8]) -> Result<Vec<String>> {
    let (_, certificate) = X509Certificate::from_der(certificate)?;
    let only_for_clients = certificate.extended_key_usage()?.is_some_and(|usage| {
        let usage = usage.value;
        let others = [usage.any, usage.server_auth, usage.code_signing, usage.email_protection, usage.time_stamping];
        usage.client_auth && !others.contains(&true) && !usage.ocsp_signing
    });
    ensure!(only_for_clients, "the certificate's extended key usage is not exactly client auth");
    Ok(certificate.subject().iter_organization().filter_map(|role| role.as_str().ok()).map(str::to_owned).collect())
}

fn roots(config: &Config) -> Arc<RootCertStore> {
    let authorities = [&config.machine.ca].into_iter().chain(&config.machine.accepted_cas);
    let certificates = authorities.flat_map(|ca| CertificateDer::pem_slice_iter(ca.crt.0.as_bytes()));
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.flatten());
    roots.into()
}

fn decode(identity: &Identity) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes())?;
    Ok((vec![certificate], PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?))
}
