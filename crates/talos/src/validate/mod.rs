//! The rules by which a node accepts or refuses a config, by Talos version.

mod cel;
mod cluster;
mod conflicts;
mod containers;
mod field;
mod formats;
mod forms;
mod interfaces;
mod kubernetes;
mod machine;
mod network;
mod system;
mod volumes;

use std::cell::RefCell;

pub(crate) use conflicts::names_are_distinct;
use talos_cloud_core::spec::{ConfigContract, Role};
use talos_cloud_core::{Error, Result, TalosVersion};

use self::field::{Field, Report};
use crate::compatibility::Release;
use crate::config::Documents;

pub(crate) fn config(
    documents: &Documents,
    talos: &TalosVersion,
    contract: ConfigContract,
    role: Role,
    installs_itself: bool,
) -> Result<()> {
    names_are_distinct(documents)?;
    let report = Report { talos: talos.clone(), release: Release::of(talos)?, role, errors: RefCell::default() };
    let bodies: Vec<_> = documents.values().map(|document| (document.kind, document.written())).collect();
    let roots: Vec<_> = bodies.iter().map(|(kind, body)| (*kind, Field::root(body, kind.path(), &report))).collect();
    let Some((_, legacy)) = roots.iter().find(|(kind, _)| kind.is_legacy()) else {
        return Err(Error::input("the config has no `machine` and `cluster` document"));
    };
    let of_kind = |name| roots.iter().filter(|(kind, _)| kind.name == name).map(|(_, root)| root).collect::<Vec<_>>();

    // A patch for the other form breaks many rules, and only this one says why.
    roots.iter().for_each(|(kind, document)| forms::check(contract, kind.name, document, legacy));
    let has_server_document = !of_kind("KubeAPIServerConfig").is_empty();
    forms::authentication(contract, of_kind("KubeAuthenticationConfig").first().copied(), has_server_document);
    report.finish()?;

    machine::check(legacy.get("machine"));
    if installs_itself {
        machine::install(&legacy.get("machine.install"));
    }
    cluster::check(legacy.get("cluster"));
    for (kind, document) in roots.iter().filter(|(kind, _)| !kind.is_legacy()) {
        if kind.is_named() && !matches!(kind.name, "PCIDriverRebindConfig" | "TrustedRootsConfig") {
            document.get("name").required();
        }
        document.refuse_if(kind.control_plane_only && role == Role::Worker, "is only for control planes");
        conflicts::with_legacy_fields(kind.name, document, legacy);
        for check in [network::check, volumes::check, system::check, kubernetes::check] {
            check(kind.name, document);
        }
    }
    containers::check(&of_kind("ContainerConfig"));
    conflicts::missing_companions(legacy, |name| of_kind(name).first().copied());
    report.finish()
}
