//! The `ContainerConfig` documents of Talos 1.14.

use std::collections::HashSet;

use super::Field;
use super::field::distinct;
use super::formats::{Format, format, has_capitals, is_made_of};
use crate::go;

const NAME: Format = format("small letters, digits and `-`", |text| is_made_of(text, "-") && !has_capitals(text));
const IMAGE: Format = format("an image reference", |text| is_made_of(text, "-_.:/@[]"));
const ABSOLUTE_PATH: Format = format("an absolute path", |text| text.starts_with('/'));
const CAPABILITY: Format = format("a capability in capitals, without `CAP_`", |text| {
    !text.is_empty() && !text.starts_with("CAP_") && text.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'_'))
});
const MILLICORES: Format = format("millicores such as 1500m", |text| {
    text.strip_suffix('m').and_then(go::parse_digits::<u64>).is_some_and(|millicores| millicores > 0)
});

pub(super) fn check(containers: &[&Field]) {
    for container in containers {
        container.get("name").is(NAME).longest(63);
        container.get("image").required().is(IMAGE);
        container.get("environment").each_is(format("NAME=VALUE", |text| text.contains('=')));
        container.get("runAs.uid").at_least(0);
        container.get("runAs.gid").at_least(0);
        container.get("network.mode").one_of(&["none", "host"]);
        container.get("resources.limits.cpu").is(MILLICORES);
        container.get("resources.limits.memory").is(format("a size", |text| go::parse_bytes(text).is_some()));
        container.get("dependsOn.paths").each_is(ABSOLUTE_PATH);
        container.get("dependsOn.networks").each_one_of(&["addresses", "connectivity", "hostname", "etcfiles"]);
        mounts(&container.get("mounts").items());
        security(&container.get("security"));
    }
    start_order(containers);
}

fn mounts(mounts: &[Field]) {
    let kinds = ["userVolume", "tmpfs", "hostPath"];
    let sources: Vec<_> = mounts.iter().flat_map(|mount| mount.needs_exactly_one(&kinds).entries()).collect();
    for (kind, source) in &sources {
        source.get("destination").required().is(ABSOLUTE_PATH);
        match *kind {
            "userVolume" => _ = source.get("name").required(),
            "hostPath" => _ = source.get("source").required().is(ABSOLUTE_PATH),
            _ => {}
        }
        let options = source.get("options");
        options.each_one_of(&["ro", "rw", "noexec", "nosuid", "nodev", "noatime", "rbind", "rshared"]);
        options.refuse_if(has(&options, "ro") && has(&options, "rw"), "cannot have both ro and rw");
    }
    distinct(sources.iter().map(|(_, source)| source.get("destination")));
}

fn security(security: &Field) {
    security.get("profile").one_of(&["restricted", "privileged"]);
    let dropped = security.get("capabilities.drop");
    dropped.each_is(CAPABILITY);
    for added in security.get("capabilities.add").each_is(CAPABILITY).items() {
        added
            .refuse_if(added.text() == "ALL", "cannot be ALL")
            .refuse_if(has(&dropped, added.text()), "is dropped too");
    }
}

fn has(list: &Field, text: &str) -> bool {
    list.items().iter().any(|item| item.text() == text)
}

/// Starts every container whose dependencies have started, until none is left that can.
fn start_order(containers: &[&Field]) {
    let (mut started, mut waiting) = (HashSet::new(), containers.to_vec());
    loop {
        let before = waiting.len();
        waiting.retain(|container| {
            let is_ready =
                container.get("dependsOn.containers").items().iter().all(|name| started.contains(name.text()));
            !(is_ready && started.insert(container.get("name").text()))
        });
        if waiting.len() == before {
            break;
        }
    }
    for container in waiting {
        container
            .get("dependsOn.containers")
            .refuse("leads to a container that is not configured, or round in a circle");
    }
}
