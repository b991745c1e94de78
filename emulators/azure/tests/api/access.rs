use serde_json::{Value, json};
use talos_cloud_emulator_azure::Options;
use talos_cloud_emulator_world::Inquiry;

use crate::FOREVER;
use crate::client::Client;
use crate::site::located;

const IDENTITY: &str = "/providers/Microsoft.ManagedIdentity/userAssignedIdentities/controllers";
const ROLE: &str = "/providers/Microsoft.Authorization/roleDefinitions/00000000-0000-0000-0000-000000000001";
const ASSIGNMENT: &str = "/providers/Microsoft.Authorization/roleAssignments/00000000-0000-0000-0000-000000000002";

impl Client {
    /// Gives the identity's properties, and the body that assigns it the role.
    async fn define(&self, action: &str) -> (Value, Value) {
        let identity = self.make(IDENTITY, located(json!({}))).await["properties"].clone();
        let role = json!({"roleName": "r", "permissions": [{"actions": [action]}], "assignableScopes": [self.id("")]});
        let role = self.make(ROLE, json!({"properties": role})).await;
        let assignment =
            json!({"properties": {"roleDefinitionId": role["id"], "principalId": identity["principalId"]}});
        (identity, assignment)
    }
}

#[tokio::test]
async fn a_role_takes_time_to_spread_and_outlives_its_group() {
    let client = Client::start().await;
    let (_, assignment) = client.define("*/read").await;
    client.azure.set_options(Options { identity_lag: FOREVER, ..Options::INSTANT });
    assert_eq!(client.put(ASSIGNMENT, assignment.clone()).await.code(), "RoleDefinitionDoesNotExist");
    client.azure.set_options(Options::INSTANT);
    client.make(ASSIGNMENT, assignment.clone()).await;
    assert_eq!(
        client.put(&ASSIGNMENT.replace("0002", "0003"), assignment.clone()).await.code(),
        "RoleAssignmentExists"
    );
    assert_eq!(client.delete(ROLE).await.code(), "RoleDefinitionHasAssignments");
    client.azure.forbid("role_assignment").unwrap();
    assert_eq!(client.put(ASSIGNMENT, assignment).await.code(), "AuthorizationFailed");

    client.delete("").await;
    assert_eq!(client.azure.inventory().iter().map(|item| &item.kind).collect::<Vec<_>>(), ["role_definition"]);
}

#[tokio::test]
async fn a_node_is_described_only_once_the_controller_could_work() {
    let client = Client::with_site().await;
    client.guard_subnet(json!([])).await;
    let host = Some(client.boot("m", json!({})).await);
    let (identity, assignment) = client.define("Microsoft.Compute/virtualMachines/read").await;
    let config = json!({
        "subscriptionId": client.azure.subscription(), "resourceGroup": "test", "location": "uksouth",
        "vnetName": "a", "subnetName": "nodes", "securityGroupName": "g",
        "useManagedIdentityExtension": true, "userAssignedIdentityID": identity["clientId"],
    });
    let mut inquiry =
        Inquiry { host, node_name: "m".into(), cloud_config: Some(config.to_string()), ..Inquiry::default() };
    let refusal = |inquiry: &Inquiry| client.world.describe_node("azure", inquiry).unwrap_err();
    assert!(refusal(&inquiry).contains("cloud routes are on"));
    inquiry.flags.insert("configure-cloud-routes".into(), "false".into());
    assert!(refusal(&inquiry).contains("not assigned"));
    let attached = json!({"type": "UserAssigned", "userAssignedIdentities": {client.id(IDENTITY): {}}});
    client.patch("C/virtualMachines/m", json!({"identity": attached})).await;
    assert!(refusal(&inquiry).contains("AuthorizationFailed"));
    client.make(ASSIGNMENT, assignment).await;
    assert!(refusal(&Inquiry { node_name: "other".into(), ..inquiry.clone() }).contains("instance not found"));
    let facts = client.world.describe_node("azure", &inquiry).unwrap();
    assert_eq!(facts.provider_id, format!("azure://{}", client.id("C/virtualMachines/m")));
}
