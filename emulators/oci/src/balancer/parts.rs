//! The operations on a balancer's sets, backends and listeners.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use talos_cloud_emulator_world::Health;

use super::{Backend, BackendSet, Balancer, Listener, UPDATE, change};
use crate::error::{ApiError, Result};
use crate::http::{Call, Reply, Routes, parse, take};
use crate::mirror::machine_behind;
use crate::tenancy::Tenancy;

pub fn routes(routes: Routes) -> Routes {
    let path = |rest: &str| format!("/networkLoadBalancers/{{id}}/{rest}");
    routes
        .post_once(&path("backendSets"), create_set)
        .get(&path("backendSets/{set}"), |tenancy, call| Ok(Reply::json(json!(set(tenancy, call)?))))
        .put_once(&path("backendSets/{set}"), update_set)
        .delete(&path("backendSets/{set}"), delete_set)
        .get(&path("backendSets/{set}/health"), health)
        .post_once(&path("backendSets/{set}/backends"), create_backend)
        .delete(&path("backendSets/{set}/backends/{backend}"), delete_backend)
        .post_once(&path("listeners"), create_listener)
        .delete(&path("listeners/{listener}"), delete_listener)
}

fn create_set(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let mut fields = call.object()?;
    let name = take(&mut fields, "name")?.ok_or_else(|| ApiError::missing("name"))?;
    fields.get("policy").ok_or_else(|| ApiError::missing("policy"))?;
    let set = parse(fields.into())?;
    change(tenancy, call, UPDATE, |balancer| add(&mut balancer.backend_sets, name, set))
}

/// It replaces the whole set, so a flag that is left out goes back to its default.
fn update_set(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let set = call.json()?;
    change(tenancy, call, UPDATE, |balancer| set_mut(balancer, call).map(|old| *old = set))
}

fn delete_set(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    change(tenancy, call, UPDATE, |balancer| remove(&mut balancer.backend_sets, call.parameter("set")))
}

fn create_backend(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let backend = call.json()?;
    change(tenancy, call, "CREATE_BACKEND", |balancer| set_mut(balancer, call).map(|set| set.backends.push(backend)))
}

fn delete_backend(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    change(tenancy, call, "DELETE_BACKEND", |balancer| {
        let backends = &mut set_mut(balancer, call)?.backends;
        let index = backends.iter().position(|backend| backend.name == call.parameter("backend"));
        index.map(|index| drop(backends.remove(index))).ok_or_else(ApiError::not_found)
    })
}

fn create_listener(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let listener: Listener = call.json()?;
    change(tenancy, call, "CREATE_LISTENER", |balancer| add(&mut balancer.listeners, listener.name.clone(), listener))
}

fn delete_listener(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    change(tenancy, call, "DELETE_LISTENER", |balancer| remove(&mut balancer.listeners, call.parameter("listener")))
}

/// Only a set that has a listener is checked.
fn health(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let (balancer, backends) = (tenancy.find::<Balancer>(call, call.id())?, &set(tenancy, call)?.backends);
    let listener = balancer.listeners.values().find(|it| it.default_backend_set_name == call.parameter("set"));
    let health = |backend: &Backend| match (listener, machine_behind(tenancy, balancer, backend)) {
        (Some(listener), Some(machine)) => tenancy.world.backend_health(balancer.world_id(), listener.port, machine),
        (Some(_), None) => Health::Unhealthy,
        (None, _) => Health::Unknown,
    };
    let named =
        |wanted| backends.iter().filter(|it| health(it) == wanted).map(|it| json!(it.name)).collect::<Vec<Value>>();
    let (critical, unknown) = (named(Health::Unhealthy), named(Health::Unknown));
    let status = match (critical.len(), unknown.len()) {
        (0, 0) => "OK",
        (0, _) => "UNKNOWN",
        (count, _) if count * 2 > backends.len() => "CRITICAL",
        _ => "WARNING",
    };
    Ok(Reply::json(json!({
        "status": status,
        "warningStateBackendNames": [],
        "criticalStateBackendNames": critical,
        "unknownStateBackendNames": unknown,
        "totalBackendCount": backends.len(),
    })))
}

fn set<'a>(tenancy: &'a Tenancy, call: &Call) -> Result<&'a BackendSet> {
    tenancy.find::<Balancer>(call, call.id())?.backend_sets.get(call.parameter("set")).ok_or_else(ApiError::not_found)
}

fn set_mut<'a>(balancer: &'a mut Balancer, call: &Call) -> Result<&'a mut BackendSet> {
    balancer.backend_sets.get_mut(call.parameter("set")).ok_or_else(ApiError::not_found)
}

fn add<T>(parts: &mut BTreeMap<String, T>, name: String, part: T) -> Result<()> {
    parts.insert(name.clone(), part).map_or(Ok(()), |_| Err(ApiError::already_exists(&name)))
}

fn remove<T>(parts: &mut BTreeMap<String, T>, name: &str) -> Result<()> {
    parts.remove(name).map(drop).ok_or_else(ApiError::not_found)
}
