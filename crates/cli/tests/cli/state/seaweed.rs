//! A real S3 server on loopback, which wants credentials.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::{Child, Command};
use std::time::Duration;

use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectStore, ObjectStoreExt};
use serde_json::json;
use talos_cloud_tools::Tool;
use tempfile::TempDir;

use super::relay::exchange;

pub const BUCKET: &str = "state";
pub const KEY_ID: &str = "team";
pub const SECRET_KEY: &str = "secret-of-the-team";
/// Each part also listens for gRPC, this far above its port.
const GRPC_OFFSET: u16 = 10000;
const PARTS: [&str; 4] = ["master", "volume", "filer", "s3"];

/// SeaweedFS with one bucket. Dropping it ends it.
pub struct Seaweed {
    pub address: SocketAddr,
    /// A client that shares none of the product's setup.
    pub client: AmazonS3,
    ports: [u16; 4],
    server: Child,
    home: TempDir,
}

impl Seaweed {
    pub async fn start() -> Self {
        let (home, ports) = (tempfile::tempdir().unwrap(), free_ports());
        let credentials = [json!({"accessKey": KEY_ID, "secretKey": SECRET_KEY})];
        let identity = json!({"name": "team", "credentials": credentials, "actions": ["Read", "Write", "List"]});
        std::fs::write(home.path().join("s3.json"), json!({"identities": [identity]}).to_string()).unwrap();
        let log = File::create(home.path().join("log")).unwrap();
        let mut command = Command::new(talos_cloud_tools::pinned(Tool::Seaweedfs).await.unwrap());
        command.args(["server", "-dir=.", "-ip=127.0.0.1", "-master.telemetry=false", "-master.peers=none"]);
        command.args(["-master.volumeSizeLimitMB=16", "-volume.minFreeSpace=1MiB", "-filer.localSocket=filer.sock"]);
        command.args(["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock"]);
        command.args(PARTS.iter().zip(ports).map(|(part, port)| format!("-{part}.port={port}")));
        command.env_clear().env("HOME", home.path()).current_dir(&home).stdout(log.try_clone().unwrap()).stderr(log);

        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, ports[3]));
        let client = AmazonS3Builder::new().with_endpoint(format!("http://{address}")).with_allow_http(true);
        let client = client.with_bucket_name(BUCKET).with_access_key_id(KEY_ID).with_secret_access_key(SECRET_KEY);
        let client = client.build().unwrap();
        let this = Self { address, client, ports, server: command.spawn().unwrap(), home };
        let ready = tokio::time::timeout(Duration::from_secs(120), this.make_bucket()).await;
        ready.unwrap_or_else(|_| panic!("{}", std::fs::read_to_string(this.home.path().join("log")).unwrap()));
        this
    }

    async fn make_bucket(&self) {
        let filer = SocketAddr::from((Ipv4Addr::LOCALHOST, self.ports[2]));
        let request = format!("POST /buckets/{BUCKET}/ HTTP/1.1\r\nhost: filer\r\ncontent-length: 0\r\n\r\n");
        while !exchange(filer, request.as_bytes()).await.is_ok_and(|status| status == 201) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        while self.client.put(&"ready".into(), "yes".into()).await.is_err() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    pub async fn read(&self, key: &str) -> Vec<u8> {
        self.client.get(&key.into()).await.unwrap().bytes().await.unwrap().into()
    }

    pub async fn write(&self, key: &str, bytes: impl Into<Vec<u8>>) {
        self.client.put(&key.into(), bytes.into().into()).await.unwrap();
    }

    pub async fn objects(&self, prefix: &str) -> Vec<(String, Vec<u8>)> {
        let listed: Vec<_> = self.client.list(Some(&prefix.into())).try_collect().await.unwrap();
        let mut objects = Vec::new();
        for key in listed.iter().map(|object| object.location.to_string()) {
            objects.push((key.clone(), self.read(&key).await));
        }
        objects
    }
}

impl Drop for Seaweed {
    fn drop(&mut self) {
        self.server.kill().ok();
        self.server.wait().ok();
        // No option moves these.
        for (part, port) in PARTS.iter().zip(self.ports) {
            std::fs::remove_file(format!("/tmp/seaweedfs-{part}-grpc-{}.sock", port + GRPC_OFFSET)).ok();
        }
    }
}

/// From below the range in which the system hands ports out, so that they stay free.
fn free_ports() -> [u16; 4] {
    let is_free =
        |port: &u16| [*port, port + GRPC_OFFSET].iter().all(|it| TcpListener::bind(("127.0.0.1", *it)).is_ok());
    let first = 11000 + u16::try_from(std::process::id() % 2000).unwrap() * 4;
    Vec::from_iter((first..20000).filter(is_free).take(4)).try_into().unwrap()
}
