use std::sync::Arc;

use russh::ChannelMsg;
use russh::client::{self, Handle};
use russh::keys::{Algorithm, PrivateKey, PrivateKeyWithHashAlg, PublicKeyOrCertificate};
use serde_json::{Value, json};
use talos_cloud_emulator_hetzner::Options;
use talos_cloud_emulator_world::{DEFAULT_OPERATOR, Running, Source};
use tokio::net::TcpStream;

use crate::{Api, FOREVER, eventually, id, with};

const VERSION: &str = "v1.13.9";

struct AnyHost;

impl client::Handler for AnyHost {
    type Error = russh::Error;

    async fn check_server_key(&mut self, _: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        Ok(true)
    }
}

struct Builder<'a> {
    api: &'a Api,
    server: u64,
    key: Arc<PrivateKey>,
}

fn new_key() -> Arc<PrivateKey> {
    Arc::new(PrivateKey::random(&mut rand::rng(), Algorithm::Ed25519).unwrap())
}

impl<'a> Builder<'a> {
    async fn boot(api: &'a Api, settings: Value) -> Self {
        let (key, name) = (new_key(), format!("builder-{}", api.world.next_id()));
        let key_id = api.create("ssh_key", json!({"name": name, "public_key": key.public_key().to_string()})).await;
        let server = api.server(&name, with(json!({"start_after_create": false}), settings)).await;
        api.act("server", server, "enable_rescue", json!({"ssh_keys": [key_id]})).await.ok();
        api.act("server", server, "poweron", json!({})).await.ok();
        Self { api, server, key }
    }

    async fn dial(&self) -> std::io::Result<TcpStream> {
        let address = (self.api.machine(self.server).await.links[0].addresses[0], 22).into();
        self.api.world.dial(Source::Operator(DEFAULT_OPERATOR), address).await
    }

    async fn log_in(&self, user: &str, key: Arc<PrivateKey>) -> Option<Handle<AnyHost>> {
        let stream = eventually("the SSH port", async || self.dial().await.ok()).await;
        let mut session = client::connect_stream(Arc::default(), stream, AnyHost).await.unwrap();
        let result = session.authenticate_publickey(user, PrivateKeyWithHashAlg::new(key, None)).await.unwrap();
        result.success().then_some(session)
    }

    /// The exit status and stderr.
    async fn run(&self, command: &str) -> (u32, String) {
        let session = self.log_in("root", self.key.clone()).await.unwrap();
        let mut channel = session.channel_open_session().await.unwrap();
        channel.exec(true, command).await.unwrap();
        let mut errors = String::new();
        loop {
            match channel.wait().await.unwrap() {
                ChannelMsg::ExtendedData { data, .. } => errors += &String::from_utf8_lossy(&data),
                ChannelMsg::ExitStatus { exit_status } => return (exit_status, errors),
                _ => {}
            }
        }
    }

    /// What a server made from a snapshot of the builder's disk runs.
    async fn snapshot_boots(&self) -> Running {
        self.api.act("server", self.server, "shutdown", json!({})).await.ok();
        assert_eq!(self.api.fetch("server", self.server).await["status"], "off");
        let image = id(&self.api.act("server", self.server, "create_image", json!({})).await.ok()["image"]);
        let node = self.api.server(&format!("node-{image}"), json!({"image": image.to_string()})).await;
        self.api.machine(node).await.running
    }
}

async fn schematic(api: &Api) -> String {
    let request = api.client.post(format!("{}/schematics", api.world.factory_url())).body("customization: {}\n");
    request.send().await.unwrap().json::<Value>().await.unwrap()["id"].as_str().unwrap().to_owned()
}

async fn image_url(api: &Api, version: &str, file: &str) -> String {
    format!("{}/image/{}/{version}/{file}", api.world.factory_url(), schematic(api).await)
}

#[tokio::test]
async fn only_root_with_the_rescue_key_gets_in() {
    let api = Api::start().await;
    let builder = Builder::boot(&api, json!({})).await;
    assert!(builder.log_in("root", new_key()).await.is_none());
    assert!(builder.log_in("admin", builder.key.clone()).await.is_none());
    assert!(builder.log_in("root", builder.key.clone()).await.is_some());
}

#[tokio::test]
async fn the_port_opens_late_and_for_one_boot() {
    let api = Api::start().await;
    let once = Builder::boot(&api, json!({})).await;
    let session = once.log_in("root", once.key.clone()).await.unwrap();
    api.act("server", once.server, "reset", json!({})).await.ok();
    eventually("the port to close", async || once.dial().await.err()).await;
    eventually("the session to end", async || session.is_closed().then_some(())).await;

    api.hetzner.set_options(Options { rescue_delay: FOREVER, ..Options::INSTANT });
    assert!(Builder::boot(&api, json!({})).await.dial().await.is_err());
}

#[tokio::test]
async fn a_decompressed_image_on_the_disk_boots_as_talos() {
    let api = Api::start().await;
    let url = image_url(&api, VERSION, "hcloud-amd64.raw.xz").await;
    let commands = [
        format!("bash -c 'set -euo pipefail && wget -nv -O - \"{url}\" | xz -cd | dd of=/dev/sda bs=4M && sync'"),
        format!("blkdiscard -f /dev/sda; curl -fsSL --retry 3 '{url}'|xzcat >/dev/sda"),
        format!("wget -qO /tmp/talos.raw.xz {url} && unxz /tmp/talos.raw.xz && dd if=/tmp/talos.raw of=/dev/sda"),
        format!("bash -o pipefail -c 'curl --fail \"$1\" | xz --decompress -T 0 > /dev/sda' write {url}"),
    ];
    for command in &commands {
        let builder = Builder::boot(&api, json!({})).await;
        assert_eq!(builder.run(command).await, (0, String::new()), "{command}");
        let talos = Running::Talos { version: VERSION.to_owned(), schematic: schematic(&api).await };
        assert_eq!(builder.snapshot_boots().await, talos, "{command}");
    }
    assert_eq!(api.hetzner.rescue_commands(), commands);
}

#[tokio::test]
async fn anything_else_on_the_disk_never_serves_talos() {
    let api = Api::start().await;
    let good = image_url(&api, VERSION, "hcloud-amd64.raw.xz").await;
    let missing = image_url(&api, "v1.99.0", "hcloud-amd64.raw.xz").await;
    let write = |url: &str| format!("wget -O- {url} | xz -d | dd of=/dev/sda");
    let cases = [
        (format!("set -o pipefail; {}", write(&missing)), 1, "ERROR 404"),
        // The shell reports only dd's status.
        (write(&missing), 0, "ERROR 404"),
        (format!("curl -f -o image {missing} && xzcat image > /dev/sda"), 22, "404"),
        (format!("curl {missing} | xz -d > /dev/sda"), 1, "File format not recognized"),
        (format!("wget -O- {good} | dd of=/dev/sda"), 1, "compressed"),
        (write(&image_url(&api, VERSION, "hcloud-arm64.raw.xz").await), 0, ""),
        (format!("{} && blkdiscard /dev/sda", write(&good)), 0, ""),
        (format!("set -e; false; {}", write(&good)), 1, ""),
        ("echo 'unclosed".to_owned(), 2, "syntax error"),
    ];
    for (command, status, message) in cases {
        let builder = Builder::boot(&api, json!({})).await;
        let outcome = builder.run(&command).await;
        assert!(outcome.0 == status && outcome.1.contains(message), "{command}: {outcome:?}");
        assert_eq!(builder.snapshot_boots().await, Running::Other, "{command}");
    }
}

#[tokio::test]
async fn an_outbound_rule_cuts_off_the_download() {
    let api = Api::start().await;
    let rules = json!([
        {"direction": "in", "protocol": "tcp", "port": "22", "source_ips": ["0.0.0.0/0"]},
        {"direction": "out", "protocol": "udp", "port": "53", "destination_ips": ["0.0.0.0/0"]},
    ]);
    let firewall = api.create("firewall", json!({"name": "f", "rules": rules})).await;
    let builder = Builder::boot(&api, json!({"firewalls": [{"firewall": firewall}]})).await;
    let (status, errors) =
        builder.run(&format!("wget {}", image_url(&api, VERSION, "hcloud-amd64.raw.xz").await)).await;
    assert!(status == 4 && errors.contains("timed out"), "{status}: {errors}");
}

#[tokio::test]
async fn commands_are_never_run() {
    let api = Api::start().await;
    let file = std::env::temp_dir().join(format!("rescue-{}", api.hetzner.read_only_token()));
    let builder = Builder::boot(&api, json!({})).await;
    assert_eq!(builder.run(&format!("echo x > {}", file.display())).await.0, 0);
    assert!(!file.exists());
}
