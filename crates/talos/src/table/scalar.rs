use std::ops::RangeInclusive;
use std::sync::Arc;

use talos_cloud_core::yaml;

use crate::compatibility::Release;
use crate::go::{self, Resolved, Url};
use crate::value::Data;

/// The type of a single value.
#[derive(Clone)]
pub enum Scalar {
    Text,
    /// Text that loses its leading tabs and line breaks.
    Manifest,
    /// A command-line argument: text, or a list of texts.
    Argument,
    /// A CEL expression.
    Cel,
    Bool,
    Int(RangeInclusive<i128>),
    /// File permissions.
    Mode,
    Duration,
    /// Bytes, kept as they were spelt.
    Size,
    /// A size or a percentage.
    Share,
    /// Bytes, kept as a number.
    DiskSize,
    /// A comparison such as `>= 1TB`.
    SizeTest,
    Address,
    Prefix,
    /// An address with a port.
    Socket,
    /// A port or a range of ports.
    Ports,
    Mac,
    Url,
    Base64,
    Enum(Arc<Enum>),
}

pub struct Enum {
    pub words: Vec<String>,
    /// Whether the first word is the value when unset.
    pub(super) has_default: bool,
    pub(super) numbered: bool,
}

impl Scalar {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "text" => Self::Text,
            "manifest" => Self::Manifest,
            "argument" => Self::Argument,
            "cel" => Self::Cel,
            "bool" => Self::Bool,
            "u8" => Self::Int(0..=u8::MAX.into()),
            "u16" => Self::Int(0..=u16::MAX.into()),
            "u32" => Self::Int(0..=u32::MAX.into()),
            "u64" => Self::Int(0..=u64::MAX.into()),
            "i32" => Self::Int(i32::MIN.into()..=i32::MAX.into()),
            "i64" => Self::Int(i64::MIN.into()..=i64::MAX.into()),
            "mode" => Self::Mode,
            "duration" => Self::Duration,
            "size" => Self::Size,
            "share" => Self::Share,
            "disk-size" => Self::DiskSize,
            "size-test" => Self::SizeTest,
            "address" => Self::Address,
            "prefix" => Self::Prefix,
            "socket" => Self::Socket,
            "ports" => Self::Ports,
            "mac" => Self::Mac,
            "url" => Self::Url,
            "base64" => Self::Base64,
            _ => return None,
        })
    }

    /// The value in the spelling that Talos would write, or `None` if Talos cannot read it.
    pub(crate) fn read(&self, scalar: &yaml::Scalar, release: Release) -> Option<Data> {
        let text = scalar.text.as_str();
        let kept_if = |valid: bool| valid.then(|| text.to_owned());
        let spelling = match self {
            Self::Bool => return read_bool(scalar).map(Data::Bool),
            Self::Int(range) => return read_int(scalar, range).map(Data::Int),
            Self::Mode => return read_int(scalar, &(0..=u32::MAX.into())).map(mode),
            Self::DiskSize => return go::parse_bytes(text).map(disk_size),
            Self::Ports => return read_ports(scalar),
            Self::Duration if Resolved::of_scalar(scalar) != Resolved::Text => None,
            Self::Duration => go::parse_duration(text).map(go::format_duration),
            Self::Enum(choice) => choice.read(text).cloned(),
            Self::SizeTest => read_size_test(text.trim()),
            _ if text.is_empty() => Some(String::new()),
            Self::Text | Self::Argument | Self::Cel => kept_if(true),
            Self::Manifest => Some(text.trim_start_matches(['\t', '\n', '\x0b', '\x0c', '\r']).to_owned()),
            Self::Share if text.contains('%') => kept_if(is_percentage(magnitude(text, release))),
            Self::Size | Self::Share => kept_if(go::parse_bytes(magnitude(text, release)).is_some()),
            Self::Address => go::parse_address(text),
            Self::Prefix => go::parse_prefix(text).map(|prefix| prefix.to_string()),
            Self::Socket => go::parse_socket(text),
            Self::Mac => read_mac(text),
            Self::Url => Url::parse(text).map(|url| url.to_string()),
            Self::Base64 => go::decode_base64(text).map(go::encode_base64),
        };
        spelling.map(Data::Text)
    }

    /// The value of a field that was never set.
    pub(crate) fn zero(&self) -> Data {
        match self {
            Self::Bool => Data::Bool(false),
            Self::Int(_) | Self::Ports | Self::DiskSize => Data::Int(0),
            Self::Mode => mode(0),
            Self::Duration => Data::Text(go::format_duration(0)),
            Self::Enum(choice) => choice.default_word().map_or(Data::Nil, |word| Data::Text(word.clone())),
            Self::Argument => Data::Nil,
            _ => Data::Text(String::new()),
        }
    }

    pub(crate) fn is_zero(&self, data: &Data) -> bool {
        matches!(data, Data::Nil) || matches!(data, Data::Text(text) if text.is_empty()) || *data == self.zero()
    }

    /// What to write, for the sentence "it must be ...".
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Int(range) if *range.end() > u16::MAX.into() && *range.start() < 0 => {
                "a whole number, without quotes"
            }
            Self::Int(range) => return format!("a whole number from 0 to {}, without quotes", range.end()),
            Self::Enum(choice) if choice.words.len() > 20 => "main, local, default or a number from 1 to 252",
            Self::Enum(choice) => return format!("one of {}", choice.words.join(", ")),
            Self::Text | Self::Manifest => "text",
            Self::Argument => "text or a list of texts",
            Self::Cel => "a CEL expression",
            Self::Bool => "true or false, without quotes",
            Self::Mode => "a file mode such as 0o644, without quotes",
            Self::Duration => "a duration such as 90s or 1h30m",
            Self::Size | Self::DiskSize => "a size such as 10GiB",
            Self::Share => "a size such as 10GiB, or a percentage",
            Self::SizeTest => "a size or a comparison such as \">= 1TB\"",
            Self::Address => "an IP address",
            Self::Prefix => "an address with a prefix length, such as 192.0.2.1/24",
            Self::Socket => "an address with a port, such as 192.0.2.1:51820",
            Self::Ports => "a port without quotes, or a range such as 8000-8080",
            Self::Mac => "hexadecimal bytes such as 02:00:5e:10:00:01",
            Self::Url => "a URL",
            Self::Base64 => "base64",
        }
        .to_owned()
    }
}

impl Enum {
    fn default_word(&self) -> Option<&String> {
        self.words.first().filter(|_| self.has_default)
    }

    fn read(&self, text: &str) -> Option<&String> {
        if !self.numbered {
            return self.words.iter().find(|word| word.eq_ignore_ascii_case(text));
        }
        let position = if text.is_empty() { Some(0) } else { text.parse::<i8>().ok() };
        self.words.iter().find(|word| *word == text).or_else(|| self.words.get(usize::try_from(position?).ok()?))
    }
}

fn read_bool(scalar: &yaml::Scalar) -> Option<bool> {
    if let Resolved::Bool(flag) = Resolved::of_scalar(scalar) { Some(flag) } else { go::old_bool(&scalar.text) }
}

fn read_int(scalar: &yaml::Scalar, range: &RangeInclusive<i128>) -> Option<i128> {
    match Resolved::of_scalar(scalar) {
        Resolved::Int(number) => Some(number),
        Resolved::Float(number) if number.is_finite() => Some(number as i128),
        _ => None,
    }
    .filter(|number| range.contains(number))
}

fn mode(bits: i128) -> Data {
    Data::Verbatim(format!("0o{bits:o}"))
}

fn disk_size(bytes: u64) -> Data {
    go::format_bytes(bytes).map_or(Data::Int(bytes.into()), Data::Text)
}

fn read_ports(scalar: &yaml::Scalar) -> Option<Data> {
    read_int(scalar, &(0..=u16::MAX.into())).map(Data::Int).or_else(|| {
        let (low, high) = scalar.text.split_once('-')?;
        let (low, high) = (go::parse_digits::<u16>(low)?, go::parse_digits::<u16>(high)?);
        Some(if low == high { Data::Int(low.into()) } else { Data::Text(format!("{low}-{high}")) })
    })
}

fn read_size_test(text: &str) -> Option<String> {
    let size = [">=", "<=", "==", ">", "<"].iter().find_map(|operator| text.strip_prefix(operator)).unwrap_or(text);
    go::parse_bytes(size.trim()).map(|_| text.to_owned())
}

/// From Talos 1.13, a negative size says how much to leave free.
fn magnitude(text: &str, release: Release) -> &str {
    text.strip_prefix('-').filter(|_| release >= Release::V1_13).unwrap_or(text)
}

fn is_percentage(text: &str) -> bool {
    text.strip_suffix('%').and_then(|number| number.parse().ok()).is_some_and(|number| (0.0..=100.0).contains(&number))
}

fn read_mac(text: &str) -> Option<String> {
    let bytes = hex::decode(text.replace(':', "")).ok()?;
    Some(bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":"))
}
