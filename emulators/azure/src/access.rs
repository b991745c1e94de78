//! Managed identities, custom roles and their assignments.

use axum::http::Method;
use serde_json::{Value, json};

use crate::arm::Arm;
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply};
use crate::id::Id;
use crate::json::Json;
use crate::kind::Kind;
use crate::store::Resource;
use crate::{TENANT, is_guid, new_guid, resources};

pub const VERSION: &str = "2022-04-01";
const DEFINITION: &str = "/properties/roleDefinitionId";
const PRINCIPAL: &str = "/properties/principalId";
/// Owner, Contributor and Reader, each with its one action.
const BUILT_IN: [(&str, &str); 3] = [
    ("8e3af657-a8ff-443c-a75c-2fe8c4bcb635", "*"),
    ("b24988ac-6180-42a0-ab88-20f7382dd24c", "*"),
    ("acdd72a7-3385-48ef-bd42-f606fba81ae7", "*/read"),
];

pub static IDENTITY: Kind = Kind {
    name: "identity",
    resource_type: "Microsoft.ManagedIdentity/userAssignedIdentities",
    api_version: "2023-01-31",
    longest_name: 128,
    admit: admit_identity,
    ..Kind::PLAIN
};

pub static ROLE: Kind = Kind {
    name: "role_definition",
    resource_type: "Microsoft.Authorization/roleDefinitions",
    api_version: VERSION,
    statuses: [201, 201],
    admit: admit_role,
    release: release_role,
    ..Kind::PLAIN
};

pub static ASSIGNMENT: Kind = Kind {
    name: "role_assignment",
    resource_type: "Microsoft.Authorization/roleAssignments",
    api_version: VERSION,
    admit: admit_assignment,
    ..Kind::PLAIN
};

fn admit_identity(_: &mut Arm, draft: &mut Resource, old: Option<&Resource>) -> Result<()> {
    let name = draft.id.name();
    require!(name.len() >= 3 && !name.contains('.'), 400, "BadRequest", "The identity name '{name}' is invalid.");
    let new = || json!({"tenantId": TENANT, "principalId": new_guid(), "clientId": new_guid()});
    draft.body.set("/properties", old.map_or_else(new, |old| old.body["properties"].clone()));
    draft.body.default_to("/tags", json!({}));
    Ok(())
}

/// A definition belongs to no scope, so it outlives the group that it was made through.
pub fn definition(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let (scope, path) = (call.path.owner(), role_id(&call.path));
    if call.method == Method::PUT {
        require!(
            is_assignable(&call.json()?, &scope),
            400,
            "InvalidCreateRoleDefinitionRequest",
            "The scope '{scope}' of the request is not among the role's assignable scopes."
        );
    }
    let Call { method, query, headers, body, .. } = call;
    let call =
        Call { path, method: method.clone(), query: query.clone(), headers: headers.clone(), body: body.clone() };
    match *method {
        Method::PUT => resources::put(arm, &call),
        Method::DELETE => resources::delete(arm, &call),
        _ => resources::get(arm, &call),
    }
}

pub fn list(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let (scope, show) = (call.path.owner(), |resource: &Resource| resource.body.clone());
    if Kind::of(&call.path) == Some(&ROLE) {
        let name = call.filter("roleName")?;
        let is_named = |role: &Resource| name.is_none_or(|name| role.body.is("/properties/roleName", name));
        let found = arm.store.all(&ROLE).filter(|role| is_assignable(&role.body, &scope) && is_named(role));
        return resources::page(arm, call, found, show);
    }
    let is_at_scope = call.query("$filter") == Some("atScope()");
    let principal = if is_at_scope { None } else { call.filter("principalId")? };
    let found = arm.store.all(&ASSIGNMENT).filter(|it| {
        let applies = scope.is_within(&it.id.owner()) || (!is_at_scope && it.id.is_within(&scope));
        applies && principal.is_none_or(|principal| it.body.is(PRINCIPAL, principal))
    });
    resources::page(arm, call, found, show)
}

fn admit_role(arm: &mut Arm, draft: &mut Resource, _: Option<&Resource>) -> Result<()> {
    let (id, name) = (draft.id.name(), draft.body.text("/properties/roleName"));
    require!(is_guid(id), 400, "InvalidRoleDefinitionId", "The role definition ID '{id}' is not valid.");
    require!((1..=512).contains(&name.len()), 400, "InvalidRoleDefinitionName", "The role definition name is invalid.");
    require!(
        !arm.store.all(&ROLE).any(|role| role.id != draft.id && role.body.is("/properties/roleName", name)),
        409,
        "RoleDefinitionWithSameNameExists",
        "A custom role with the same name already exists in this directory. Use a different name."
    );
    let actions = actions(&draft.body, "/actions");
    require!(!actions.is_empty(), 400, "MissingPermissions", "The role definition has no actions.");
    for action in actions {
        let verb = action.rsplit('/').next().unwrap_or_default();
        require!(
            ["*", "read", "write", "delete", "action"].iter().any(|known| known.eq_ignore_ascii_case(verb)),
            400,
            "InvalidActionOrNotAction",
            "'{action}' does not match any of the actions supported by the providers."
        );
    }
    draft.body.choose_or_first("/properties/type", &["CustomRole"]).map(drop)
}

fn release_role(arm: &Arm, role: &Resource) -> Result<()> {
    require!(
        !arm.store.all(&ASSIGNMENT).any(|assignment| role_of(assignment) == role.id),
        409,
        "RoleDefinitionHasAssignments",
        "There are existing role assignments referencing role definition '{}'.",
        role.id.name()
    );
    Ok(())
}

fn admit_assignment(arm: &mut Arm, draft: &mut Resource, old: Option<&Resource>) -> Result<()> {
    let (id, scope, role) = (draft.id.name(), draft.id.owner(), role_of(draft));
    let principal = draft.body.text(PRINCIPAL);
    require!(is_guid(id), 400, "InvalidRoleAssignmentId", "The role assignment ID '{id}' is not valid.");
    if scope != scope.subscription() && arm.store.find(&scope).is_none() {
        return Err(crate::store::not_found(&scope));
    }
    let is_alike = |it: &Resource| it.id.owner() == scope && role_of(it) == role && it.body.is(PRINCIPAL, principal);
    require!(
        old.is_none_or(is_alike),
        400,
        "RoleAssignmentUpdateNotPermitted",
        "Tenant ID, application ID, principal ID, and scope are not allowed to be updated."
    );
    let is_repeated = arm.store.all(&ASSIGNMENT).any(|other| other.id != draft.id && is_alike(other));
    require!(!is_repeated, 409, "RoleAssignmentExists", "The role assignment already exists.");

    let has_spread = |resource: &Resource| resource.created.elapsed() >= arm.options.identity_lag;
    if built_in(&role).is_none() {
        let found = arm.store.get(&role).filter(|role| has_spread(role) && is_assignable(&role.body, &scope));
        found.ok_or_else(|| ApiError { status: 400, ..crate::store::not_found(&role) })?;
    }
    // Azure does not look for a principal whose type it is told.
    let is_typed = draft.body.is("/properties/principalType", "ServicePrincipal") && is_guid(principal);
    require!(
        is_typed
            || arm.store.all(&IDENTITY).any(|identity| identity.body.is(PRINCIPAL, principal) && has_spread(identity)),
        400,
        "PrincipalNotFound",
        "Principal {principal} does not exist in the directory {TENANT}."
    );
    draft.body.set("/properties/principalType", "ServicePrincipal");
    draft.body.set("/properties/scope", &scope);
    draft.body.set(DEFINITION, &role);
    Ok(())
}

/// Whether an identity's roles allow an action on a resource by now.
pub fn may(arm: &Arm, identity: &Resource, action: &str, resource: &Id) -> bool {
    let allows = |assignment: &Resource| {
        let id = role_of(assignment);
        let role = arm.store.get(&id).map_or(&Value::Null, |role| &role.body);
        let names = |list| actions(role, list).into_iter().any(|pattern| covers(pattern, action));
        built_in(&id).map_or_else(|| names("/actions") && !names("/notActions"), |pattern| covers(pattern, action))
    };
    arm.store.all(&ASSIGNMENT).any(|assignment| {
        assignment.body.is(PRINCIPAL, identity.body.text(PRINCIPAL))
            && assignment.created.elapsed() >= arm.options.identity_lag
            && resource.is_within(&assignment.id.owner())
            && allows(assignment)
    })
}

fn covers(pattern: &str, action: &str) -> bool {
    let (pattern, action) = (pattern.to_ascii_lowercase(), action.to_ascii_lowercase());
    pattern.split_once('*').map_or(pattern == action, |(start, end)| action.starts_with(start) && action.ends_with(end))
}

fn actions<'a>(role: &'a Value, list: &str) -> Vec<&'a str> {
    role.items("/properties/permissions").iter().flat_map(|it| it.items(list)).map(|it| it.text("")).collect()
}

fn built_in(role: &Id) -> Option<&'static str> {
    BUILT_IN.into_iter().find(|(id, _)| id.eq_ignore_ascii_case(role.name())).map(|(_, action)| action)
}

fn is_assignable(role: &Value, scope: &Id) -> bool {
    role.items("/properties/assignableScopes").iter().any(|it| scope.is_within(&Id::new(it.text(""))))
}

fn role_of(assignment: &Resource) -> Id {
    let named = Id::new(assignment.body.text(DEFINITION));
    if Kind::of(&named) == Some(&ROLE) { role_id(&assignment.id.subscription().join(named.name())) } else { named }
}

/// The id in the subscription that a path starts with, for the name that it ends in.
fn role_id(path: &Id) -> Id {
    path.subscription().join(&format!("providers/{}/{}", ROLE.resource_type, path.name()))
}
