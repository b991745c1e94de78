//! What differs between types of resource.

use serde_json::Value;

use crate::arm::Arm;
use crate::error::Result;
use crate::id::Id;
use crate::store::Resource;
use crate::{access, compute, network, subscriptions};

pub static KINDS: [&Kind; 17] = [
    &subscriptions::GROUP,
    &network::NETWORK,
    &network::SECURITY_GROUP,
    &network::PUBLIC_IP,
    &network::NAT_GATEWAY,
    &network::BALANCER,
    &network::INTERFACE,
    &compute::MACHINE,
    &compute::AVAILABILITY_SET,
    &compute::SCALE_SET,
    &compute::DISK,
    &compute::GALLERY,
    &compute::IMAGE,
    &compute::VERSION,
    &access::IDENTITY,
    &access::ROLE,
    &access::ASSIGNMENT,
];

pub struct Kind {
    /// In the inventory.
    pub name: &'static str,
    pub resource_type: &'static str,
    pub api_version: &'static str,
    pub longest_name: usize,
    /// The collections that lie inline in its properties.
    pub children: &'static [&'static str],
    /// The statuses of a PUT that creates, and of one that replaces. A 202 comes with a `Location` as well.
    pub statuses: [u16; 2],
    /// Its state in the reply that creates it. Empty if it never has one.
    pub first_state: &'static str,
    /// In units of `operation_time`, unless the options have a factor for it. With 0 the reply is final.
    pub write_time: u32,
    pub delete_time: u32,
    /// The collection that its operations are in.
    pub operations: &'static str,
    /// Judges and completes a draft, given what it would replace.
    pub admit: fn(&mut Arm, &mut Resource, Option<&Resource>) -> Result<()>,
    /// The work of a write, at the end of its operation.
    pub settle: fn(&mut Arm, &Id) -> Result<()>,
    /// May refuse a deletion.
    pub release: fn(&Arm, &Resource) -> Result<()>,
    /// Follows a deletion.
    pub vanish: fn(&mut Arm, &Resource),
    /// Adds what `$expand` asks for.
    pub expand: fn(&Arm, &Resource, &mut Value),
}

impl Kind {
    pub const PLAIN: Self = Self {
        name: "",
        resource_type: "",
        api_version: "",
        longest_name: 80,
        children: &[],
        statuses: [201, 200],
        first_state: "",
        write_time: 0,
        delete_time: 0,
        operations: "operations",
        admit: |_, _, _| Ok(()),
        settle: |_, _| Ok(()),
        release: |_, _| Ok(()),
        vanish: |_, _| (),
        expand: |_, _, _| (),
    };

    /// The kind of a resource, or of a collection's members.
    pub fn of(path: &Id) -> Option<&'static Self> {
        match path.shape().as_str() {
            "subscriptions/resourcegroups" => Some(&subscriptions::GROUP),
            shape => KINDS.into_iter().find(|kind| kind.resource_type.eq_ignore_ascii_case(shape)),
        }
    }

    pub fn namespace(&self) -> &'static str {
        self.resource_type.split('/').next().unwrap_or_default()
    }

    pub fn is_network(&self) -> bool {
        self.namespace() == "Microsoft.Network"
    }

    /// Roles and their assignments have no place and no tags, and no list of resources shows them.
    pub fn is_tracked(&self) -> bool {
        self.namespace() != "Microsoft.Authorization"
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}
