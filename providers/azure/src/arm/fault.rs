//! Resource Manager's error codes, and which of them may pass.

use serde::Deserialize;
use talos_cloud_core::{Error, ErrorClass};
use talos_cloud_http::Failure;

use super::or_default;

pub const UNREGISTERED: &str = "MissingSubscriptionRegistration";
/// Azure keeps an interface for three minutes after its machine has gone.
pub const INTERFACE_HELD: &str = "NicReservedForAnotherVm";
/// Network's own rate limits. It puts these in the details, at times under the code that it has for a lock.
pub const NETWORK_LIMITS: [&str; 2] = ["RetryableErrorDueToTooManyCalls", "RetryableErrorDueTooHighReadDataSize"];

const BUSY: [&str; 15] = [
    "AnotherOperationInProgress",
    "CanceledAndSupersededDueToAnotherOperation",
    "ConflictingConcurrentWriteNotAllowed",
    INTERFACE_HELD,
    "OperationPreempted",
    "PreconditionFailed",
    "PrincipalNotFound",
    "PrivateIPAddressIsBeingCleanedUp",
    "ReferencedResourceNotProvisioned",
    "RemotePeeringIsDisconnected",
    "ResourceGroupBeingDeleted",
    "RetryableError",
    "RoleAssignmentScopeNotAssignableToRoleDefinition",
    "RoleDefinitionDoesNotExist",
    "RoleDefinitionHasAssignments",
];
const SOLD_OUT: [&str; 5] = [
    "AllocationFailed",
    "OverconstrainedAllocationRequest",
    "OverconstrainedZonalAllocationRequest",
    "SkuNotAvailable",
    "ZonalAllocationFailed",
];
const PASSING: [&str; 9] = [
    "CannotDeleteResource",
    "Conflict",
    "InternalExecutionError",
    "InternalOperationError",
    "InternalServerError",
    "NetworkingInternalOperationError",
    // Reads of roles lag behind writes. Their names are the cluster's own, so a later look finds what is in the way.
    "RoleAssignmentExists",
    "RoleAssignmentUpdateNotPermitted",
    "RoleDefinitionWithSameNameExists",
];

/// An error as a reply or a failed operation holds it. The real cause is often in the details.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fault {
    #[serde(deserialize_with = "or_default")]
    code: String,
    #[serde(deserialize_with = "or_default")]
    message: String,
    #[serde(deserialize_with = "or_default")]
    details: Vec<Fault>,
}

impl Fault {
    fn all(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.details.iter().flat_map(Self::all)).collect()
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        let all = fault.all();
        let has = |codes: &[&str]| all.iter().any(|each| codes.contains(&each.code.as_str()));
        let words: Vec<_> = all.iter().map(|each| format!("{} ({})", each.message.trim(), each.code)).collect();
        let message = format!("Azure says: {}", words.join(" "));
        if let Some(limit) = NETWORK_LIMITS.into_iter().find(|code| has(&[code])) {
            return Self::new(limit, Error::new(ErrorClass::Throttled, message));
        }
        // Azure lets go of a resource a little after its user has gone. A stranger's hold ends in this same error.
        let is_in_use = fault.code.contains("InUse") || fault.code.ends_with("CannotBeDeleted");
        let error = if has(&SOLD_OUT) {
            Error::new(ErrorClass::OutOfCapacity, message)
                .with_hint("list further sizes in the pool's `type`, choose other `zones`, or try again later")
        } else if has(&BUSY) {
            Error::new(ErrorClass::Conflict, message)
        } else if has(&PASSING) || is_in_use {
            Error::transient(message)
        } else {
            Error::permanent(message)
        };
        Self::new(fault.code, error)
    }
}
