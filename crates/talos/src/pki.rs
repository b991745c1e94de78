//! Certificate authorities and keys, in the encodings that Talos reads.

use std::time::Duration;

use aws_lc_rs::encoding::{AsDer, EcPrivateKeyRfc5915Der};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, Ed25519KeyPair};
use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::KeyUsagePurpose::{DigitalSignature, KeyCertSign};
use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use serde::Serialize;
use talos_cloud_core::{Error, Result, Secret};
use time::OffsetDateTime;
use x509_parser::der_parser::parse_der;

use crate::go::{decode_base64, encode_base64};

/// A node whose clock is behind refuses a certificate that starts now.
const BACKDATE: Duration = Duration::from_hours(24);
const AUTHORITY_LIFETIME: Duration = Duration::from_hours(87_600);

const CERTIFICATE: &str = "CERTIFICATE";
const PKCS8: &str = "PRIVATE KEY";
const SEC1: &str = "EC PRIVATE KEY";
const PKCS1: &str = "RSA PRIVATE KEY";
/// Talos's label for an Ed25519 key in PKCS#8. No TLS library of Rust knows it.
const ED25519: &str = "ED25519 PRIVATE KEY";

/// A client certificate, its key and the authority to trust, as PEM that rustls loads.
#[derive(Clone, Debug)]
pub struct ClientCredentials {
    pub ca: String,
    pub certificate: String,
    pub key: Secret,
    pub expires: OffsetDateTime,
}

impl ClientCredentials {
    /// The key with the label that talosctl writes.
    pub(crate) fn talos_key(&self) -> String {
        match pem::parse(self.key.expose()) {
            Ok(key) if Ed25519KeyPair::from_pkcs8(key.contents()).is_ok() => to_pem(ED25519, key.contents()),
            _ => self.key.expose().to_owned(),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Algorithm {
    Ed25519,
    P256,
}

/// Both parts are base64 of PEM.
#[derive(Serialize)]
pub(crate) struct Authority {
    pub crt: String,
    pub key: String,
}

impl Authority {
    pub fn generate(algorithm: Algorithm, subject: &[(DnType, &str)]) -> Result<Self> {
        let (key, der) = generate_key(algorithm)?;
        let mut params = params(subject, OffsetDateTime::now_utc() + AUTHORITY_LIFETIME);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![DigitalSignature, KeyCertSign];
        params.extended_key_usages = vec![ServerAuth, ClientAuth];
        let certificate = params.self_signed(&key).map_err(failure)?;
        let label = match algorithm {
            Algorithm::Ed25519 => ED25519,
            Algorithm::P256 => SEC1,
        };
        Ok(Self { crt: encode_base64(to_pem(CERTIFICATE, certificate.der())), key: encode_base64(to_pem(label, &der)) })
    }

    /// Checks that it is an authority, and that the key is the certificate's.
    pub fn check(&self) -> Result<()> {
        let (pem, key) = (self.certificate()?, read_encoded_key(&self.key)?);
        let (_, certificate) = x509_parser::parse_x509_certificate(pem.contents()).map_err(|_| bad_certificate())?;
        if !certificate.is_ca() {
            return Err(Error::input("`crt` is not a certificate authority"));
        }
        if *certificate.public_key().subject_public_key.data != *key.public_key_raw() {
            return Err(Error::input("`key` does not belong to `crt`"));
        }
        Ok(())
    }

    pub fn expires(&self) -> Result<OffsetDateTime> {
        expiry(self.certificate()?.contents()).ok_or_else(bad_certificate)
    }

    /// Issues a client certificate. It ends with the authority at the latest.
    pub fn issue(
        &self,
        algorithm: Algorithm,
        subject: &[(DnType, &str)],
        lifetime: Duration,
    ) -> Result<ClientCredentials> {
        let (now, limit) = (OffsetDateTime::now_utc().truncate_to_second(), self.expires()?);
        if limit <= now {
            return Err(Error::refused(format!("the certificate authority expired on {}", limit.date())));
        }
        let expires = (now + lifetime.min((limit - now).unsigned_abs())).truncate_to_second();
        let mut params = params(subject, expires);
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![DigitalSignature];
        // Talos drops a client whose certificate has any other use.
        params.extended_key_usages = vec![ClientAuth];
        let (ca, (key, der)) = (self.certificate()?, generate_key(algorithm)?);
        let issuer = Issuer::from_ca_cert_der(&ca.contents().into(), read_encoded_key(&self.key)?).map_err(failure)?;
        let label = match algorithm {
            Algorithm::Ed25519 => PKCS8,
            Algorithm::P256 => SEC1,
        };
        Ok(ClientCredentials {
            ca: to_pem(CERTIFICATE, ca.contents()),
            certificate: to_pem(CERTIFICATE, params.signed_by(&key, &issuer).map_err(failure)?.der()),
            key: Secret::new(to_pem(label, &der)),
            expires,
        })
    }

    fn certificate(&self) -> Result<Pem> {
        decode_base64(&self.crt).and_then(|text| pem::parse(text).ok()).ok_or_else(bad_certificate)
    }
}

/// A key for signing service account tokens, as base64 of PEM.
pub(crate) fn generate_rsa_key() -> Result<String> {
    let key = KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, rcgen::RsaKeySize::_4096).map_err(failure)?;
    // PKCS#8 holds a version, an algorithm, and then the PKCS#1 form.
    let (_, pkcs8) = parse_der(key.serialized_der()).map_err(failure)?;
    let pkcs1 = pkcs8.as_sequence().ok().and_then(|parts| parts.get(2)?.as_slice().ok());
    Ok(encode_base64(to_pem(PKCS1, pkcs1.ok_or_else(|| failure("the RSA key is not in PKCS#8"))?)))
}

pub(crate) fn read_encoded_key(encoded: &str) -> Result<KeyPair> {
    let key = decode_base64(encoded).and_then(|text| read_key(&text));
    key.ok_or_else(|| Error::input("`key` is not base64 of a private key in PEM"))
}

/// Talos picks its parser by the label, so the label must fit.
pub(crate) fn read_key(text: &[u8]) -> Option<KeyPair> {
    let pem = pem::parse(text).ok()?;
    let der = PrivateKeyDer::try_from(pem.contents()).ok()?;
    let key = KeyPair::try_from(&der).ok()?;
    let fits = match der {
        PrivateKeyDer::Pkcs1(_) => pem.tag() == PKCS1,
        PrivateKeyDer::Sec1(_) => pem.tag() == SEC1,
        _ => pem.tag() == PKCS8 || (pem.tag() == ED25519 && key.is_compatible(&rcgen::PKCS_ED25519)),
    };
    fits.then_some(key)
}

pub(crate) fn holds_certificate(text: &str) -> bool {
    let blocks = pem::parse_many(text).unwrap_or_default();
    blocks.iter().any(|block| block.tag() == CERTIFICATE && expiry(block.contents()).is_some())
}

fn expiry(der: &[u8]) -> Option<OffsetDateTime> {
    x509_parser::parse_x509_certificate(der).ok().map(|(_, certificate)| certificate.validity().not_after.to_datetime())
}

/// A key, and its DER: PKCS#8 version 1, which OpenSSL reads too, or SEC1.
fn generate_key(algorithm: Algorithm) -> Result<(KeyPair, Vec<u8>)> {
    let der = match algorithm {
        Algorithm::Ed25519 => Ed25519KeyPair::generate().and_then(|key| Ok(key.to_pkcs8v1()?.as_ref().to_vec())),
        Algorithm::P256 => EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).and_then(|key| {
            let der: EcPrivateKeyRfc5915Der<'_> = key.private_key().as_der()?;
            Ok(der.as_ref().to_vec())
        }),
    };
    let der = der.map_err(failure)?;
    Ok((KeyPair::try_from(der.as_slice()).map_err(failure)?, der))
}

fn params(subject: &[(DnType, &str)], expires: OffsetDateTime) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    for (attribute, value) in subject {
        params.distinguished_name.push(attribute.clone(), *value);
    }
    (params.not_before, params.not_after) = (OffsetDateTime::now_utc() - BACKDATE, expires);
    params
}

fn to_pem(label: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(label, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}

fn bad_certificate() -> Error {
    Error::input("`crt` is not base64 of a certificate in PEM")
}

pub(crate) fn failure(cause: impl std::fmt::Display) -> Error {
    Error::permanent(format!("could not make a key or certificate: {cause}"))
}
