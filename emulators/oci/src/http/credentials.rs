//! The one user: an API key, a session token, and the config file that names them.

use std::collections::BTreeMap;
use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::KeyPair as _;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use md5::{Digest, Md5};
use serde_json::json;
use time::{Duration, OffsetDateTime};

use crate::identity::{TENANCY, USER};
use crate::region::Region;
use crate::{lock, random_text};

/// Making an RSA key takes longer than starting everything else, so a process makes one, when it is first asked for.
static KEY: LazyLock<Option<Key>> = LazyLock::new(Key::generate);

struct Key {
    private_pem: String,
    public_der: Vec<u8>,
}

pub struct Credentials {
    folder: PathBuf,
    /// Public keys by key id.
    keys: Mutex<BTreeMap<String, Vec<u8>>>,
    files: Mutex<Option<Files>>,
}

#[derive(Clone)]
pub struct Files {
    pub config: PathBuf,
    pub key: PathBuf,
    pub fingerprint: String,
}

impl Credentials {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, keys: Mutex::default(), files: Mutex::default() }
    }

    pub fn public_key(&self, key_id: &str) -> Option<Vec<u8>> {
        lock(&self.keys).get(key_id).cloned()
    }

    /// Returns the fingerprint.
    pub fn add_key(&self, public_der: &[u8]) -> String {
        let pairs: Vec<_> = Md5::digest(public_der).iter().map(|byte| format!("{byte:02x}")).collect();
        let fingerprint = pairs.join(":");
        lock(&self.keys).insert(format!("{TENANCY}/{USER}/{fingerprint}"), public_der.to_vec());
        fingerprint
    }

    /// The first call writes them.
    pub fn files(&self) -> io::Result<Files> {
        let mut written = lock(&self.files);
        if let Some(files) = &*written {
            return Ok(files.clone());
        }
        let fingerprint = self.add_key(&key()?.public_der);
        // Oracle's console ends a key file with this label, which strict PEM readers refuse.
        let key = self.write("key.pem", &format!("{}OCI_API_KEY", key()?.private_pem))?;
        let token_file = self.renew_session()?;
        let (key_file, token_file, region) = (key.display(), token_file.display(), Region::CONFIGURED);
        let config = format!(
            "[DEFAULT]\nuser={USER}\nfingerprint={fingerprint}\ntenancy={TENANCY}\nregion={region}\nkey_file={key_file}\n\n\
             [SESSION]\nsecurity_token_file={token_file}\n"
        );
        Ok(written.insert(Files { config: self.write("config", &config)?, key, fingerprint }).clone())
    }

    /// Ends the session, and writes a new token over its file.
    pub fn renew_session(&self) -> io::Result<PathBuf> {
        let expiry = (OffsetDateTime::now_utc() + Duration::days(1)).unix_timestamp();
        let claims = json!({"sub": USER, "tenant": TENANCY, "exp": expiry});
        let parts = [json!({"alg": "RS256"}).to_string(), claims.to_string(), random_text(32)];
        let token = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join(".");
        let mut keys = lock(&self.keys);
        keys.retain(|id, _| !id.starts_with("ST$"));
        keys.insert(format!("ST${token}"), key()?.public_der.clone());
        self.write("token", &token)
    }

    fn write(&self, name: &str, text: &str) -> io::Result<PathBuf> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let path = std::path::absolute(self.folder.join(name))?;
        let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
        file.write_all(text.as_bytes()).map(|()| path)
    }
}

fn key() -> io::Result<&'static Key> {
    KEY.as_ref().ok_or_else(|| io::Error::other("cannot generate an RSA key"))
}

impl Key {
    fn generate() -> Option<Self> {
        let pair = KeyPair::generate(KeySize::Rsa2048).ok()?;
        let private = pem::Pem::new("PRIVATE KEY", pair.as_der().ok()?.as_ref());
        Some(Self {
            private_pem: pem::encode_config(&private, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF)),
            public_der: pair.public_key().as_der().ok()?.as_ref().to_vec(),
        })
    }
}
