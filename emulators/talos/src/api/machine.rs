//! The methods of MachineService and StorageService, that have no file of their own.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use talos_cloud_emulator_world::Disk;
use tonic::Status;

use super::{not_emulated, unknown, wire};
use crate::config::Config;
use crate::etcd::Origin;
use crate::fleet::lock;
use crate::kubernetes;
use crate::node::{Node, Service, Stage};

/// How long Bootstrap waits for the clock. A real node waits five seconds.
const TIME_SYNC_PATIENCE: Duration = Duration::from_secs(1);

pub(super) fn version(node: &Node) -> wire::Version {
    let (tag, arch) = (node.release.to_string(), node.machine.arch.as_str().to_owned());
    let name = node.machine.platform.clone();
    let mode = if node.is_metal() { "metal" } else { "cloud" }.to_owned();
    wire::Version {
        version: Some(wire::VersionInfo { tag, sha: "emulated".to_owned(), os: "linux".to_owned(), arch }),
        platform: Some(wire::Platform { name, mode }),
        features: Some(wire::Features { rbac: true }),
    }
}

/// Looks only at this node's own etcd data, so a second call to a node that has not joined founds a second cluster.
pub(super) async fn bootstrap(node: &Node, request: &wire::BootstrapRequest) -> Result<(), Status> {
    if !node.read(|state| state.is_healthy("cri") && matches!(state.stage, Stage::Booting | Stage::Running)) {
        return Err(Status::failed_precondition("bootstrap is not available yet"));
    }
    let config = control_plane(node, "bootstrap").map_err(|refusal| match node.release.since(13) {
        true => refusal,
        false => Status::failed_precondition("bootstrap can only be performed on a control plane node"),
    })?;
    if config.cluster.etcd.ca.key.0.is_empty() {
        return Err(Status::invalid_argument("etcd is not configured, bootstrap is not possible"));
    }
    let synced = node.fleet.until(|| node.read(|state| state.time_synced).then_some(()));
    let synced = tokio::time::timeout(TIME_SYNC_PATIENCE, synced).await;
    synced.map_err(|_| Status::failed_precondition("time is not in sync yet"))?;
    let origin = match request.recover_etcd {
        true => Origin::Recovered { skips_hash_check: request.recover_skip_hash_check },
        false => Origin::Founded,
    };
    match &mut lock(&node.storage.saved).etcd {
        Some(_) => return Err(Status::already_exists("etcd data directory is not empty")),
        empty => *empty = Some(origin),
    }
    let name = node.hostname();
    lock(&node.fleet.chronicle).note(name, crate::Change::Bootstrapped);
    node.update(|state| state.etcd_halted = false);
    node.fleet.announce();
    Ok(())
}

pub(super) fn kubeconfig(node: &Node) -> Result<wire::Data, Status> {
    let config = control_plane(node, "kubeconfig")?;
    let pack = || -> anyhow::Result<_> {
        let file =
            kubernetes::kubeconfig(&config, &config.cluster.control_plane.endpoint, &kubernetes::admin(&config)?);
        let file = serde_saphyr::to_string(&file)?;
        let mut header = tar::Header::new_ustar();
        header.set_path("kubeconfig")?;
        header.set_size(file.len() as u64);
        header.set_mode(0o600);
        header.set_cksum();
        // Talos never closes the archive, so it has neither padding nor end blocks.
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&[header.as_bytes(), file.as_bytes()].concat())?;
        Ok(gzip.finish()?)
    };
    Ok(wire::Data { bytes: pack().map_err(unknown)? })
}

pub(super) fn services(node: &Node) -> wire::Services {
    let services = node.read(|state| state.services.clone()).into_iter().map(|(id, (service, since))| {
        let failure = service.message.strip_prefix("Health check failed: ").unwrap_or_default();
        let health = wire::ServiceHealth {
            unknown: service.healthy.is_none(),
            healthy: service.healthy == Some(true),
            last_message: failure.to_owned(),
            last_change: Some(since.into()),
        };
        let event =
            wire::ServiceEvent { msg: service.message, state: service.state.to_owned(), ts: Some(since.into()) };
        let events = Some(wire::ServiceEvents { events: vec![event] });
        wire::Service { id: id.to_owned(), state: service.state.to_owned(), events, health: Some(health) }
    });
    wire::Services { services: services.collect() }
}

/// Of the services here, Talos lets a caller restart only the kubelet.
pub(super) fn restart_service(node: &Node, id: &str) -> Result<wire::Text, Status> {
    match node.read(|state| state.services.get(id).map(|(service, _)| service.state)) {
        None => return Err(Status::unknown(format!("service {id:?} not defined"))),
        Some(_) if id == "kubelet" => {}
        Some(state) => {
            let operation = if ["Finished", "Failed"].contains(&state) { "start" } else { "restart" };
            return Err(Status::unknown(format!("service {id:?} doesn't support {operation} operation via API")));
        }
    }
    node.report("kubelet", Service::preparing("Running pre state"));
    node.update(|state| state.kubelet_restarts += 1);
    Ok(wire::Text { text: format!("Service {id:?} restarted") })
}

pub(super) fn read(node: &Node, path: &str) -> Result<wire::Data, Status> {
    match path {
        "/proc/sys/kernel/random/boot_id" => Ok(wire::Data { bytes: format!("{}\n", node.boot_id).into() }),
        _ => Err(not_emulated(&format!("the file {path}"))),
    }
}

pub(super) fn disks(node: &Node) -> wire::Disks {
    let describe = |Disk { path, size, model, serial, wwid, system, readonly, .. }| wire::Disk {
        size,
        model,
        device_name: path,
        serial,
        wwid,
        system_disk: system,
        readonly,
    };
    wire::Disks { disks: node.disks().into_iter().map(describe).collect() }
}

pub(super) fn control_plane(node: &Node, method: &str) -> Result<Arc<Config>, Status> {
    let config = node.config().filter(|config| config.is_control_plane());
    config.ok_or_else(|| Status::unimplemented(format!("{method} is only available on control plane nodes")))
}
