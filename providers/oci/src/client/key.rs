//! RSA private keys in every PEM form that OpenSSL and the OCI CLI write.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{KeyPair, RsaKeyPair};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit};
use md5::{Digest, Md5};
use pem::Pem;
use pkcs8::EncryptedPrivateKeyInfoRef;
use talos_cloud_core::{Error, Result};

/// A pass phrase for a plain key is ignored, since profiles inherit one.
pub fn read(text: &str, pass_phrase: Option<&str>) -> Result<RsaKeyPair> {
    // A key in a variable often has its line ends escaped.
    let blocks = pem::parse_many(text.replace("\\n", "\n")).unwrap_or_default();
    let Some(pem) = blocks.iter().find(|pem| pem.tag().ends_with("PRIVATE KEY")) else {
        return Err(match blocks.first() {
            Some(pem) if pem.tag().ends_with("PUBLIC KEY") => Error::input("it is the public key, not the private one"),
            _ => Error::input("it is not a private key in PEM form, or it is cut short"),
        });
    };
    let pass_phrase = || {
        let hint = "give `pass_phrase` in the profile, or set OCI_CLI_PASSPHRASE";
        pass_phrase.ok_or_else(|| Error::input("the key is encrypted, and there is no pass phrase").with_hint(hint))
    };
    let wrong = || Error::input("the pass phrase does not open the key");
    let key = match (pem.tag(), pem.headers().get("DEK-Info")) {
        ("PRIVATE KEY", _) => RsaKeyPair::from_pkcs8(pem.contents()),
        ("RSA PRIVATE KEY", None) => RsaKeyPair::from_der(pem.contents()),
        ("RSA PRIVATE KEY", Some(cipher)) => {
            let plain = decrypt_legacy(pem, cipher, pass_phrase()?)?;
            return plain.and_then(|plain| RsaKeyPair::from_der(&plain).ok()).ok_or_else(wrong);
        }
        ("ENCRYPTED PRIVATE KEY", _) => {
            let encrypted = EncryptedPrivateKeyInfoRef::try_from(pem.contents()).map_err(|_| unknown_cipher())?;
            RsaKeyPair::from_pkcs8(encrypted.decrypt(pass_phrase()?).map_err(|_| wrong())?.as_bytes())
        }
        (tag, _) => return Err(Error::input(format!("it is an {tag}, and OCI takes RSA keys in PEM form"))),
    };
    key.map_err(|_| Error::input("it is not an RSA key of 2048 bits or more"))
}

/// As the OCI Console shows it.
pub fn fingerprint(key: &RsaKeyPair) -> Result<String> {
    let public = key.public_key().as_der().map_err(|_| Error::permanent("the OCI key has no public half"))?;
    Ok(Md5::digest(public.as_ref()).iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":"))
}

/// OpenSSL's traditional encryption. `None` means a wrong pass phrase.
fn decrypt_legacy(pem: &Pem, dek_info: &str, pass_phrase: &str) -> Result<Option<Vec<u8>>> {
    fn decrypt<C: BlockCipherDecrypt + KeyInit>(key: &[u8], iv: &[u8], data: &[u8]) -> Option<Vec<u8>> {
        cbc::Decryptor::<C>::new_from_slices(key.get(..C::key_size())?, iv).ok()?.decrypt_padded_vec::<Pkcs7>(data).ok()
    }

    let (cipher, iv) = dek_info.split_once(',').ok_or_else(unknown_cipher)?;
    let iv = hex::decode(iv.trim()).map_err(|_| unknown_cipher())?;
    let salted = [pass_phrase.as_bytes(), iv.get(..8).ok_or_else(unknown_cipher)?].concat();
    let first = Md5::digest(&salted);
    let key = [first, Md5::new().chain_update(first).chain_update(&salted).finalize()].concat();
    Ok(match cipher.trim() {
        "AES-128-CBC" => decrypt::<aes::Aes128>(&key, &iv, pem.contents()),
        "AES-192-CBC" => decrypt::<aes::Aes192>(&key, &iv, pem.contents()),
        "AES-256-CBC" => decrypt::<aes::Aes256>(&key, &iv, pem.contents()),
        "DES-EDE3-CBC" => decrypt::<des::TdesEde3>(&key, &iv, pem.contents()),
        _ => return Err(unknown_cipher()),
    })
}

fn unknown_cipher() -> Error {
    Error::input("the key is encrypted in a way that is not supported")
        .with_hint("convert it with `openssl pkcs8 -topk8 -v2 aes-256-cbc`")
}
