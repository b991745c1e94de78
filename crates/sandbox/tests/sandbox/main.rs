#![cfg(test)]

mod daemon;
mod gitea;
mod seed;

use std::collections::BTreeMap;

use serde_json::json;
use talos_cloud_sandbox::{Effect, Fault, RequestFault, Sandbox};

type Variables = BTreeMap<String, String>;

fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

async fn create_network(variables: &Variables, name: &str) -> reqwest::Result<reqwest::Response> {
    let request = http().post(format!("{}/networks", variables["HCLOUD_ENDPOINT"]));
    request.bearer_auth(&variables["HCLOUD_TOKEN"]).json(&json!({"name": name, "ip_range": "10.0.0.0/16"})).send().await
}

async fn virsh(variables: &Variables, line: &str) -> String {
    let mut command = tokio::process::Command::new(&variables["TALOS_CLOUD_VIRSH"]);
    let output = command.args(["--quiet", "--connect", "qemu:///system"]).args(line.split(' ')).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn metal_file() -> serde_json::Value {
    let nodes = json!([{"name": "cp", "ip": "192.0.2.11", "role": "controlplane"}]);
    json!({"provider": "metal", "metal": {"endpoint": "https://kube.example.com:6443", "nodes": nodes}})
}

#[tokio::test]
async fn the_variables_lead_to_every_emulator() {
    let dir = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::start(dir.path()).await.unwrap();
    let variables = sandbox.variables(Some("192.0.2.77".parse().unwrap())).unwrap();
    let proxied = reqwest::Client::builder().proxy(reqwest::Proxy::all(&variables["TALOS_CLOUD_PROXY"]).unwrap());
    let proxied = proxied.build().unwrap();
    for (variable, path, expected) in [
        ("TALOS_CLOUD_ADDRESS_URL", "", "192.0.2.77"),
        ("TALOS_CLOUD_FACTORY_URL", "/versions", "v1.14.0"),
        ("TALOS_CLOUD_CHART_REPOSITORY", "/index.yaml", "argo-cd"),
    ] {
        let reply = proxied.get(format!("{}{path}", variables[variable])).send().await.unwrap();
        assert!(reply.text().await.unwrap().contains(expected), "{variable}");
    }
    assert_eq!(create_network(&variables, "lab").await.unwrap().status(), 201);
    virsh(&variables, "net-info default").await;
    assert_eq!(Vec::from_iter(sandbox.inventory().into_iter().map(|item| item.name)), ["lab"]);
    sandbox.stop().await;
}

#[tokio::test]
async fn a_fault_that_could_never_be_met_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::start(dir.path()).await.unwrap();
    let cases = [
        (Fault::KillNode { name: "prod-cp-1".into() }, "no machine called \"prod-cp-1\""),
        (Fault::SoldOut { server_type: "cpx1".into(), location: None, hidden: false }, "cpx1"),
        (Fault::SoldOut { server_type: "VM.Standard.A9.Flex".into(), location: None, hidden: false }, "OCI"),
        (
            Fault::SoldOut { server_type: "VM.Standard.A1.Flex".into(), location: Some("fsn1".into()), hidden: false },
            "availability domain",
        ),
        (Fault::Quota { kind: "vm".into(), limit: 1 }, "OCI"),
        (Fault::Requests(RequestFault::new(Effect::Status(200))), "must be 429"),
        (
            Fault::Requests(RequestFault { service: Some("hcloud".into()), ..RequestFault::new(Effect::LoseReply) }),
            "hetzner",
        ),
    ];
    for (fault, reason) in cases {
        let error = sandbox.fault(fault).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[tokio::test]
async fn a_deleted_machine_is_gone_from_its_cloud_with_no_request() {
    let dir = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::start(dir.path()).await.unwrap();
    let (url, token) = (format!("{}/servers", sandbox.hetzner().endpoint()), sandbox.hetzner().token());
    let server = json!({"name": "doomed", "server_type": "cx23", "image": "debian-13", "location": "fsn1"});
    assert_eq!(http().post(url).bearer_auth(token).json(&server).send().await.unwrap().status(), 201);

    sandbox.fault(Fault::DeleteMachine { name: "doomed".into() }).unwrap();
    assert!(sandbox.inventory().iter().all(|item| item.kind != "server"));
    assert_eq!((sandbox.world().machines().len(), sandbox.requests().len()), (0, 1));
}
