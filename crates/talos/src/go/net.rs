use std::net::{IpAddr, Ipv6Addr};

use ipnet::IpNet;

use super::parse_digits;

/// An address in its shortest spelling. One of IPv6 may name a zone, as `fe80::1%eth0` does.
pub(crate) fn parse_address(text: &str) -> Option<String> {
    match text.split_once('%') {
        Some((_, "")) => None,
        Some((address, zone)) => Some(format!("{}%{zone}", address.parse::<Ipv6Addr>().ok()?)),
        None => Some(text.parse::<IpAddr>().ok()?.to_string()),
    }
}

/// Host bits may be set.
pub(crate) fn parse_prefix(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/').filter(|(_, length)| *length == "0" || !length.starts_with('0'))?;
    IpNet::new(address.parse().ok()?, parse_digits(length)?).ok()
}

/// An address and port in their shortest spelling.
pub(crate) fn parse_socket(text: &str) -> Option<String> {
    let (host, port) = split_host_port(text)?;
    let (address, port) = (parse_address(host)?, parse_digits::<u16>(port)?);
    match (text.starts_with('['), address.contains(':')) {
        (true, true) => Some(format!("[{address}]:{port}")),
        (false, false) => Some(format!("{address}:{port}")),
        _ => None,
    }
}

/// Checks only the colons and brackets: either part may be empty.
pub(crate) fn split_host_port(text: &str) -> Option<(&str, &str)> {
    let (host, port) = text.rsplit_once(':')?;
    let host = match host.strip_prefix('[') {
        Some(bracketed) => bracketed.strip_suffix(']')?,
        None if host.contains(':') => return None,
        None => host,
    };
    (!host.contains(['[', ']']) && !port.contains(['[', ']'])).then_some((host, port))
}
