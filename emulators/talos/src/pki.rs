//! Certificate authorities from a machine config, and what a node issues from them.

use std::net::IpAddr;

use anyhow::{Context, Result, bail};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::PrivateKeyDer;
use time::{Duration, OffsetDateTime};

use crate::config::KeyAndCertificate;

/// A certificate and its key, as PEM.
#[derive(Clone)]
pub(crate) struct Identity {
    pub certificate: String,
    pub key: String,
}

pub(crate) struct Authority(Issuer<'static, KeyPair>);

impl Authority {
    pub fn load(ca: &KeyAndCertificate) -> Result<Self> {
        let key = pem::parse(&ca.key.0).context("failed to parse the CA's key")?;
        // Go picks the parser by the label.
        let key = match key.tag() {
            "EC PRIVATE KEY" => PrivateKeyDer::Sec1(key.contents().into()),
            "RSA PRIVATE KEY" => PrivateKeyDer::Pkcs1(key.contents().into()),
            "ED25519 PRIVATE KEY" | "PRIVATE KEY" => PrivateKeyDer::Pkcs8(key.contents().into()),
            other => bail!("unsupported key type {other:?}"),
        };
        let issuer = Issuer::from_ca_cert_pem(&ca.crt.0, KeyPair::try_from(&key)?);
        Ok(Self(issuer.context("failed to parse the CA's certificate")?))
    }

    /// An authority that nobody trusts, as in maintenance mode.
    pub fn throwaway() -> Result<Self> {
        let mut params = subject("", Some("talos"));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Ok(Self(Issuer::new(params, new_key()?)))
    }

    pub fn client(&self, name: &str, group: Option<&str>) -> Result<Identity> {
        self.issue(subject(name, group), &[ExtendedKeyUsagePurpose::ClientAuth])
    }

    pub fn server(&self, name: &str, hosts: &[String]) -> Result<Identity> {
        self.issue(serving(name, hosts)?, &[ExtendedKeyUsagePurpose::ServerAuth])
    }

    /// For both ends of a connection, as etcd's members are.
    pub fn peer(&self, name: &str, hosts: &[String]) -> Result<Identity> {
        self.issue(serving(name, hosts)?, &[ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth])
    }

    /// Answers a [`server_request`].
    pub fn sign_server(&self, request: &str) -> Result<String> {
        let mut request = CertificateSigningRequestParams::from_pem(request)?;
        limit(&mut request.params, &[ExtendedKeyUsagePurpose::ServerAuth]);
        Ok(request.signed_by(&self.0)?.pem())
    }

    fn issue(&self, mut params: CertificateParams, usages: &[ExtendedKeyUsagePurpose]) -> Result<Identity> {
        limit(&mut params, usages);
        let key = new_key()?;
        Ok(Identity { certificate: params.signed_by(&key, &self.0)?.pem(), key: key.serialize_pem() })
    }
}

/// P-256, as Talos issues. rcgen's default is P-384, on which etcd spends several times as long.
pub(crate) fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

fn limit(params: &mut CertificateParams, usages: &[ExtendedKeyUsagePurpose]) {
    let now = OffsetDateTime::now_utc();
    // The clock of a guest may lag behind its peer's.
    params.not_before = now - Duration::minutes(5);
    params.not_after = now + Duration::days(365);
    params.is_ca = IsCa::NoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = usages.to_vec();
    params.use_authority_key_identifier_extension = true;
}

/// A request for a server's certificate, and its key.
pub(crate) fn server_request(name: &str, hosts: &[String]) -> Result<(String, String)> {
    let key = new_key()?;
    Ok((serving(name, hosts)?.serialize_request(&key)?.pem()?, key.serialize_pem()))
}

pub(crate) fn subject(name: &str, group: Option<&str>) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    if let Some(group) = group {
        params.distinguished_name.push(DnType::OrganizationName, group);
    }
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn serving(name: &str, hosts: &[String]) -> Result<CertificateParams> {
    let mut params = subject(name, None);
    params.subject_alt_names = CertificateParams::new(hosts)?.subject_alt_names;
    Ok(params)
}

/// The sorted, distinct names of a server's certificate.
pub(crate) fn hosts(
    addresses: impl IntoIterator<Item = IpAddr>,
    names: impl IntoIterator<Item = String>,
) -> Vec<String> {
    let mut hosts: Vec<_> = addresses.into_iter().map(|address| address.to_string()).chain(names).collect();
    hosts.sort();
    hosts.dedup();
    hosts
}

/// A client that trusts `authorities` alone.
pub(crate) fn https(authorities: &str, identity: Option<&Identity>) -> Result<reqwest::ClientBuilder> {
    let roots = reqwest::Certificate::from_pem_bundle(authorities.as_bytes())?;
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only(roots);
    let Some(Identity { certificate, key }) = identity else { return Ok(builder) };
    Ok(builder.identity(reqwest::Identity::from_pem(format!("{certificate}\n{key}").as_bytes())?))
}
