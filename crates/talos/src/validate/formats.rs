//! The forms of text that Talos checks when it validates a config, having read it as any text.

use std::net::IpAddr;

use talos_cloud_core::spec::{LabelKey, LabelValue};

use crate::go::{self, Url};
use crate::pki;

#[derive(Clone, Copy)]
pub(super) struct Format {
    /// Completes the sentence "it must be ...".
    pub description: &'static str,
    pub accepts: fn(&str) -> bool,
}

pub(super) const fn format(description: &'static str, accepts: fn(&str) -> bool) -> Format {
    Format { description, accepts }
}

pub(super) const ADDRESS: Format = format("an IP address", |text| text.parse::<IpAddr>().is_ok());
pub(super) const ZONED_ADDRESS: Format = format("an IP address", |text| go::parse_address(text).is_some());
pub(super) const PREFIX: Format = format("a range such as 192.0.2.0/24", |text| go::parse_prefix(text).is_some());
pub(super) const SUBNET_FILTER: Format = format("an address or a range, with `!` in front to exclude it", |text| {
    let subnet = text.strip_prefix('!').unwrap_or(text);
    (ZONED_ADDRESS.accepts)(subnet) || (PREFIX.accepts)(subnet)
});
pub(super) const HOST_AND_PORT: Format =
    format("a host and a port, such as example.com:443", |text| go::split_host_port(text).is_some());

pub(super) const ENDPOINT: Format = format("a URL with a host and a valid port", |text| {
    url_is(text, |url| {
        let has_valid_port = url.port().is_empty() || url.port().parse::<u16>().is_ok_and(|port| port > 0);
        !url.hostname().is_empty() && has_valid_port && (url.host.matches(':').count() <= 2 || url.host.contains('['))
    })
});
pub(super) const WEB_URL: Format =
    format("an http or https URL", |text| url_is(text, |url| matches!(url.scheme.as_str(), "http" | "https")));
pub(super) const URL_WITH_HOST: Format =
    format("a URL with a host", |text| url_is(text, |url| !url.hostname().is_empty()));
pub(super) const URL_WITHOUT_PATH: Format =
    format("a URL with no path", |text| url_is(text, |url| matches!(url.path.as_str(), "" | "/")));
pub(super) const LOG_URL: Format = format("a URL such as tcp://host:514 or udp://host:514", |text| {
    url_is(text, |url| matches!(url.scheme.as_str(), "tcp" | "udp") && !url.host.is_empty())
});

pub(super) fn url_is(text: &str, test: fn(&Url) -> bool) -> bool {
    Url::parse(text).as_ref().is_some_and(test)
}

pub(super) const LABEL_KEY: Format =
    format("a Kubernetes name such as example.com/rack", |text| match text.split_once('/') {
        Some((prefix, name)) => (SUBDOMAIN.accepts)(prefix) && !name.contains('/') && is_label_key(name),
        None => is_label_key(text),
    });
pub(super) const LABEL_VALUE: Format =
    format("up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end", |text| {
        LabelValue::try_from(text.to_owned()).is_ok()
    });
pub(super) const SUBDOMAIN: Format = format("a DNS name in small letters", |text| {
    let is_label = |label: &str| is_made_of(label, "-") && !label.starts_with('-') && !label.ends_with('-');
    text.len() <= 253 && !has_capitals(text) && text.split('.').all(is_label)
});

fn is_label_key(text: &str) -> bool {
    LabelKey::try_from(text.to_owned()).is_ok()
}

pub(super) const KEY_OF_32_BYTES: Format =
    format("base64 of 32 bytes", |text| go::decode_base64(text).is_some_and(|bytes| bytes.len() == 32));
pub(super) const CERTIFICATE: Format = format("a certificate in PEM", pki::holds_certificate);
pub(super) const PRIVATE_KEY: Format = format("a private key in PEM", |text| pki::read_key(text.as_bytes()).is_some());

/// Letters, digits and the given marks, and at least one of them.
pub(super) fn is_made_of(text: &str, marks: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || marks.contains(letter))
}

pub(super) fn has_capitals(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_uppercase())
}
