use serde_json::json;
use talos_cloud_emulator_world::{Inquiry, NodeAddress, NodeFacts};

use crate::Api;

const NO_ROUTES: (&str, &str) = ("HCLOUD_NETWORK_ROUTES_ENABLED", "false");

async fn one_node() -> (Api, u64, u64) {
    let api = Api::start().await;
    let network = api.network().await;
    let server = api.server("node", json!({"networks": [network]})).await;
    (api, network, server)
}

fn describe(api: &Api, node: &str, settings: &[(&str, &str)]) -> Result<NodeFacts, String> {
    let token = [("HCLOUD_TOKEN", api.hetzner.token())];
    let settings = token.iter().chain(settings).map(|(name, value)| (name.to_string(), value.to_string()));
    let inquiry = Inquiry { environment: settings.collect(), node_name: node.to_owned(), ..Inquiry::default() };
    api.world.describe_node("hcloud", &inquiry)
}

#[tokio::test]
async fn the_private_address_is_reported_only_for_the_named_network() {
    let (api, network, server) = one_node().await;
    let mut addresses = vec![NodeAddress::Hostname("node".to_owned()), NodeAddress::External([198, 18, 0, 1].into())];
    let facts = describe(&api, "node", &[]).unwrap();
    assert_eq!((facts.provider_id, &facts.addresses), (format!("hcloud://{server}"), &addresses));
    addresses.push(NodeAddress::Internal([10, 0, 0, 2].into()));
    for name in ["net", &network.to_string()] {
        assert_eq!(describe(&api, "node", &[("HCLOUD_NETWORK", name), NO_ROUTES]).unwrap().addresses, addresses);
    }
}

#[tokio::test]
async fn a_wrong_setting_or_name_leaves_the_node_uninitialised() {
    let (api, ..) = one_node().await;
    let cases: [(&str, &[_], &str); 5] = [
        ("node", &[("HCLOUD_TOKEN", "")], "is required"),
        ("node", &[("HCLOUD_TOKEN", "wrong")], "unauthorized"),
        ("node", &[("HCLOUD_NETWORK", "other"), NO_ROUTES], "Network other not found"),
        ("node", &[("HCLOUD_NETWORK", "net")], "HCLOUD_NETWORK_ROUTES_ENABLED=false"),
        ("talos-abc-123", &[], "no matching server"),
    ];
    for (node, settings, reason) in cases {
        let error = describe(&api, node, settings).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}
