//! A world with one private network, and the real programs to use its nodes with.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use talos_cloud_emulator_talos::Nodes;
use talos_cloud_emulator_world::{
    Arch, Backend, Balancer, BalancerId, Check, CloudController, Disk, Firewall, Inquiry, Link, LinkKind, Machine,
    MachineId, NetworkId, NodeAddress, NodeFacts, PrivateAddress, Running, Service, World,
};
use talos_cloud_tools::Tool;
use tempfile::TempDir;
use tokio::sync::OnceCell;

pub const ENDPOINT: &str = "https://10.0.1.250:6443";
pub const BALANCER: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 51, 100, 1));
const NETWORK: NetworkId = NetworkId(1);

pub struct Lab {
    pub world: World,
    pub nodes: Nodes,
    pub dir: TempDir,
}

/// What a program printed on both streams, as an error if it failed.
pub type Output = Result<String, String>;

impl Lab {
    pub async fn start() -> Self {
        static SECRETS: OnceCell<String> = OnceCell::const_new();
        let filter =
            tracing_subscriber::filter::Targets::new().with_target("talos_cloud_emulator_talos", tracing::Level::DEBUG);
        let logs = tracing_subscriber::fmt()
            .with_max_level(tracing::Level::DEBUG)
            .with_ansi(false)
            .with_test_writer()
            .finish();
        tracing::subscriber::set_global_default(tracing_subscriber::layer::SubscriberExt::with(logs, filter)).ok();

        let (world, dir) = (World::start().await.unwrap(), TempDir::new().unwrap());
        world.register_controller("hcloud", Arc::new(Cloud(world.clone())));
        let lab = Self { nodes: Nodes::start(world.clone(), dir.path().join("nodes")).await.unwrap(), world, dir };
        let generate = async || {
            lab.run(Tool::Talosctl, "gen secrets -o secrets.yaml").await.unwrap();
            lab.read("secrets.yaml")
        };
        lab.write("secrets.yaml", SECRETS.get_or_init(generate).await);
        let command = format!("gen config lab {ENDPOINT} --with-secrets secrets.yaml -t talosconfig -o talosconfig");
        lab.run(Tool::Talosctl, &command).await.unwrap();
        lab
    }

    /// Writes talosctl's config for a role, with patches, to `file`.
    pub async fn config(&self, file: &str, role: &str, patches: &[Value]) -> String {
        let mut command = format!(
            "gen config lab {ENDPOINT} --with-secrets secrets.yaml --with-docs=false --with-examples=false \
             --kubernetes-version 1.35.2 --force -t {role} -o {file}"
        );
        for (index, patch) in patches.iter().enumerate() {
            self.write(&format!("patch-{index}"), &patch.to_string());
            command += &format!(" --config-patch @patch-{index}");
        }
        self.run(Tool::Talosctl, &command).await.unwrap();
        self.read(file)
    }

    /// Boots machine `n` as node-`n`, at 203.0.113.`n` behind a closed firewall and at 10.0.1.`n`.
    pub fn boot(&self, n: u64, version: &str, user_data: Option<&str>) {
        let host = n.try_into().unwrap();
        let private = LinkKind::Private { network: NETWORK, gateway: [10, 0, 0, 1].into() };
        let link = |name: &str, address: [u8; 4], kind| Link {
            name: name.to_owned(),
            addresses: vec![address.into()],
            kind,
            default_route: kind == LinkKind::Public,
        };
        self.world.upsert_machine(Machine {
            id: id(n),
            name: format!("node-{n}"),
            platform: "hcloud".to_owned(),
            arch: Arch::Amd64,
            running: Running::Talos { version: version.to_owned(), schematic: "376567988ad3".to_owned() },
            boots: 1,
            user_data: user_data.map(str::to_owned),
            links: vec![link("eth0", [203, 0, 113, host], LinkKind::Public), link("eth1", [10, 0, 1, host], private)],
            disks: vec![Disk::system("/dev/sda", 80_000_000_000)],
            firewall: Some(Firewall::default()),
        });
    }

    pub fn change(&self, n: u64, edit: impl FnOnce(&mut Machine)) {
        let mut machine = self.world.machine(id(n)).unwrap();
        edit(&mut machine);
        self.world.upsert_machine(machine);
    }

    /// Puts [`ENDPOINT`] in front of these machines.
    pub fn balance(&self, backends: &[u64]) {
        self.world.upsert_balancer(Balancer {
            id: BalancerId(500),
            public_addresses: vec![BALANCER],
            private: Some(PrivateAddress { network: NETWORK, address: [10, 0, 1, 250].into() }),
            services: vec![Service::new(6443, Check::Tcp)],
            firewall: None,
            backends: backends.iter().map(|&n| Backend { machine: id(n), use_private_ip: true }).collect(),
        });
    }

    pub fn address(&self, n: u64) -> Ipv4Addr {
        self.world.loopback(id(n)).unwrap()
    }

    pub async fn talosctl(&self, n: u64, command: &str) -> Output {
        self.talosctl_through(n, &self.address(n).to_string(), command).await
    }

    pub async fn talosctl_through(&self, endpoint: u64, nodes: &str, command: &str) -> Output {
        self.run(Tool::Talosctl, &format!("{command} -e {} -n {nodes}", self.address(endpoint))).await
    }

    pub async fn in_maintenance(&self, n: u64) {
        eventually("maintenance", async || self.talosctl(n, "get machinestatus -i").await).await;
    }

    /// Bootstraps node `n`, and aims kubectl and Helm at `server`.
    pub async fn bootstrap(&self, n: u64, server: Ipv4Addr) {
        eventually("", async || self.talosctl(n, "bootstrap").await).await;
        self.talosctl(n, "kubeconfig --force --merge=false kubeconfig").await.unwrap();
        let mut kubeconfig: Value = serde_saphyr::from_str(&self.read("kubeconfig")).unwrap();
        let endpoint = &mut kubeconfig["clusters"][0]["cluster"]["server"];
        let endpoint = std::mem::replace(endpoint, format!("https://{server}:6443").into());
        prints(self.talosctl(n, "get mc v1alpha1 -o yaml").await, &format!("endpoint: {}", endpoint.as_str().unwrap()));
        self.write("kubeconfig", &kubeconfig.to_string());
    }

    pub async fn kubectl(&self, command: &str) -> Output {
        self.run(Tool::Kubectl, &format!("--request-timeout=10s {command}")).await
    }

    pub async fn create(&self, object: Value) {
        self.write("object.json", &object.to_string());
        self.kubectl("create --validate=false -f object.json").await.unwrap();
    }

    pub async fn install(&self, release: &str, chart: &str, options: &str) {
        let repository = self.nodes.chart_repository();
        self.run(Tool::Helm, &format!("upgrade --install {release} {chart} --repo {repository} {options}"))
            .await
            .unwrap();
    }

    /// Runs in the lab's folder, and with no settings from outside it. Runs of spaces in the output become one.
    pub async fn run(&self, tool: Tool, command: &str) -> Output {
        let output = tokio::process::Command::new(talos_cloud_tools::pinned(tool).await.unwrap())
            .args(command.split_whitespace())
            .current_dir(self.dir.path())
            .env_clear()
            .env("HOME", self.dir.path())
            .env("TALOSCONFIG", self.path("talosconfig"))
            .env("KUBECONFIG", self.path("kubeconfig"))
            .kill_on_drop(true)
            .output();
        let output = output.await.unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let text = text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        if output.status.success() { Ok(text) } else { Err(text) }
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.path().join(file)
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).unwrap()
    }

    pub fn write(&self, file: &str, text: &str) {
        std::fs::write(self.path(file), text).unwrap();
    }
}

pub fn id(n: u64) -> MachineId {
    MachineId(n)
}

/// The patches that keep the kubelet, etcd and Flannel on the private network.
pub fn private_kubelet() -> Value {
    json!({"machine": {"kubelet": {"nodeIP": {"validSubnets": ["10.0.1.0/24"]}}}})
}

pub fn private_etcd() -> Value {
    json!({"cluster": {"etcd": {"advertisedSubnets": ["10.0.1.0/24"]}}})
}

pub fn private_flannel() -> Value {
    let cni = json!({"name": "flannel", "flannel": {"extraArgs": ["--iface-can-reach=10.0.0.1"]}});
    json!({"cluster": {"network": {"cni": cni}}})
}

pub fn cloud_provider() -> Value {
    json!({"cluster": {"externalCloudProvider": {"enabled": true}}})
}

/// Knows a machine's private address only if the controller was told the network.
struct Cloud(World);

impl CloudController for Cloud {
    fn describe(&self, inquiry: &Inquiry) -> Result<NodeFacts, String> {
        let (settings, name) = (&inquiry.environment, inquiry.node_name.as_str());
        if settings.get("HCLOUD_TOKEN").is_none_or(|token| token != "right") {
            return Err("unable to authenticate".to_owned());
        }
        let machine = self.0.machines().into_iter().find(|machine| machine.name == name).ok_or("no such server")?;
        let private =
            settings.contains_key("HCLOUD_NETWORK").then(|| NodeAddress::Internal(machine.links[1].addresses[0]));
        let addresses = private.into_iter().chain([NodeAddress::External(machine.links[0].addresses[0])]).collect();
        Ok(NodeFacts { provider_id: format!("hcloud://{}", machine.id.0), addresses, labels: BTreeMap::new() })
    }
}

/// Repeats a command until it succeeds and prints `wanted`.
pub async fn eventually(wanted: &str, command: impl AsyncFn() -> Output) -> String {
    until(wanted, |output| output.as_ref().is_ok_and(|text| text.contains(wanted)), command).await.unwrap()
}

pub async fn until(what: &str, check: impl Fn(&Output) -> bool, command: impl AsyncFn() -> Output) -> Output {
    let start = Instant::now();
    loop {
        let output = command().await;
        if check(&output) {
            return output;
        }
        assert!(
            start.elapsed() < Duration::from_secs(150),
            "never saw {what:?}, but {}",
            output.unwrap_or_else(|text| text)
        );
        tokio::time::sleep(Duration::from_millis(200) + start.elapsed().min(Duration::from_secs(8)) / 10).await;
    }
}

#[track_caller]
pub fn prints(output: Output, wanted: &str) {
    assert!(output.as_ref().is_ok_and(|text| text.contains(wanted)), "wanted {wanted:?} from {output:?}");
}

#[track_caller]
pub fn fails(output: Output, wanted: &str) {
    assert!(
        output.as_ref().is_err_and(|text| text.contains(wanted)),
        "wanted a failure with {wanted:?} from {output:?}"
    );
}
