use serde_json::{Value, json};
use talos_cloud_emulator_azure::{Options, Shortage};

use crate::client::Client;
use crate::site::network;
use crate::{FOREVER, with};

const MACHINE: &str = "C/virtualMachines/m";
const SIZE: &str = "/properties/hardwareProfile/vmSize";

#[tokio::test]
async fn mistakes_in_a_machine_are_refused() {
    let client = Client::with_site().await;
    client.make("N/networkInterfaces/m", client.interface(json!({}))).await;
    client.azure.set_quota("standardDASv5Family", 3).unwrap();
    client.azure.sell_out("Standard_D2as_v5", Some("uksouth-2"), Shortage::Listed).unwrap();
    let ephemeral =
        json!({"createOption": "FromImage", "caching": "ReadOnly", "diffDiskSettings": {"option": "Local"}});
    let cases = [
        (SIZE, json!("Standard_D2ps_v5"), "CPU Architecture"),
        (SIZE, json!("Standard_A2_v2"), "Hypervisor Generation"),
        (SIZE, json!("Standard_D4as_v5"), "quota"),
        ("/zones", json!(["2"]), "not available"),
        ("/properties/osProfile/adminUsername", json!("root"), "adminUsername"),
        ("/properties/osProfile/customData", json!("AAAA".repeat(21_846)), "Custom data"),
        ("/properties/osProfile/linuxConfiguration", Value::Null, "Authentication"),
        ("/properties/storageProfile/osDisk/diskSizeGB", json!(10), "smaller"),
        ("/properties/storageProfile/osDisk", ephemeral, "Ephemeral"),
    ];
    for (pointer, value, words) in cases {
        let reply = client.put(MACHINE, with(client.machine("m"), [(pointer, value)])).await;
        assert!(reply.body["error"]["message"].to_string().contains(words), "{words}: {}", reply.body);
    }

    let away = || [("/location", json!("ukwest"))];
    client.make("N/virtualNetworks/b", with(network(2), away())).await;
    let interface = client.interface(json!({"subnet": client.to("N/virtualNetworks/b/subnets/nodes")}));
    client.make("N/networkInterfaces/n", with(interface, away())).await;
    assert_eq!(client.put(MACHINE, with(client.machine("n"), away())).await.code(), "GalleryImageNotFound");
}

#[tokio::test]
async fn custom_data_reaches_the_machine_but_is_neither_shown_nor_changed() {
    let client = Client::with_site().await;
    let id = client.boot("m", json!({})).await;
    assert_eq!(client.world.machine(id).unwrap().user_data.as_deref(), Some("YQ=="));
    let shown = client.get(MACHINE).await.body;
    assert!(!shown.to_string().contains("customData"));
    client.make(MACHINE, shown).await;
    let changed = with(client.machine("m"), [("/properties/osProfile/customData", json!("Yg=="))]);
    assert_eq!(client.put(MACHINE, changed).await.code(), "PropertyChangeNotAllowed");
    assert_eq!(client.world.machine(id).unwrap().boots, 1);
}

#[tokio::test]
async fn a_failed_machine_stays_and_then_leaves_its_disk_and_holds_its_interface() {
    let client = Client::with_site().await;
    client.azure.set_options(Options { nic_hold: FOREVER, ..Options::INSTANT });
    client.azure.sell_out("Standard_D2as_v5", None, Shortage::Hidden).unwrap();
    client.make("N/networkInterfaces/m", client.interface(json!({}))).await;
    assert_eq!(client.outcome(&client.put(MACHINE, client.machine("m")).await).await.code(), "AllocationFailed");
    assert_eq!(client.get(MACHINE).await.body["properties"]["provisioningState"], "Failed");
    assert!(client.world.machines().is_empty());

    client.delete(MACHINE).await;
    assert_eq!(client.delete("N/networkInterfaces/m").await.code(), "NicReservedForAnotherVm");
    let disk = &client.get("C/disks").await.body["value"][0];
    assert_eq!(disk["properties"]["diskState"], "Unattached");
    assert!(disk["id"].as_str().unwrap().contains("/resourceGroups/TEST/"));
}

#[tokio::test]
async fn a_scale_sets_new_model_reaches_only_new_instances() {
    let client = Client::with_site().await;
    let (path, mut model) = ("C/virtualMachineScaleSets/s", client.machine("m")["properties"].clone());
    model["osProfile"]["computerNamePrefix"] = json!("pool-");
    let template = with(client.interface(json!({})), [("/name", json!("eth0"))]);
    model["networkProfile"] = json!({"networkInterfaceConfigurations": [template]});
    let properties = json!({"upgradePolicy": {"mode": "Manual"}, "virtualMachineProfile": model});
    let sku = json!({"name": "Standard_D2as_v5", "capacity": 2});
    client.make(path, json!({"location": "uksouth", "sku": sku, "properties": properties})).await;
    client.post(&format!("{path}/delete"), json!({"instanceIds": ["0"]})).await;
    assert_eq!(client.get(path).await.body["sku"]["capacity"], 1);

    let model = json!({"virtualMachineProfile": {"osProfile": {"customData": "Yg=="}}});
    client.outcome(&client.patch(path, json!({"sku": {"capacity": 2}, "properties": model})).await).await;
    let machines = client.world.machines().into_iter().map(|it| format!("{} {}", it.name, it.user_data.unwrap()));
    assert_eq!(machines.collect::<Vec<_>>(), ["pool-000001 YQ==", "pool-000002 Yg=="]);
    client.outcome(&client.delete(path).await).await;
    assert!(client.world.machines().is_empty());
}
