//! Turns `adminCidrs: [auto]` into the address from which the cloud sees us come.

use std::collections::BTreeSet;
use std::net::IpAddr;

use futures::future::join_all;
use ipnet::{IpNet, Ipv6Net};
use talos_cloud_core::spec::{AdminRange, Api, Side};
use talos_cloud_core::{Admins, ClusterSpec, Environment, Error, ErrorClass, Result};
use talos_cloud_http::{Commons, Dialer};
use url::Url;

/// One service for each family. A workstation may have either or both.
const ADDRESS_SERVICES: [&str; 2] = ["https://ipv4.icanhazip.com", "https://ipv6.icanhazip.com"];

pub(crate) async fn admins(spec: &ClusterSpec, environment: &Environment, dialer: &Dialer) -> Result<Admins> {
    let [kubernetes, talos] = Api::BOTH.map(|api| spec.network.admitted_to(api));
    // On the private network, the Talos API's list need not have the caller's public address.
    let helpers = match spec.endpoint.bootstrap {
        Side::Public => talos,
        Side::Private => ("adminCidrs", &spec.network.admin_cidrs[..]),
    };
    let lists = [kubernetes, talos, helpers];
    let own = match lists.iter().find(|(_, ranges)| ranges.contains(&AdminRange::Auto)) {
        Some((key, _)) => own_ranges(environment, dialer).await.map_err(|error| {
            error
                .context(format!("cannot learn this machine's public address for `{key}: [auto]`"))
                .with_hint(format!("list your address in `network.{key}`"))
        })?,
        None => Vec::new(),
    };
    let [kubernetes, talos, helpers] = lists.map(|(_, ranges)| {
        let resolved = ranges.iter().flat_map(|range| match range {
            AdminRange::Fixed(range) => std::slice::from_ref(range),
            AdminRange::Auto => &own[..],
        });
        resolved.copied().collect::<BTreeSet<_>>().into_iter().collect()
    });
    let mut admins = Admins::default();
    (admins.kubernetes, admins.talos, admins.helpers) = (kubernetes, talos, helpers);
    Ok(admins)
}

async fn own_ranges(environment: &Environment, dialer: &Dialer) -> Result<Vec<IpNet>> {
    let failed = |cause: reqwest::Error| Error::from_cause(ErrorClass::Transient, &cause);
    // Nodes are dialled past any HTTP proxy, so that proxy's address is not the one to admit.
    let builder = if dialer.proxy().is_some() { dialer.http()? } else { dialer.http()?.no_proxy() };
    let client = &builder.timeout(environment.pace.answer).build().map_err(failed)?;
    let services = match environment.url("TALOS_CLOUD_ADDRESS_URL")? {
        Some(url) => vec![url.to_string()],
        None => ADDRESS_SERVICES.map(str::to_owned).into(),
    };
    let ask = async |url: String| -> Result<IpAddr> {
        let reply = client.get(url).send().await.and_then(reqwest::Response::error_for_status).map_err(failed)?;
        reply.text().await.map_err(failed)?.trim().parse().map_err(|_| Error::transient("the answer is not an address"))
    };
    let way = Commons::new(environment, &[&services.concat(), dialer.proxy().map_or("", Url::as_str)]);
    ranges_of(way.ask("address", join_all(services.into_iter().map(ask))).await)
}

fn ranges_of(answers: Vec<Result<IpAddr>>) -> Result<Vec<IpNet>> {
    let ranges: Vec<_> = answers.iter().flatten().copied().map(range_of).collect();
    match answers.into_iter().find_map(Result::err) {
        Some(error) if ranges.is_empty() => Err(error),
        _ => Ok(ranges),
    }
}

/// An IPv6 host changes its address within its /64 every day.
fn range_of(address: IpAddr) -> IpNet {
    match address {
        IpAddr::V4(_) => address.into(),
        IpAddr::V6(address) => Ipv6Net::new_assert(address, 64).trunc().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_family_is_enough_and_none_is_an_error() {
        let ranges = |answers: [&str; 2]| {
            let answers = answers.map(|text| text.parse().map_err(|_| Error::transient("no route")));
            ranges_of(answers.into()).map(|ranges| format!("{ranges:?}")).ok()
        };
        assert_eq!(ranges(["192.0.2.7", ""]).unwrap(), "[192.0.2.7/32]");
        assert_eq!(ranges(["", "2001:db8::7"]).unwrap(), "[2001:db8::/64]");
        assert_eq!(ranges(["", ""]), None);
    }
}
