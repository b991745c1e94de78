#![cfg(test)]

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use age::secrecy::ExposeSecret;
use aws_lc_rs::digest::{SHA256, digest};
use talos_cloud_core::{ErrorClass, Result};
use talos_cloud_snapshot::{Recipients, Saved, Snapshot, Writer};

const AUTHORITY: &str = "-----BEGIN CERTIFICATE-----\nb3VycyBvdXJzIG91cnMg\nb3Vycw==\n-----END CERTIFICATE-----\n";

/// A public key and its secret key.
#[expect(deprecated, reason = "the kind that age-keygen makes")]
fn key_pair() -> (String, String) {
    let identity = age::x25519::Identity::generate();
    (identity.to_public().to_string(), identity.to_string().expose_secret().to_owned())
}

/// The certificate's first line lies across the end of the first 64 KiB.
fn snapshot(fill: u8) -> Vec<u8> {
    let mut bytes = vec![fill; 68 << 10];
    bytes[16..20].copy_from_slice(&[0xed, 0xda, 0x0c, 0xed]);
    bytes[(64 << 10) - 38..][..AUTHORITY.len()].copy_from_slice(AUTHORITY.as_bytes());
    [&bytes, digest(&SHA256, &bytes).as_ref()].concat()
}

fn save(path: &Path, keys: &[String], bytes: &[u8]) -> Result<Saved> {
    let mut writer = Writer::create(path, &Recipients::parse(keys)?)?;
    bytes.chunks(1001).try_for_each(|chunk| writer.write(chunk))?;
    writer.finish()
}

fn file(folder: &Path, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    fs::write(folder.join(name), bytes).unwrap();
    folder.join(name)
}

#[test]
fn what_was_saved_is_read_back_unless_it_has_changed() {
    let (folder, (public, secret)) = (tempfile::tempdir().unwrap(), key_pair());
    let identity = file(folder.path(), "key", format!("\u{feff}# created\r\n{secret}\r\n"));
    let (path, bytes) = (folder.path().join("etcd"), snapshot(0));
    for keys in [vec![], vec![public]] {
        let saved = save(&path, &keys, &bytes).unwrap();
        assert_eq!(saved, Saved { bytes: bytes.len() as u64, sha256: hex::encode(digest(&SHA256, &bytes)) });
        assert_eq!(fs::read(&path).unwrap() == bytes, keys.is_empty());
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777, 0o600);

        let (opened, mut read) = (Snapshot::open(&path, Some(&identity), AUTHORITY).unwrap(), Vec::new());
        opened.reader().unwrap().read_to_end(&mut read).unwrap();
        assert!(read == bytes && opened.sha256() == saved.sha256 && opened.bytes() == saved.bytes);

        save(&path, &keys, &snapshot(1)).unwrap();
        assert!(opened.reader().unwrap().read_to_end(&mut read).is_err());
    }
}

#[test]
fn a_failed_save_leaves_the_older_file_and_nothing_else() {
    let (folder, (_, secret)) = (tempfile::tempdir().unwrap(), key_pair());
    let path = file(folder.path(), "etcd", "older");
    assert!(save(&path, &[], &snapshot(0)[..4096]).unwrap_err().class().may_pass());
    assert_eq!(save(folder.path(), &[], &snapshot(0)).unwrap_err().class(), ErrorClass::Input);
    assert_eq!(save(&path, &[secret], &snapshot(0)).unwrap_err().message(), "the recipient is a secret key");
    assert_eq!(fs::read(path).unwrap(), b"older");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_file_that_cannot_be_restored_says_why() {
    let (folder, (public, secret)) = (tempfile::tempdir().unwrap(), key_pair());
    let (path, plain) = (folder.path().join("etcd"), snapshot(0));
    save(&path, std::slice::from_ref(&public), &plain).unwrap();
    let encrypted = fs::read(&path).unwrap();
    let damaged = [&plain[..99], &[1], &plain[100..]].concat();
    let cases: [(&[u8], _, _); 9] = [
        (b"", None, "is empty"),
        (b"\x1f\x8b\x08", None, "gzip"),
        (AUTHORITY.as_bytes(), None, "not an etcd snapshot"),
        (&plain[..4096], None, "truncated"),
        (&damaged, None, "damaged"),
        (&encrypted, None, "no identity file"),
        (&encrypted, Some(public), "not an age identity file"),
        (&encrypted, Some(key_pair().1), "not encrypted to any key"),
        (&encrypted[..encrypted.len() - 1], Some(secret), "truncated"),
    ];
    for (bytes, key, cause) in cases {
        let identity = key.map(|key| file(folder.path(), "key", key));
        let error = Snapshot::open(&file(folder.path(), "etcd", bytes), identity.as_deref(), AUTHORITY).unwrap_err();
        assert!(error.class() == ErrorClass::Input && error.message().contains(cause), "{cause}: {error}");
    }
    let foreign = Snapshot::open(&file(folder.path(), "etcd", plain), None, "dGhlaXJz");
    assert_eq!(foreign.unwrap_err().class(), ErrorClass::Refused);
}

/// The writer of the first release made it, around 512 bytes that stand in for etcd's database. Its key is a throwaway.
#[test]
fn an_encrypted_backup_of_the_first_release_opens() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let (path, key) = (folder.join("etcd.age"), folder.join("throwaway.key"));
    let (snapshot, mut bytes) = (Snapshot::open(&path, Some(&key), AUTHORITY).unwrap(), Vec::new());
    snapshot.reader().unwrap().read_to_end(&mut bytes).unwrap();
    assert_eq!((bytes.len(), hex::encode(digest(&SHA256, &bytes)).as_str()), (544, snapshot.sha256()));
}
