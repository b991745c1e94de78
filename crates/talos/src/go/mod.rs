//! How Talos, being written in Go, reads and writes single values. Rust's parsers differ at the edges, and a value that a
//! node cannot read keeps it from booting.

mod net;
mod quantity;
mod url;
mod yaml;

use base64::Engine;
use base64::engine::{GeneralPurpose, general_purpose};

pub(crate) use self::net::{parse_address, parse_prefix, parse_socket, split_host_port};
pub(crate) use self::quantity::{format_bytes, format_duration, parse_bytes, parse_duration};
pub(crate) use self::url::Url;
pub(crate) use self::yaml::{Resolved, format_float, is_sexagesimal, old_bool};

/// Line breaks and spare bits are ignored.
pub(crate) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    const LENIENT: GeneralPurpose =
        GeneralPurpose::new(&base64::alphabet::STANDARD, general_purpose::PAD.with_decode_allow_trailing_bits(true));
    LENIENT.decode(text.replace(['\r', '\n'], "")).ok()
}

pub(crate) fn encode_base64(bytes: impl AsRef<[u8]>) -> String {
    general_purpose::STANDARD.encode(bytes)
}

pub(crate) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Reads digits alone: no sign, no spaces.
pub(crate) fn parse_digits<T: std::str::FromStr>(text: &str) -> Option<T> {
    is_digits(text).then(|| text.parse().ok())?
}
