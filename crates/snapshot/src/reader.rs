use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use age::armor::ArmoredReader;
use age::{DecryptError, Decryptor};
use memchr::memmem::Finder;
use talos_cloud_core::{Error, Result};

use crate::Saved;
use crate::check::{Check, Flaw};
use crate::keys::Identities;

const AGE_OPENINGS: [&[u8]; 2] = [b"age-encryption.org/", b"-----BEGIN AGE ENCRYPTED FILE-----"];
const CHUNK_BYTES: usize = 64 << 10;

/// A file that was found to hold a whole snapshot of one cluster.
#[derive(Clone)]
pub struct Snapshot {
    source: Source,
    saved: Saved,
}

impl Snapshot {
    /// Reads and checks the whole file. `authority_pem` is the cluster's Kubernetes CA certificate.
    pub fn open(path: &Path, identity_file: Option<&Path>, authority_pem: &str) -> Result<Self> {
        let identities = identity_file.map(Identities::read).transpose()?;
        let source = Source { path: path.to_owned(), identities: identities.map(Arc::new) };
        let (mut plain, mut buffer) = (source.open()?, vec![0; CHUNK_BYTES]);
        let (mut check, mut authority) = (Check::new(), Search::new(telling_line(authority_pem)?));
        while !check.is_hopeless() {
            let length = plain.read(&mut buffer).map_err(|cause| source.unreadable(&cause))?;
            if length == 0 {
                break;
            }
            check.update(&buffer[..length]);
            authority.update(&buffer[..length]);
        }
        let saved = check.verdict().map_err(|flaw| match flaw {
            Flaw::Gzip => source.mistake(flaw.predicate()).with_hint("unpack it with `gunzip` first"),
            _ => source.mistake(flaw.predicate()),
        })?;
        if !authority.is_found {
            let problem = "is a snapshot of another cluster: it does not hold this cluster's Kubernetes CA certificate";
            return Err(Error::refused(format!("{} {problem}", path.display())).with_hint(
                "restore it with the state of the cluster that it came from, whose key decrypts its Secrets",
            ));
        }
        Ok(Self { source, saved })
    }

    /// Of the plain snapshot, in hexadecimal.
    pub fn sha256(&self) -> &str {
        &self.saved.sha256
    }

    /// The size of the plain snapshot.
    pub fn bytes(&self) -> u64 {
        self.saved.bytes
    }

    /// The plain snapshot. The last read fails if the file has changed since it was checked.
    pub fn reader(&self) -> Result<impl Read + Send + use<>> {
        Ok(Rereader { plain: self.source.open()?, check: Check::new(), expected: self.saved.clone() })
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("path", &self.source.path).field("saved", &self.saved).finish_non_exhaustive()
    }
}

#[derive(Clone)]
struct Source {
    path: PathBuf,
    identities: Option<Arc<Identities>>,
}

impl Source {
    fn open(&self) -> Result<Box<dyn Read + Send>> {
        let unreadable = |cause| self.unreadable(&cause);
        // A pipe could not be read twice.
        if !fs::metadata(&self.path).map_err(unreadable)?.is_file() {
            return Err(self.mistake("is not a regular file"));
        }
        let mut file = BufReader::with_capacity(CHUNK_BYTES, File::open(&self.path).map_err(unreadable)?);
        let start = file.fill_buf().map_err(unreadable)?;
        if !AGE_OPENINGS.iter().any(|opening| start.starts_with(opening)) {
            return Ok(Box::new(file));
        }
        let file = Decryptor::new_buffered(ArmoredReader::new(file)).map_err(|cause| self.undecryptable(cause))?;
        if file.is_scrypt() {
            return Err(self
                .mistake("is encrypted with a passphrase")
                .with_hint("decrypt it with `age --decrypt` first"));
        }
        let identities =
            self.identities.as_ref().ok_or_else(|| self.mistake("is encrypted, and no identity file was given"))?;
        Ok(Box::new(identities.decrypt(file).map_err(|cause| self.undecryptable(cause))?))
    }

    fn undecryptable(&self, cause: DecryptError) -> Error {
        match cause {
            DecryptError::NoMatchingKeys => self.mistake("is not encrypted to any key in the identity file"),
            DecryptError::Io(cause) => self.unreadable(&cause),
            _ => self.mistake("is damaged: its age header cannot be read"),
        }
    }

    fn unreadable(&self, cause: &io::Error) -> Error {
        match cause.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData => {
                self.mistake("is truncated or damaged: not all of it can be decrypted")
            }
            _ => Error::input(format!("cannot read {}: {cause}", self.path.display())),
        }
    }

    fn mistake(&self, predicate: &str) -> Error {
        Error::input(format!("{} {predicate}", self.path.display()))
    }
}

/// Every namespace has a ConfigMap with the CA's PEM. Its last full line is part of the signature, so no other has it.
fn telling_line(pem: &str) -> Result<&str> {
    let lines = pem.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('-'));
    lines.max_by_key(|line| line.len()).ok_or_else(|| Error::permanent("the cluster's CA certificate is empty"))
}

/// Looks for a text in a stream of chunks.
struct Search<'a> {
    finder: Finder<'a>,
    /// The end of the earlier chunks, where a match may start.
    window: Vec<u8>,
    is_found: bool,
}

impl<'a> Search<'a> {
    fn new(text: &'a str) -> Self {
        Self { finder: Finder::new(text), window: Vec::new(), is_found: false }
    }

    fn update(&mut self, chunk: &[u8]) {
        if !self.is_found {
            self.window.extend_from_slice(chunk);
            self.is_found = self.finder.find(&self.window).is_some();
            self.window.drain(..self.window.len().saturating_sub(self.finder.needle().len()));
        }
    }
}

struct Rereader {
    plain: Box<dyn Read + Send>,
    check: Check,
    expected: Saved,
}

impl Read for Rereader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.plain.read(buffer)?;
        self.check.update(&buffer[..length]);
        let is_at_end = length == 0 && !buffer.is_empty();
        if is_at_end && !self.check.verdict().is_ok_and(|saved| saved == self.expected) {
            return Err(io::Error::other("the snapshot has changed since it was checked"));
        }
        Ok(length)
    }
}
