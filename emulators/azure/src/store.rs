//! Every resource, by id. Children such as subnets lie inline in their parents' bodies.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tokio::time::Instant;

use crate::compute::{Blob, Guest, System};
use crate::error::{ApiError, Result};
use crate::id::Id;
use crate::json::Json;
use crate::kind::Kind;

pub const STATE: &str = "/properties/provisioningState";

#[derive(Default)]
pub struct Store {
    resources: BTreeMap<Id, Resource>,
    /// Each reference, as its target and the resource that holds it.
    references: BTreeSet<(Id, Id)>,
    /// What may have changed since the mirror last looked.
    pub touched: BTreeMap<Id, &'static Kind>,
}

#[derive(Clone)]
pub struct Resource {
    pub id: Id,
    pub kind: &'static Kind,
    pub body: Value,
    /// What its body refers to outside itself.
    pub uses: Vec<Use>,
    pub created: Instant,
    pub unseen: Unseen,
}

#[derive(Clone)]
pub struct Use {
    /// The resource, or the child of it, that holds the reference.
    pub holder: Id,
    pub target: Id,
}

/// What no body shows, and no PUT replaces. Each kind uses a few of these.
#[derive(Clone, Default)]
pub struct Unseen {
    /// Unique in the world.
    pub number: u64,
    pub is_seeded: bool,
    /// The one that is under way.
    pub operation: Option<String>,
    /// Why the last operation failed.
    pub failure: Option<ApiError>,
    pub writes: u64,
    pub custom_data: Option<String>,
    pub guest: Option<Guest>,
    pub next_instance: u64,
    /// The machine that an interface is held for, and since when.
    pub reserved: Option<(Id, Instant)>,
    pub blob: Blob,
    /// What an image version boots, and the regions that have a copy.
    pub system: System,
    pub replicas: BTreeSet<&'static str>,
}

impl Store {
    pub fn get(&self, id: &Id) -> Option<&Resource> {
        self.resources.get(id)
    }

    pub fn get_mut(&mut self, id: &Id) -> Option<&mut Resource> {
        self.resources.get_mut(id).inspect(|resource| _ = self.touched.insert(id.clone(), resource.kind))
    }

    pub fn require(&self, id: &Id) -> Result<&Resource> {
        self.get(id).ok_or_else(|| not_found(id))
    }

    pub fn require_mut(&mut self, id: &Id) -> Result<&mut Resource> {
        self.get_mut(id).ok_or_else(|| not_found(id))
    }

    /// The body of a resource or of an inline child, with the resource that holds it.
    pub fn find(&self, id: &Id) -> Option<(&Resource, &Value)> {
        let resource = self.get(id).or_else(|| self.get(&id.owner()))?;
        Some((resource, resource.part(id)?))
    }

    /// The body that the reference at this place leads to, or null.
    pub fn follow(&self, body: &Value, pointer: &str) -> &Value {
        body.target(pointer).and_then(|id| self.find(&id)).map_or(&Value::Null, |(_, body)| body)
    }

    pub fn everything(&self) -> impl Iterator<Item = &Resource> {
        self.resources.values()
    }

    pub fn all(&self, kind: &'static Kind) -> impl Iterator<Item = &Resource> {
        self.everything().filter(move |resource| resource.kind == kind)
    }

    /// The references to a resource or to its children.
    pub fn users<'a>(&'a self, id: &'a Id) -> impl Iterator<Item = (&'a Resource, &'a Use)> {
        let all = self.referrers(id).flat_map(|user| user.uses.iter().map(move |it| (user, it)));
        all.filter(|(_, it)| it.target.is_within(id))
    }

    /// The resources that hold those references.
    pub fn referrers(&self, id: &Id) -> impl Iterator<Item = &Resource> + use<'_> {
        let near = self.references.range((id.clone(), Id::new(""))..).take_while(|(target, _)| target.starts_with(id));
        let users: BTreeSet<_> = near.filter(|(target, _)| target.is_within(id)).map(|(_, user)| user).collect();
        users.into_iter().filter_map(|user| self.get(user))
    }

    pub fn insert(&mut self, resource: Resource) {
        self.take(&resource.id);
        self.references.extend(resource.uses.iter().map(|it| (it.target.clone(), resource.id.clone())));
        self.touched.insert(resource.id.clone(), resource.kind);
        self.resources.insert(resource.id.clone(), resource);
    }

    /// Takes out a resource and all that lies inside it.
    pub fn remove(&mut self, id: &Id) -> Vec<Resource> {
        let near = self.resources.range(id..).map(|(other, _)| other).take_while(|other| other.starts_with(id));
        let inside: Vec<_> = near.filter(|other| other.is_within(id)).cloned().collect();
        inside.iter().filter_map(|id| self.take(id)).collect()
    }

    fn take(&mut self, id: &Id) -> Option<Resource> {
        let resource = self.resources.remove(id)?;
        resource.uses.iter().for_each(|it| _ = self.references.remove(&(it.target.clone(), id.clone())));
        self.touched.insert(id.clone(), resource.kind);
        Some(resource)
    }
}

impl Resource {
    pub fn location(&self) -> &str {
        self.body.text("/location")
    }

    pub fn is_deleting(&self) -> bool {
        self.body.is(STATE, "Deleting")
    }

    /// Whether it has a path of its own, unlike the parts of a scale set.
    pub fn is_independent(&self) -> bool {
        Kind::of(&self.id) == Some(self.kind)
    }

    pub fn is_in_inventory(&self) -> bool {
        !self.unseen.is_seeded && self.is_independent()
    }

    /// Its own body, or an inline child's.
    pub fn part(&self, id: &Id) -> Option<&Value> {
        match *id == self.id {
            true => Some(&self.body),
            false => self.children().find(|child| child.is("/id", &id.to_string())),
        }
    }

    pub fn children(&self) -> impl Iterator<Item = &Value> {
        self.kind.children.iter().flat_map(|collection| self.list(collection))
    }

    pub fn list(&self, collection: &str) -> &[Value] {
        self.body["properties"][collection].items("")
    }

    pub fn list_mut(&mut self, collection: &str) -> &mut [Value] {
        self.body.items_mut(&format!("/properties/{collection}"))
    }
}

pub fn not_found(id: &Id) -> ApiError {
    let (name, group) = (id.name(), id.segment(3));
    let (code, message) = match id.shape().as_str() {
        "subscriptions/resourcegroups" => {
            ("ResourceGroupNotFound", format!("Resource group '{name}' could not be found."))
        }
        "microsoft.authorization/roledefinitions" => {
            ("RoleDefinitionDoesNotExist", format!("The specified role definition with ID '{name}' does not exist."))
        }
        "microsoft.authorization/roleassignments" => {
            ("RoleAssignmentNotFound", format!("The role assignment '{name}' is not found."))
        }
        _ => match Kind::of(id) {
            Some(Kind { resource_type, .. }) => {
                let message =
                    format!("The Resource '{resource_type}/{name}' under resource group '{group}' was not found.");
                ("ResourceNotFound", message)
            }
            None => ("NotFound", format!("Resource {id} not found.")),
        },
    };
    ApiError::new(404, code, message)
}
