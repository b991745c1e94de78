//! What the cloud controller needs before it clears a Node's taint.

use serde_json::{Value, json};
use talos_cloud_emulator_world::{Inquiry, NodeAddress, NodeFacts};

use crate::site::{Node, Site};
use crate::with;

fn config(site: &Site, settings: Value) -> Option<String> {
    let config = json!({"useInstancePrincipals": true, "compartment": site.oci.compartment(), "loadBalancer": {"disabled": true}});
    Some(with(config, settings).to_string())
}

fn describe(site: &Site, node: &Node, edit: impl FnOnce(&mut Inquiry)) -> Result<NodeFacts, String> {
    let (cloud_config, provider_id) = (config(site, json!({})), format!("oci://{}", node.id));
    let mut inquiry = Inquiry { cloud_config, provider_id, host: Some(node.machine), ..Inquiry::default() };
    edit(&mut inquiry);
    site.world.describe_node("oracle", &inquiry)
}

#[track_caller]
fn fails(outcome: Result<NodeFacts, String>, words: &str) {
    assert!(outcome.as_ref().is_err_and(|reason| reason.contains(words)), "{outcome:?}");
}

#[tokio::test]
async fn it_needs_a_provider_id_its_config_and_a_label_for_ipv6() {
    let site = Site::start().await;
    site.oci.seed(&json!({"oci": {"identity": false}}));
    let node = site.node(&site.public, &[]).await;
    fails(describe(&site, &node, |it| it.provider_id.clear()), "Failed to map providerID");
    fails(describe(&site, &node, |it| it.cloud_config = None), "no cloud-provider config");
    fails(describe(&site, &node, |it| it.cloud_config = config(&site, json!({"loadBalancer": null}))), "loadBalancer");

    let facts = describe(&site, &node, |_| ()).unwrap();
    assert_eq!(facts.addresses, [NodeAddress::Internal(node.private()), NodeAddress::External(node.public())]);
    assert_eq!(facts.labels["topology.kubernetes.io/zone"], "EU-FRANKFURT-1-AD-1");
    let labelled = |it: &mut Inquiry| it.labels = [("oci.oraclecloud.com/ip-family-ipv6".into(), "true".into())].into();
    assert!(describe(&site, &node, labelled).unwrap().addresses.contains(&NodeAddress::External(node.ipv6())));
}

#[tokio::test]
async fn it_needs_a_group_that_matches_its_own_instance_and_a_policy() {
    let site = Site::start().await;
    site.oci.seed(&json!({"oci": {"definedTags": {"Ours": {"Role": ""}}}}));
    let launch = async |role| site.launch(json!({"definedTags": {"Ours": {"Role": role}}})).await;
    let (control_plane, worker) = (launch("controlplane").await, launch("worker").await);
    let ask = |host: &Node| describe(&site, &worker, |it| it.host = Some(host.machine));
    let named =
        |fields| with(json!({"compartmentId": site.oci.tenancy(), "name": "nodes", "description": "-"}), fields);
    fails(ask(&control_plane), "GetInstance");

    let compartment = site.oci.compartment();
    let rule = format!("ALL {{instance.compartment.id = '{compartment}', tag.Ours.Role.value = 'controlplane'}}");
    site.post("/dynamicGroups", named(json!({"matchingRule": rule.replace('\'', "")})))
        .await
        .says(400, "matching rule");
    site.post("/dynamicGroups", named(json!({"matchingRule": rule}))).await.ok();
    let statements = |grants: &[&str]| {
        let allow = |grant| format!("Allow dynamic-group nodes to {grant} in compartment id {compartment}");
        json!({"statements": grants.iter().map(allow).collect::<Value>()})
    };
    site.post("/policies", named(statements(&["see instance-family"]))).await.says(400, "Failed to parse");
    let policy = site.create("/policies", named(statements(&["read instance-family"]))).await;
    fails(ask(&control_plane), "GetPrimaryVNICForInstance");
    site.put(&format!("/policies/{policy}"), statements(&["read instance-family", "use virtual-network-family"]))
        .await
        .ok();
    assert!(ask(&control_plane).is_ok());
    fails(ask(&worker), "GetInstance");
}
