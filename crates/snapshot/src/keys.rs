//! age's public and secret keys. No error quotes either kind, since one is easily given for the other.

#![expect(deprecated, reason = "X25519 keys are what age-keygen makes, and what every version of age can read")]

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use age::stream::{StreamReader, StreamWriter};
use age::{DecryptError, Decryptor, Encryptor, Identity, IdentityFile, Recipient, x25519};
use talos_cloud_core::{Error, Result};

const MAX_IDENTITY_FILE_BYTES: u64 = 1 << 20;

/// Those who can read a snapshot. With none, it is not encrypted.
#[derive(Clone, Debug, Default)]
pub struct Recipients(Vec<x25519::Recipient>);

impl Recipients {
    pub fn parse(keys: &[String]) -> Result<Self> {
        let parse = |(index, key): (usize, &String)| {
            key.trim().parse().map_err(|_| {
                let is_secret = key.to_ascii_uppercase().contains("AGE-SECRET-KEY-");
                let mistake = if is_secret { "is a secret key" } else { "is not an age X25519 public key" };
                let which =
                    if keys.len() == 1 { "the recipient".to_owned() } else { format!("recipient {}", index + 1) };
                Error::input(format!("{which} {mistake}"))
                    .with_hint("give the key that starts with `age1`, which `age-keygen -y KEY_FILE` prints")
            })
        };
        keys.iter().enumerate().map(parse).collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn encrypt<W: Write>(&self, output: W) -> io::Result<StreamWriter<W>> {
        let keys = self.0.iter().map(|key| key as &dyn Recipient);
        Encryptor::with_recipients(keys).map_err(io::Error::other)?.wrap_output(output)
    }
}

/// The secret keys of one identity file, and their public keys.
pub struct Identities(Vec<Box<dyn Identity + Send + Sync>>, Vec<String>);

impl Identities {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        if name.to_ascii_uppercase().contains("AGE-SECRET-KEY-") {
            return Err(Error::input("the identity is a secret key, not the path of a file that holds one"));
        }
        let mut text = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_IDENTITY_FILE_BYTES).read_to_end(&mut text))
            .map_err(|cause| Error::input(format!("cannot read the identity file {name}: {cause}")))?;
        Self::parse(&name, text)
    }

    /// `name` says where the text is from.
    pub fn parse(name: &str, mut text: Vec<u8>) -> Result<Self> {
        // Keys are ASCII, so this drops a byte order mark and undoes the UTF-16 that PowerShell writes.
        text.retain(|byte| byte.is_ascii() && *byte != 0);
        let text = Vec::from_iter(text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii)).join(&b'\n');
        let keys = IdentityFile::from_buffer(&text[..]).ok().and_then(|file| {
            let mut public = Vec::new();
            // This fails if there is no key.
            file.write_recipients_file(&mut public).ok()?;
            let public = String::from_utf8_lossy(&public).lines().map(str::to_owned).collect();
            Some(Self(file.into_identities().ok()?, public))
        });
        keys.ok_or_else(|| {
            Error::input(format!("{name} is not an age identity file"))
                .with_hint("give the file that `age-keygen` wrote, whose key starts with `AGE-SECRET-KEY-`")
        })
    }

    pub fn public_keys(&self) -> &[String] {
        &self.1
    }

    pub fn decrypt<R: Read>(&self, file: Decryptor<R>) -> Result<StreamReader<R>, DecryptError> {
        file.decrypt(self.0.iter().map(|key| key.as_ref() as &dyn Identity))
    }
}
