//! Shares the differences between our configs and the nodes' out between patches, each as wide as it is safe to be.

use std::collections::BTreeMap;

use talos_cloud_core::RunningNode;
use talos_cloud_talos::Edit;

use super::heritage::scopes;

/// One node, and what a patch must do to its config.
pub(super) struct Need<'a> {
    pub node: &'a RunningNode,
    pub edits: Vec<Edit>,
}

impl Need<'_> {
    /// The edits that make sense only together with this one. Half of a node's link settings would cut a new node off.
    fn bundle_of(&self, edit: &Edit) -> Vec<&Edit> {
        self.edits.iter().filter(|other| *other == edit || edit.is_of_links() && other.is_of_links()).collect()
    }
}

/// The edits of each scope. New nodes get those of the cluster, of their role and of their pool.
pub(super) fn share_out(needs: &[Need<'_>]) -> BTreeMap<String, Vec<Edit>> {
    let scopes_of = |need: &Need<'_>| scopes(need.node.role, &need.node.pool, &need.node.name);
    let mut members: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for need in needs {
        scopes_of(need).into_iter().for_each(|scope| members.entry(scope).or_default().push(need));
    }
    let has_both_roles = needs.iter().zip(needs.iter().skip(1)).any(|(one, next)| one.node.role != next.node.role);

    let mut patches: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (need, edit) in needs.iter().flat_map(|need| need.edits.iter().map(move |edit| (need, edit))) {
        let RunningNode { name, machine, .. } = need.node;
        let addresses = machine.public.iter().chain(&machine.private).map(ToString::to_string);
        let identifiers: Vec<_> = addresses.chain([name.to_string()]).collect();
        let bundle = need.bundle_of(edit);
        let is_alike = |theirs: Vec<&Edit>| theirs.len() == bundle.len() && theirs.iter().all(|it| bundle.contains(it));
        // That one node has it does not show that the next one should.
        let is_shared = |scope: &String| match members.get(scope).map_or(&[][..], Vec::as_slice) {
            [_] => edit.is_cluster_wide() || !bundle.iter().any(|edit| edit.is_particular_to(&identifiers)),
            all => all.iter().all(|other| is_alike(other.bundle_of(edit))),
        };
        let [everybody, role, pool, node] = scopes_of(need);
        let everybody = (has_both_roles || edit.is_cluster_wide()).then_some(everybody);
        let edits =
            patches.entry(everybody.into_iter().chain([role, pool]).find(is_shared).unwrap_or(node)).or_default();
        if !edits.contains(edit) {
            edits.push(edit.clone());
        }
    }
    patches
}
