use reqwest::Method;
use serde_json::{Value, json};
use talos_cloud_emulator_azure::Options;

use crate::client::{Client, send};
use crate::site::{SUBNET, located, network};
use crate::{FOREVER, with};

#[tokio::test]
async fn a_token_needs_the_secret_and_the_scope_and_then_expires() {
    let client = Client::start().await;
    let variable = |name| client.azure.variables().into_iter().find(|(key, _)| *key == name).unwrap().1;
    let log_in = async |secret: &str, scope: &str| {
        let url = format!("{}/{}/oauth2/v2.0/token", client.azure.authority(), client.azure.tenant());
        let id = variable("AZURE_CLIENT_ID");
        let form = format!("grant_type=client_credentials&client_id={id}&client_secret={secret}&scope={scope}");
        send(client.http.post(url).header("content-type", "application/x-www-form-urlencoded").body(form)).await.body
    };
    let (secret, scope) = (variable("AZURE_CLIENT_SECRET"), format!("{}/.default", client.azure.endpoint()));
    assert_eq!(log_in("wrong", &scope).await["error_codes"], json!([7_000_215]));
    assert_eq!(log_in(&secret, client.azure.endpoint()).await["error"], "invalid_scope");

    let token = log_in(&secret, &scope).await["access_token"].as_str().unwrap().to_owned();
    let url = format!("{}/subscriptions?api-version=2022-12-01", client.azure.endpoint());
    assert_eq!(send(client.http.get(&url).bearer_auth(&token)).await.status, 200);
    client.azure.expire_tokens();
    assert_eq!(send(client.http.get(&url).bearer_auth(&token)).await.code(), "ExpiredAuthenticationToken");
    assert_eq!(client.world.requests().iter().filter(|request| request.write).count(), 1, "only the group's PUT");
}

#[tokio::test]
async fn each_kind_gives_its_own_first_reply() {
    let client = Client::with_site().await;
    let disk = located(json!({"creationData": {"createOption": "Empty"}, "diskSizeGB": 1}));
    let cases = [
        ("N/virtualNetworks/b", network(2), "201 Updating async"),
        ("N/loadBalancers/lb", client.balancer(json!({"subnet": client.to(SUBNET)})), "201 Succeeded async"),
        ("N/networkInterfaces/m", client.interface(json!({})), "201 Succeeded"),
        ("C/virtualMachines/m", client.machine("m"), "201 Creating async"),
        ("C/virtualMachines/m", client.machine("m"), "200 Updating"),
        ("C/disks/d", disk, "202 Updating async location"),
        ("/providers/Microsoft.ManagedIdentity/userAssignedIdentities/one", located(json!({})), "201 location"),
    ];
    for (path, body, expected) in cases {
        let reply = client.put(path, body).await;
        let (status, state) = (reply.status.to_string(), reply.body["properties"]["provisioningState"].as_str());
        let has = |header, word| reply.headers.contains_key(header).then_some(word);
        let words = [Some(&*status), state, has("azure-asyncoperation", "async"), has("location", "location")];
        assert_eq!(words.into_iter().flatten().collect::<Vec<_>>().join(" "), expected, "{path}");
    }
    assert_eq!(client.delete("C/disks/absent").await.status, 204);
    let deletion = client.delete("").await;
    assert_eq!((deletion.status, deletion.header("azure-asyncoperation")), (202, ""));
    assert_eq!(client.follow(deletion.header("location")).await.status, 200);
    assert_eq!((client.azure.inventory(), client.world.machines()), (vec![], vec![]));
}

#[tokio::test]
async fn an_operation_fails_inside_a_200() {
    let client = Client::start().await;
    client.azure.fail_next_operation("virtual_network", "InternalServerError").unwrap();
    let outcome = client.outcome(&client.put("N/virtualNetworks/a", network(1)).await).await;
    assert_eq!(
        (outcome.status, &outcome.body["status"], outcome.code()),
        (200, &json!("Failed"), "InternalServerError")
    );
    assert_eq!(client.get("N/virtualNetworks/a").await.body["properties"]["provisioningState"], "Failed");
}

#[tokio::test]
async fn a_busy_network_refuses_writes_to_it_and_references_to_it() {
    let client = Client::start().await;
    client.azure.set_options(Options { operation_time: FOREVER, ..Options::INSTANT });
    client.put("N/virtualNetworks/a", network(1)).await;
    let subnet = json!({"properties": {"addressPrefix": "10.1.1.0/24"}});
    assert_eq!(client.put("N/virtualNetworks/a/subnets/b", subnet).await.code(), "AnotherOperationInProgress");
    let reply = client.put("N/networkInterfaces/m", client.interface(json!({}))).await;
    assert_eq!((reply.status, reply.header("retry-after")), (429, ""));
    assert_eq!(reply.body["error"]["details"][0]["code"], "ReferencedResourceNotProvisioned");
}

#[tokio::test]
async fn a_list_starts_with_an_empty_page_and_ids_ignore_case() {
    let client = Client::start().await;
    client.azure.set_options(Options { page_size: 2, ..Options::INSTANT });
    for name in ["a", "B", "c", "A"] {
        client.make(&format!("N/networkSecurityGroups/{name}"), located(json!({}))).await;
    }
    let (mut page, mut lengths) = (client.get("/resources").await.body, Vec::new());
    loop {
        lengths.push(page["value"].as_array().unwrap().len());
        let Some(link) = page["nextLink"].as_str() else { break };
        page = client.follow(link).await.body;
    }
    assert_eq!(lengths, [0, 2, 1]);
}

#[tokio::test]
async fn a_stale_etag_a_bad_tag_and_a_move_are_refused() {
    let client = Client::start().await;
    let (path, body) = ("N/virtualNetworks/a", network(1));
    let etag = client.make(path, body.clone()).await["etag"].as_str().unwrap().to_owned();
    for status in [200, 412] {
        assert_eq!(send(client.request(Method::PUT, path).header("if-match", &etag).json(&body)).await.status, status);
    }
    let cases = [
        ("/tags", json!({"k8s.io/role": "x"}), "InvalidTagNameCharacters"),
        ("/location", json!("ukwest"), "InvalidResourceLocation"),
        ("/location", Value::Null, "LocationRequired"),
        ("/properties", json!(7), "VirtualNetworkMustHaveIPv4AddressSpace"),
    ];
    for (pointer, value, code) in cases {
        assert_eq!(client.put(path, with(body.clone(), [(pointer, value)])).await.code(), code);
    }
}

#[tokio::test]
async fn a_machine_has_a_budget_of_its_own() {
    let client = Client::start().await;
    client.azure.set_options(Options { refill_speed: Some(1), ..Options::INSTANT });
    let mut answered = 0;
    let refusal = loop {
        match client.get("C/virtualMachines/m").await {
            reply if reply.status == 429 => break reply,
            _ => answered += 1,
        }
    };
    assert!(answered >= 36 && (1..=5).contains(&refusal.header("retry-after").parse::<u8>().unwrap()));
    assert_eq!(client.get("C/virtualMachines/other").await.status, 404);
}
