//! Backend sets, backends and listeners, and what makes them valid together.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::Balancer;
use crate::compute::Instance;
use crate::error::{ApiError, Result, require};
use crate::http::Call;
use crate::network::Vnic;
use crate::store::Ocid;
use crate::tenancy::Tenancy;

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct BackendSet {
    #[serde(skip_deserializing)]
    name: String,
    #[serde(default)]
    policy: Policy,
    #[serde(default = "yes")]
    pub is_preserve_source: bool,
    #[serde(default)]
    is_fail_open: bool,
    #[serde(default)]
    ip_version: IpVersion,
    #[serde(default)]
    pub backends: Vec<Backend>,
    pub health_checker: HealthChecker,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Backend {
    #[serde(default)]
    pub name: String,
    pub ip_address: Option<Ipv4Addr>,
    target_id: Option<Ocid>,
    /// 0 stands for the listener's.
    pub port: u16,
    weight: Option<u32>,
    #[serde(default)]
    pub is_drain: bool,
    #[serde(default)]
    is_backup: bool,
    #[serde(default)]
    pub is_offline: bool,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HealthChecker {
    pub protocol: CheckProtocol,
    /// 0 stands for the backend's.
    #[serde(default)]
    pub port: u16,
    pub url_path: Option<String>,
    return_code: Option<u16>,
    retries: Option<u32>,
    interval_in_millis: Option<u32>,
    timeout_in_millis: Option<u32>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Listener {
    pub name: String,
    pub default_backend_set_name: String,
    pub port: u16,
    pub protocol: ListenerProtocol,
    #[serde(default)]
    ip_version: IpVersion,
    #[serde(default)]
    pub is_ppv2_enabled: bool,
    tcp_idle_timeout: Option<u32>,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
enum Policy {
    #[serde(rename = "TWO_TUPLE")]
    Two,
    #[serde(rename = "THREE_TUPLE")]
    Three,
    #[default]
    #[serde(rename = "FIVE_TUPLE")]
    Five,
}

/// A balancer with IPv6 is not emulated.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum IpVersion {
    #[default]
    Ipv4,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum CheckProtocol {
    Tcp,
    Http,
    Https,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ListenerProtocol {
    Any,
    Tcp,
    Udp,
    TcpAndUdp,
}

/// For the two flags whose default surprises: a balancer is private, and a set preserves the source.
pub fn yes() -> bool {
    true
}

impl Balancer {
    /// Checks the sets and listeners, and fills in what they leave open.
    pub(super) fn admit(&mut self, tenancy: &Tenancy, call: &Call) -> Result<()> {
        for (name, set) in &mut self.backend_sets {
            check_name(name)?;
            set.name = name.clone();
            set.health_checker.admit()?;
            set.backends.iter_mut().try_for_each(|backend| backend.admit(tenancy, call))?;
            for (index, backend) in set.backends.iter().enumerate() {
                let is_same = |other: &Backend| (other.ip_address, other.port) == (backend.ip_address, backend.port);
                if set.backends[..index].iter().any(|other| other.name == backend.name || is_same(other)) {
                    return Err(ApiError::already_exists(&backend.name));
                }
                require(backend.port != 0 || set.health_checker.port != 0, "The health checker needs a port")?;
            }
        }
        for (name, listener) in &self.listeners {
            check_name(name)?;
            require(*name == listener.name, format!("The listener {} is under the key {name}", listener.name))?;
            let set = &listener.default_backend_set_name;
            require(self.backend_sets.contains_key(set), format!("The listener {name} needs the backend set {set}"))?;
            let on_port =
                self.listeners.values().filter(|it| (it.port, it.protocol) == (listener.port, listener.protocol));
            require(on_port.count() == 1, format!("Two listeners have port {}", listener.port))?;
        }
        Ok(())
    }
}

impl Backend {
    fn admit(&mut self, tenancy: &Tenancy, call: &Call) -> Result<()> {
        if let (None, Some(id)) = (self.ip_address, &self.target_id) {
            let vnic = tenancy.store.get::<Vnic>(&tenancy.ready::<Instance>(call, id)?.vnic);
            self.ip_address = vnic.map(|vnic| vnic.private_ip);
        }
        let address = self.ip_address.ok_or_else(|| ApiError::missing("ipAddress or targetId"))?;
        if self.name.is_empty() {
            self.name = format!("{}:{}", self.target_id.clone().unwrap_or(address.to_string()), self.port);
        }
        self.weight.get_or_insert(1);
        Ok(())
    }
}

impl HealthChecker {
    fn admit(&mut self) -> Result<()> {
        let is_complete =
            self.protocol == CheckProtocol::Tcp || (self.url_path.is_some() && self.return_code.is_some());
        require(is_complete, "An HTTP or HTTPS health checker needs urlPath and returnCode")?;
        self.retries.get_or_insert(3);
        let timeout = *self.timeout_in_millis.get_or_insert(3000);
        require(timeout < *self.interval_in_millis.get_or_insert(10_000), "The timeout must be less than the interval")
    }
}

fn check_name(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it));
    require(is_plain && (1..=32).contains(&name.len()), format!("Invalid name {name:?}"))
}
