//! libvirt's XML as a set of facts, such as `/domain/vcpu@placement=static`.

use std::collections::BTreeSet;

use roxmltree::{Document, Node};

/// Parts that depend on the host's file system or QEMU. A client cannot rely on them, so neither side is held to them.
const INCIDENTAL: &[&str] = &[
    "/pool/capacity=",
    "/pool/available=",
    "/allocation=",
    "/permissions",
    "/timestamps",
    "/target/compat",
    "/target/clusterSize",
    "/target/features",
    "/domain/resource",
    "/domain/seclabel",
    "/devices/controller",
    "/devices/input",
    "/devices/console",
    "/alias",
    "/address",
    "/disk/backingStore",
    "/disk/source@index",
    "/interface/source@portid",
    "/interface/source@bridge",
    "/interface/target",
    "/serial/source",
    "/serial/target",
    "/channel/source",
    "/channel/target@state",
];

/// Descriptions of the machine, of which the stand-in gives only a part.
const ABRIDGED: [&str; 2] = ["capabilities", "domainCapabilities"];

/// `None` unless both are XML.
pub fn differences(real: &str, emulated: &str) -> Option<Vec<String>> {
    let (real, emulated) = (Document::parse(real).ok()?, Document::parse(emulated).ok()?);
    let is_whole = !ABRIDGED.contains(&real.root_element().tag_name().name());
    let (real, emulated) = (facts(&real), facts(&emulated));
    let invented = emulated.difference(&real).map(|fact| format!("only emulated: {fact}"));
    let lacking = real.difference(&emulated).filter(|_| is_whole).map(|fact| format!("only real: {fact}"));
    Some(invented.chain(lacking).collect())
}

fn facts(document: &Document<'_>) -> BTreeSet<String> {
    let of_element = |element: Node<'_, '_>| {
        let steps: Vec<_> = element.ancestors().filter(Node::is_element).map(|it| it.tag_name().name()).collect();
        let path: String = steps.iter().rev().map(|name| format!("/{name}")).collect();
        let attributes = element.attributes().map(|it| format!("{path}@{}={}", it.name(), it.value()));
        let namespace = element.tag_name().namespace().map(|uri| format!("{path}@xmlns={uri}"));
        let text = format!("{path}={}", element.text().unwrap_or_default().trim());
        attributes.chain(namespace).chain([text]).collect::<Vec<_>>()
    };
    let all = document.descendants().filter(Node::is_element).flat_map(of_element);
    all.filter(|fact| !INCIDENTAL.iter().any(|part| fact.contains(part))).collect()
}
