//! Things that the file names, and things that are somebody else's.

use reqwest::Method;
use serde_json::{Value, json};

use crate::lab::{Lab, ONE_NODE, TWO_NODES, assert_says, text};

const SUBNETS: &str =
    "subnets: {public: [ocid1.subnet.oc1.eu-frankfurt-1.a], private: [ocid1.subnet.oc1.eu-frankfurt-1.b]}";

fn seed(lab: &Lab, keys: &str) {
    lab.cloud.seed(&crate::lab::spec(keys).file().read::<Value>().unwrap());
}

#[tokio::test]
async fn existing_subnets_and_images_are_used_and_outlive_the_cluster() {
    let lab = Lab::start().await;
    let keys = format!(
        "{TWO_NODES}\noci:\n  {SUBNETS}\n  compartment: ocid1.compartment.oc1..mine\n  identity: false\n  \
         images: {{amd64: ocid1.image.oc1.eu-frankfurt-1.a}}\n  pools: {{general: {{private: true}}}}\n  \
         definedTags: {{Finance: {{Centre: '42'}}}}"
    );
    seed(&lab, &keys);
    let before = lab.cloud.inventory();
    lab.converge(&keys).await;
    let created = lab.created();
    assert!(["vcns", "subnets", "images", "policies"].iter().all(|kind| created.get(kind).is_none()), "{created}");
    assert_eq!(created["instances"]["lab-general-1"]["definedTags"], json!({"Finance": {"Centre": "42"}}));
    assert_says(&lab.refusal(&keys.replace(SUBNETS, "")).await, &["a subnet that the file no longer gives"]);

    lab.down(&keys, true).await.unwrap();
    assert_eq!(lab.cloud.inventory(), before);
}

#[tokio::test]
async fn what_the_file_names_is_checked_first() {
    let lab = Lab::start().await;
    assert_says(&lab.refusal(&format!("oci: {{{SUBNETS}}}")).await, &["test.yaml:4:", "not in eu-frankfurt-1"]);
    assert_says(&lab.refusal("oci: {images: {amd64: ocid1.image.oc1.r.a}}").await, &["test.yaml:4:", "may not see"]);
    assert_says(&lab.refusal("oci: {compartment: ocid1.compartment.oc1..a}").await, &["check the ids"]);
    seed(&lab, &format!("oci: {{{SUBNETS}}}"));
    assert_says(&lab.refusal(&format!("oci: {{{SUBNETS}, networkRange: 10.0.0.0/8}}")).await, &["oci.networkRange"]);
    let private = "oci: {subnets: {public: [ocid1.subnet.oc1.eu-frankfurt-1.b]}}";
    assert_says(&lab.refusal(private).await, &["it is private"]);
}

#[tokio::test]
async fn a_subnet_without_ipv4_is_refused_if_it_is_named_and_otherwise_passed_by() {
    let (lab, keys) = (Lab::start().await, format!("oci: {{{SUBNETS}}}"));
    seed(&lab, &keys);
    lab.cloud.make_ipv6_only("ocid1.subnet.oc1.eu-frankfurt-1.a").unwrap();
    assert_says(&lab.refusal(&keys).await, &["test.yaml:4:", "it has no IPv4 range"]);
    assert!(lab.plan(ONE_NODE).await.contains(&"Create vcn lab".to_owned()));
}

#[tokio::test]
async fn an_existing_image_boots_with_the_firmware_that_its_schema_chooses() {
    const IMAGE: &str = "ocid1.image.oc1.eu-frankfurt-1.a";
    let (lab, keys) = (Lab::start().await, format!("{ONE_NODE}\noci: {{images: {{amd64: {IMAGE}}}}}"));
    seed(&lab, &keys);
    let imported_as = &lab.call(Method::GET, &format!("images/{IMAGE}"), Value::Null).await["launchOptions"];
    assert_eq!(imported_as["firmware"], "UEFI_64");
    let global = lab.call(Method::GET, "computeGlobalImageCapabilitySchemas", Value::Null).await;
    let bios = json!({"descriptorType": "enumstring", "source": "IMAGE", "values": ["BIOS"], "defaultValue": "BIOS"});
    let schema = json!({
        "compartmentId": lab.cloud.tenancy(),
        "imageId": IMAGE,
        "computeGlobalImageCapabilitySchemaVersionName": global[0]["currentVersionName"],
        "schemaData": {"Compute.Firmware": bios},
    });
    lab.call(Method::POST, "computeImageCapabilitySchemas", schema).await;
    lab.up(&keys).await.unwrap();
    assert_eq!(lab.created()["instances"]["lab-cp-1"]["launchOptions"].get("firmware"), None);
    assert_eq!(lab.get("instances", "lab-cp-1").await["launchOptions"]["firmware"], "BIOS");
}

#[tokio::test]
async fn a_subnet_that_opens_the_talos_port_gets_no_machine_in_maintenance_mode() {
    let (lab, keys) = (Lab::start().await, format!("oci: {{{SUBNETS}}}"));
    seed(&lab, &keys);
    let subnet = lab.call(Method::GET, "subnets/ocid1.subnet.oc1.eu-frankfurt-1.a", Value::Null).await;
    let open = json!({"ingressSecurityRules": [{"protocol": "all", "source": "0.0.0.0/0"}]});
    lab.call(Method::PUT, &format!("securityLists/{}", text(&subnet["securityListIds"][0])), open).await;
    assert_says(&lab.refusal(&keys).await, &["admits everyone to the Talos API", "configDelivery: userData"]);
    assert!(!lab.plan(&format!("{keys}\ncontrolPlane: {{configDelivery: userData}}")).await.is_empty());
}

/// Launches an instance as `lab-cp-1` was launched, but for its address and tags.
async fn launch_twin(lab: &Lab, original: &Value, address: &str, tags: &Value) -> String {
    let mut twin = original.clone();
    (twin["createVnicDetails"]["privateIp"], twin["freeformTags"]) = (json!(address), tags.clone());
    twin["createVnicDetails"]["nsgIds"] = json!([]);
    text(&lab.call(Method::POST, "instances", twin).await["id"])
}

#[tokio::test]
async fn a_stranger_with_a_nodes_name_and_address_is_passed_by_and_kept() {
    let lab = Lab::start().await;
    lab.converge(ONE_NODE).await;
    let original = lab.created()["instances"]["lab-cp-1"].clone();
    let stranger = launch_twin(&lab, &original, "172.16.1.32", &json!({})).await;
    lab.converge(TWO_NODES).await;
    assert_eq!(lab.created()["instances"]["lab-general-1"]["createVnicDetails"]["privateIp"], "172.16.1.33");

    assert_says(&lab.down("", true).await.unwrap_err(), &["subnet lab-public-1", "it holds lab-cp-1 (172.16.1.32)"]);
    let instances: Vec<_> = lab.cloud.inventory().into_iter().filter(|item| item.kind == "instance").collect();
    assert_eq!(instances.iter().map(|item| &item.id).collect::<Vec<_>>(), [&stranger]);
}

#[tokio::test]
async fn two_instances_with_one_nodes_tags_are_refused() {
    let lab = Lab::start().await;
    lab.converge(ONE_NODE).await;
    let original = lab.created()["instances"]["lab-cp-1"].clone();
    let twin = launch_twin(&lab, &original, "172.16.1.99", &original["freeformTags"]).await;
    assert_says(&lab.refusal(ONE_NODE).await, &[&twin, "carry the tags of lab-cp-1"]);
    lab.down("", true).await.unwrap();
    assert_eq!(lab.kinds(), [""; 0]);
}

#[tokio::test]
async fn down_takes_services_balancers_and_volumes_only_when_asked() {
    let mut lab = Lab::start().await;
    let (declared, values) = lab.converge(ONE_NODE).await;
    let secret = values.wait(&declared.addons[0].late_secrets[0].1).await.unwrap();
    let config: Value = serde_json::from_str(secret["cloud-provider.yaml"].expose()).unwrap();
    let make = |tags: &str, key: &str, value: &Value| {
        let tags = &config["tags"][tags]["freeform"];
        json!({"compartmentId": config["compartment"], "displayName": "web", "freeformTags": tags, key: value})
    };
    let domain = &lab.get("instances", "lab-cp-1").await["availabilityDomain"];
    let mut volume = make("blockVolume", "availabilityDomain", domain);
    volume["sizeInGBs"] = json!(50);
    lab.call(Method::POST, "volumes", volume).await;
    let balancer = make("loadBalancer", "subnetId", &config["loadBalancer"]["subnet1"]);
    lab.call(Method::POST, "networkLoadBalancers", balancer).await;
    assert_eq!(lab.plan(ONE_NODE).await, [""; 0]);

    let has_volume = |lab: &Lab| lab.kinds().contains(&"volume".to_owned());
    lab.id = "second";
    let others = lab.observe("").await.unwrap().observed.of_kind("volume").len();
    assert_eq!(others, 0, "a running cluster's volumes do not pass to its namesake");
    lab.id = "first";
    lab.down("", false).await.unwrap();
    assert!(has_volume(&lab) && !lab.kinds().contains(&"vcn".to_owned()));
    lab.id = "second";
    lab.down("", true).await.unwrap();
    assert_eq!(lab.kinds(), [""; 0]);
}
