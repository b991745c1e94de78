//! Whose node is at the other end, as the class of the handshake's error tells it.
#![cfg(test)]

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, date_time_ymd};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use talos_cloud_core::{ErrorClass, Secret};
use talos_cloud_talos_api::{Client, Trust};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

type Authority = CertifiedIssuer<'static, KeyPair>;

/// Like Talos's, they all have one name.
fn authority() -> Authority {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

async fn failure(trust: &Trust, issuer: &Authority, name: &str, (from, until): (i32, i32)) -> Option<ErrorClass> {
    let (mut params, key) = (CertificateParams::new([name.to_owned()]).unwrap(), KeyPair::generate().unwrap());
    (params.not_before, params.not_after) = (date_time_ymd(from, 1, 1), date_time_ymd(until, 1, 1));
    let chain = vec![params.signed_by(&key, issuer).unwrap().into()];
    let builder = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let config = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let acceptor = TlsAcceptor::from(Arc::new(config.with_single_cert(chain, key.into()).unwrap()));

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let node = acceptor.accept(listener.accept().await.unwrap().0);
    let (client, _node) =
        tokio::join!(Client::open(stream, Ipv4Addr::LOCALHOST.into(), trust, Duration::from_mins(1)), node);
    client.err().map(|error| error.class())
}

#[tokio::test]
async fn only_another_authority_is_refused_whatever_the_clock_and_the_name() {
    let (ours, theirs, key) = (authority(), authority(), KeyPair::generate().unwrap());
    let certificate = CertificateParams::default().signed_by(&key, &ours).unwrap();
    let admin = Trust::mutual(&ours.pem(), &certificate.pem(), &Secret::new(key.serialize_pem())).unwrap();

    for (name, years, of_ours) in [
        ("127.0.0.1", (2000, 2900), None),
        ("127.0.0.2", (2000, 2900), Some(ErrorClass::Transient)),
        ("127.0.0.1", (2000, 2001), Some(ErrorClass::Transient)),
        ("127.0.0.1", (2900, 2901), Some(ErrorClass::Transient)),
    ] {
        assert_eq!(failure(&admin, &ours, name, years).await, of_ours, "{name} {years:?}");
        assert_eq!(failure(&admin, &theirs, name, years).await, Some(ErrorClass::Refused), "{name} {years:?}");
        assert_eq!(failure(&Trust::maintenance().unwrap(), &theirs, name, years).await, None, "{name} {years:?}");
    }
}
