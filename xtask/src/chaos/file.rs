//! The cluster file that a sequence edits, with a secret planted in each place for one.

use serde_json::{Value, json};

pub const NAME: &str = "lab";
/// Every planted secret starts with it. It changes in a URL and in base64.
pub const PLANTED: &str = "pl4nted+/s3cret";
/// Holds one.
pub const VARIABLE: &str = "PLANTED_SECRET";
/// Each admits the caller.
pub const ADMIN_RANGES: [&[&str]; 3] = [&["auto"], &["192.0.2.0/24"], &["auto", "198.51.100.0/24", "2001:db8::/48"]];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Provider {
    Hetzner,
    Oci,
    Azure,
    Libvirt,
    Metal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct File {
    pub provider: Provider,
    pub control_planes: u8,
    /// The pool `general`.
    pub workers: u8,
    /// The pool `extra`, which is left out while it has none.
    pub extras: u8,
    /// Of [`Provider::types`], for the workers.
    pub machine_type: usize,
    /// Of [`ADMIN_RANGES`].
    pub admins: usize,
    pub label: u8,
    /// Of a patch that every node takes in place.
    pub sysctl: u8,
    /// Of a secret in a patch for which the workers reboot.
    pub secret: u8,
}

impl Provider {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Of one architecture, so that they boot one image.
    pub fn types(self) -> &'static [&'static str] {
        match self {
            Self::Hetzner => &["cpx22", "cpx32"],
            Self::Oci => &["VM.Standard.E5.Flex", "VM.Standard.E4.Flex"],
            Self::Azure => &["Standard_D2as_v5", "Standard_D2s_v5"],
            Self::Libvirt => &["2cpu-2gb", "2cpu-3gb"],
            Self::Metal => &[],
        }
    }

    /// Those that the cloud accepts first, and may fail later.
    pub fn operations(self) -> &'static [&'static str] {
        match self {
            Self::Hetzner => &["create_server", "create_image", "start_server", "attach_to_network", "enable_rescue"],
            Self::Oci => &["LaunchInstance", "CreateImage", "CREATE_NETWORK_LOAD_BALANCER", "CREATE_BACKEND"],
            Self::Azure => &["virtual_machine", "gallery_image_version", "disk", "load_balancer", "public_ip_address"],
            Self::Libvirt | Self::Metal => &[],
        }
    }
}

impl File {
    pub fn new(provider: Provider, control_planes: u8, workers: u8) -> Self {
        Self {
            provider,
            control_planes,
            workers,
            extras: 0,
            machine_type: 0,
            admins: 0,
            label: 0,
            sysctl: 0,
            secret: 0,
        }
    }

    /// Each node's name, pool and address on metal.
    pub fn nodes(&self) -> impl Iterator<Item = (String, &'static str, String)> {
        let pools = [("cp", self.control_planes, 10), ("general", self.workers, 20), ("extra", self.extras, 30)];
        pools.into_iter().flat_map(|(pool, count, base)| {
            (1..=count)
                .map(move |number| (format!("{NAME}-{pool}-{number}"), pool, format!("10.0.3.{}", base + number)))
        })
    }

    pub fn to_json(self) -> Value {
        let planted = |what: &str| format!("{PLANTED}-{what}");
        let mut file = json!({
            "apiVersion": "talos-cloud/v1",
            "name": NAME,
            "provider": self.provider.name(),
            "talos": {"patches": [{"machine": {"sysctls": {"vm.swappiness": self.sysctl.to_string()}}}]},
            "registries": {"registry.example.com": {"username": "lab", "password": planted("registry")}},
            "tailscale": {"authKey": {"command": ["printenv", VARIABLE]}},
            "argocd": {
                "values": {"planted": planted("values")},
                "repository": {"url": "https://git.example.com/lab.git", "password": {"env": VARIABLE}, "path": "lab"},
            },
        });
        let patch = json!({"machine": {"env": {"TOKEN": planted(&self.secret.to_string())}}});
        let pools = [("general", self.workers), ("extra", self.extras)].into_iter().filter(|(_, count)| *count > 0);
        for (name, count) in pools {
            let pool = &mut file["workers"][name];
            *pool = json!({"labels": {"example.com/round": self.label.to_string()}, "patches": [patch]});
            if let Some(machine_type) = self.provider.types().get(self.machine_type) {
                (pool["count"], pool["type"]) = (json!(count), json!(machine_type));
            }
        }
        if self.provider == Provider::Metal {
            let nodes = self.nodes().map(|(name, pool, ip)| match pool {
                "cp" => json!({"name": name, "ip": ip, "role": "controlplane"}),
                _ => json!({"name": name, "ip": ip, "role": "worker", "pool": pool}),
            });
            file["metal"] = json!({"vip": "10.0.3.10", "nodes": Vec::from_iter(nodes)});
        } else {
            file["controlPlane"] = json!({"count": self.control_planes});
            file["network"] = json!({"adminCidrs": ADMIN_RANGES[self.admins]});
        }
        file
    }
}
