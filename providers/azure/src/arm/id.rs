//! Resource ids. Azure ignores their case, and changes it in replies.

use std::fmt;
use std::hash::{Hash, Hasher};

use aws_lc_rs::digest::{SHA256, digest};
use azure_core::Uuid;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talos_cloud_core::{Error, Result};

pub mod types {
    pub const AVAILABILITY_SET: &str = "Microsoft.Compute/availabilitySets";
    pub const DISK: &str = "Microsoft.Compute/disks";
    pub const GALLERY: &str = "Microsoft.Compute/galleries";
    pub const MACHINE: &str = "Microsoft.Compute/virtualMachines";
    pub const SCALE_SET: &str = "Microsoft.Compute/virtualMachineScaleSets";
    pub const BALANCER: &str = "Microsoft.Network/loadBalancers";
    pub const INTERFACE: &str = "Microsoft.Network/networkInterfaces";
    pub const NAT_GATEWAY: &str = "Microsoft.Network/natGateways";
    pub const NETWORK: &str = "Microsoft.Network/virtualNetworks";
    pub const PUBLIC_IP: &str = "Microsoft.Network/publicIPAddresses";
    pub const SECURITY_GROUP: &str = "Microsoft.Network/networkSecurityGroups";
    pub const IDENTITY: &str = "Microsoft.ManagedIdentity/userAssignedIdentities";
    pub const ROLE: &str = "Microsoft.Authorization/roleDefinitions";
    pub const ASSIGNMENT: &str = "Microsoft.Authorization/roleAssignments";
}

/// The path of a resource, of a collection or of an action.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Id(String);

impl Id {
    pub fn subscriptions() -> Self {
        Self("/subscriptions".to_owned())
    }

    /// Reads one that a person gave. `shape` is what follows `providers/`, with a word in capitals for each name.
    pub fn parse(text: &str, shape: &str) -> Result<Self> {
        let shape = format!("/subscriptions/ID/resourceGroups/GROUP/providers/{shape}");
        let text = text.trim().trim_end_matches('/');
        let is_name = |part: &str| {
            part.chars().any(char::is_alphanumeric) && part.chars().all(|c| c.is_alphanumeric() || "-_.()".contains(c))
        };
        let fits = |(part, wanted): (&str, &str)| match wanted.starts_with(char::is_uppercase) && !wanted.contains('.')
        {
            true => is_name(part),
            false => part.eq_ignore_ascii_case(wanted),
        };
        if text.split('/').count() == shape.split('/').count() && text.split('/').zip(shape.split('/')).all(fits) {
            return Ok(Self(text.to_owned()));
        }
        Err(Error::input(format!("`{text}` is not an id of the form {shape}")))
    }

    /// The id in a reference, which is an object with that one key.
    pub fn referred_by(reference: &Value) -> Option<Self> {
        Some(Self(reference["id"].as_str()?.to_owned()))
    }

    pub fn reference(&self) -> Value {
        json!({"id": self})
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    #[must_use]
    pub fn join(&self, rest: impl fmt::Display) -> Self {
        Self(format!("{}/{rest}", self.0))
    }

    #[must_use]
    pub fn child(&self, collection: &str, name: impl fmt::Display) -> Self {
        self.join(collection).join(name)
    }

    /// The collection of a type within this group or subscription.
    #[must_use]
    pub fn all(&self, resource_type: &str) -> Self {
        self.child("providers", resource_type)
    }

    #[must_use]
    pub fn parent(&self) -> Self {
        Self(self.0.rsplitn(3, '/').last().unwrap_or_default().to_owned())
    }

    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// The collection that it is a member of.
    #[must_use]
    pub fn collection(&self) -> Self {
        Self(self.0.rsplit_once('/').unwrap_or_default().0.to_owned())
    }

    /// The resource of a group that it is, or lies inside.
    #[must_use]
    pub fn outermost(&self) -> Self {
        self.first(8)
    }

    pub fn group(&self) -> Self {
        self.first(4)
    }

    pub fn subscription(&self) -> Self {
        self.first(2)
    }

    /// Whether it is that resource, or lies inside it.
    pub fn is_within(&self, other: &Self) -> bool {
        self.first(other.0.matches('/').count()) == *other
    }

    /// The action that signs the subscription up for this resource's service.
    pub fn registration(&self) -> Option<Self> {
        Some(self.subscription().all(self.0.split('/').nth(6)?).join("register"))
    }

    pub fn api_version(&self) -> &'static str {
        let lower = self.0.to_ascii_lowercase();
        let parts: Vec<_> = lower.split('/').skip(1).collect();
        // Keys and names alternate, so a name cannot be taken for the key `providers`.
        let service = (0..parts.len()).step_by(2).rfind(|&index| parts[index] == "providers");
        match (service.map(|index| &parts[index + 1..]), &parts[..]) {
            (None, [_] | [_, _] | [_, _, "locations"]) => "2022-12-01",
            (None | Some([_, "register"] | ["microsoft.resources", ..]), _) => "2022-09-01",
            (Some(["microsoft.network", ..]), _) => "2024-03-01",
            (Some(["microsoft.authorization", ..]), _) => "2022-04-01",
            (Some(["microsoft.managedidentity", ..]), _) => "2023-01-31",
            (Some([_, "disks", ..]), _) => "2024-03-02",
            (Some([_, "galleries", ..]), _) => "2023-07-03",
            (Some([_, "skus"]), _) => "2021-07-01",
            (Some([_, "virtualmachinescalesets", _, "networkinterfaces"]), _) => "2018-10-01",
            (Some(_), _) => "2024-07-01",
        }
    }

    fn first(&self, segments: usize) -> Self {
        Self(self.0.split('/').take(segments + 1).collect::<Vec<_>>().join("/"))
    }
}

impl PartialEq for Id {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_lowercase() == other.0.to_lowercase()
    }
}

impl Eq for Id {}

impl Hash for Id {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_lowercase().hash(state);
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The id of a subscription or of a role.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct Guid(#[schemars(with = "String")] Uuid);

impl Guid {
    /// The same for the same words, so that what has no tags can be found again.
    pub fn derived_from(words: &str) -> Self {
        let hash = digest(&SHA256, words.as_bytes());
        Self(Uuid::from_bytes(hash.as_ref().first_chunk().copied().unwrap_or_default()))
    }
}

impl TryFrom<String> for Guid {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let error = |_| Error::input("a subscription is given by its id, as `az account show --query id` prints it");
        text.trim().parse().map(Self).map_err(error)
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHAPE: &str = "Microsoft.Network/virtualNetworks/NETWORK/subnets/NAME";
    const SUBNET: &str =
        "/subscriptions/s/resourcegroups/providers/providers/microsoft.network/virtualNetworks/n/subnets/a";

    #[test]
    fn an_id_is_read_whatever_its_case_and_names() {
        let id = Id::parse(&format!(" {SUBNET}/ "), SHAPE).unwrap();
        assert_eq!((id.name(), id.parent().name(), id.group().name()), ("a", "n", "providers"));
        assert_eq!((id.api_version(), id.group().api_version()), ("2024-03-01", "2022-09-01"));
        assert!(id.is_within(&Id(id.parent().0.to_uppercase())));
        assert!(!Id(format!("{SUBNET}b")).is_within(&id));
    }

    #[test]
    fn no_name_can_change_the_request() {
        for name in ["a?x=1", "a#", "..", "a%2f", "", "a/b"] {
            assert!(Id::parse(&SUBNET.replace("/n/", &format!("/{name}/")), SHAPE).is_err(), "{name}");
        }
    }
}
