//! Which Azure it is: the public one, a sovereign one, or another at endpoints that the variables give.

use talos_cloud_core::{Environment, Error, Result};
use url::{Host, Url};

const ENDPOINT: &str = "AZURE_RESOURCE_MANAGER_ENDPOINT";
const AUDIENCE: &str = "AZURE_RESOURCE_MANAGER_AUDIENCE";
const AUTHORITY: &str = "AZURE_AUTHORITY_HOST";

#[derive(Clone, Copy)]
struct Known {
    name: &'static str,
    endpoint: &'static str,
    authority: &'static str,
    audience: &'static str,
}

const PUBLIC: Known = Known {
    name: "AzurePublicCloud",
    endpoint: "https://management.azure.com/",
    authority: "https://login.microsoftonline.com/",
    audience: "https://management.azure.com",
};
const KNOWN: [Known; 3] = [
    PUBLIC,
    Known {
        name: "AzureUSGovernmentCloud",
        endpoint: "https://management.usgovcloudapi.net/",
        authority: "https://login.microsoftonline.us/",
        audience: "https://management.core.usgovcloudapi.net",
    },
    Known {
        name: "AzureChinaCloud",
        endpoint: "https://management.chinacloudapi.cn/",
        authority: "https://login.chinacloudapi.cn/",
        audience: "https://management.chinacloudapi.cn",
    },
];

#[derive(Clone, Debug)]
pub struct Cloud {
    /// As the cluster's controllers know it.
    pub name: &'static str,
    pub endpoint: Url,
    pub authority: Url,
    pub scope: String,
}

impl Cloud {
    /// Either variable is enough to choose a sovereign cloud.
    pub fn of(environment: &Environment) -> Result<Self> {
        let (endpoint, authority) = (origin(environment, ENDPOINT)?, origin(environment, AUTHORITY)?);
        let known = match (&endpoint, &authority) {
            (Some(endpoint), _) => KNOWN.into_iter().find(|known| known.endpoint == endpoint.as_str()),
            (None, Some(authority)) => KNOWN.into_iter().find(|known| known.authority == authority.as_str()),
            (None, None) => Some(PUBLIC),
        };
        let choose = |given: Option<Url>, usual: Option<&str>| {
            given.or_else(|| usual?.parse().ok()).ok_or_else(|| {
                Error::input(format!("a cloud that is none of Microsoft's three needs both {ENDPOINT} and {AUTHORITY}"))
            })
        };
        let endpoint = choose(endpoint, known.map(|known| known.endpoint))?;
        let authority = choose(authority, known.map(|known| known.authority))?;
        let audience = environment.get(AUDIENCE).or(known.map(|known| known.audience)).unwrap_or(endpoint.as_str());
        let scope = format!("{}/.default", audience.trim_end_matches('/'));
        Ok(Self { name: known.unwrap_or(PUBLIC).name, endpoint, authority, scope })
    }
}

/// Credentials travel in the clear only to this machine, where a tunnel or a proxy may listen.
fn origin(environment: &Environment, variable: &str) -> Result<Option<Url>> {
    let Some(url) = environment.url(variable)? else { return Ok(None) };
    let is_local = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    if url.scheme() != "https" && !(url.scheme() == "http" && is_local) {
        return Err(Error::input(format!("{variable} must start with https://")));
    }
    if url.path() != "/" || url.query().is_some() {
        return Err(Error::input(format!("{variable} takes a scheme and a host, with no path")));
    }
    Ok(Some(url))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cloud(variables: &[(&str, &str)]) -> Result<Cloud> {
        Cloud::of(&Environment::new(variables.iter().map(|(name, value)| (name.to_string(), value.to_string()))))
    }

    #[test]
    fn one_variable_chooses_a_sovereign_cloud() {
        let government = cloud(&[(AUTHORITY, "https://login.microsoftonline.us")]).unwrap();
        assert_eq!(government.endpoint.as_str(), "https://management.usgovcloudapi.net/");
        assert_eq!(government.scope, "https://management.core.usgovcloudapi.net/.default");
        let china = cloud(&[(ENDPOINT, "https://Management.ChinaCloudApi.cn")]).unwrap();
        assert_eq!((china.name, china.authority.as_str()), ("AzureChinaCloud", "https://login.chinacloudapi.cn/"));
        assert_eq!(cloud(&[]).unwrap().scope, "https://management.azure.com/.default");
    }

    #[test]
    fn a_token_goes_neither_to_the_wrong_cloud_nor_in_the_clear() {
        for (variables, words) in [
            (&[(ENDPOINT, "https://arm.example.com")][..], "needs both"),
            (&[(AUTHORITY, "https://login.example.com")], "needs both"),
            (&[(AUTHORITY, "http://login.example.com"), (ENDPOINT, "https://arm.example.com")], "https://"),
            (&[(AUTHORITY, "https://login.microsoftonline.com/common")], "no path"),
        ] {
            let error = cloud(variables).unwrap_err();
            assert!(error.message().contains(words), "{error}");
        }
    }
}
