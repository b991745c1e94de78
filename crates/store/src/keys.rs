//! The age keys that open state.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use age::armor::ArmoredReader;
use age::secrecy::ExposeSecret;
use age::{DecryptError, Decryptor};
use talos_cloud_core::{Environment, Error, Result};
use talos_cloud_snapshot::{Identities, Recipients};

use crate::Location;
use crate::document::damaged;

const VARIABLE: &str = "TALOS_CLOUD_STATE_KEY";
const AGE_OPENINGS: [&[u8]; 2] = [b"age-encryption.org/", b"-----BEGIN AGE ENCRYPTED FILE-----"];

#[derive(Clone, Default)]
pub(crate) struct Keys(Vec<Arc<Identities>>);

impl Keys {
    pub fn of(environment: &Environment) -> Result<Self> {
        let mut keys = Self::default();
        if let Some(text) = environment.get(VARIABLE) {
            let hint = "it holds the key itself, which starts with `AGE-SECRET-KEY-`; --state-key takes a file";
            keys.add(VARIABLE, Identities::parse(VARIABLE, text.into()).map_err(|error| error.with_hint(hint))?)?;
        }
        Ok(keys)
    }

    pub fn add_file(&mut self, file: &Path) -> Result<()> {
        self.add(&file.display().to_string(), Identities::read(file)?)
    }

    fn add(&mut self, source: &str, identities: Identities) -> Result<()> {
        Recipients::parse(identities.public_keys())
            .map_err(|_| Error::input(format!("{source} holds a key that is not an age X25519 key")))?;
        self.0.push(Arc::new(identities));
        Ok(())
    }

    pub fn public(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(|identities| identities.public_keys())
    }

    /// Fails if there is none.
    pub fn require(&self, location: &Location) -> Result<()> {
        if self.0.is_empty() {
            let error = Error::input(format!("state in a bucket is encrypted, and no key was given for {location}"));
            return Err(error.with_hint(format!(
                "give one with --state-key FILE or in {VARIABLE}. `talos-cloud state keygen --out FILE` makes one"
            )));
        }
        Ok(())
    }

    pub fn decrypt(&self, bytes: &[u8], location: &Location) -> Result<Vec<u8>> {
        let unreadable = || damaged(location, ": it cannot be decrypted");
        for identities in &self.0 {
            match Decryptor::new_buffered(ArmoredReader::new(bytes)).and_then(|file| identities.decrypt(file)) {
                Ok(mut stream) => {
                    let mut plain = Vec::new();
                    return stream.read_to_end(&mut plain).map(|_| plain).map_err(|_| unreadable());
                }
                Err(DecryptError::NoMatchingKeys) => {}
                Err(_) => return Err(unreadable()),
            }
        }
        Err(match self.public().next() {
            None => Error::input(format!("{location} is encrypted, and no key was given"))
                .with_hint(format!("give it with --state-key FILE or in {VARIABLE}")),
            Some(ours) => Error::input(format!("{location} is not encrypted to any key that was given")).with_hint(
                format!("give the right key, or have one of its readers run `talos-cloud state rekey --add {ours}`"),
            ),
        })
    }
}

pub(crate) fn is_encrypted(bytes: &[u8]) -> bool {
    AGE_OPENINGS.iter().any(|opening| bytes.starts_with(opening))
}

pub(crate) fn encrypt(plain: &[u8], readers: &Recipients) -> io::Result<Vec<u8>> {
    let mut stream = readers.encrypt(Vec::new())?;
    stream.write_all(plain)?;
    stream.finish()
}

#[expect(deprecated, reason = "X25519 keys are what age-keygen makes, and what every version of age can read")]
pub(crate) fn create_file(path: &Path) -> Result<String> {
    let key = age::x25519::Identity::generate();
    let public = key.to_public().to_string();
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let written = options.write(true).create_new(true).open(path).and_then(|mut file| {
        writeln!(file, "# public key: {public}\n{}", key.to_string().expose_secret())?;
        file.sync_all()
    });
    written.map(|()| public).map_err(|cause| match cause.kind() {
        io::ErrorKind::AlreadyExists => Error::refused(format!("{} exists already", path.display())),
        _ => Error::input(format!("cannot write {}: {cause}", path.display())),
    })
}
