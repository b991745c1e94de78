use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use hcloud::models::{
    self, ApplyToResourcesRequest, CreateFirewallRequest, FirewallResource, LabelSelector, RemoveFromResourcesRequest,
    ResourceId, SetRulesRequest, firewall_resource,
};
use talos_cloud_core::{Diff, Error, Found, Lifetime, Progress, Resource, Result};

use super::permit::Permit;
use crate::api::{Firewall, Id, Server};
use crate::labels;
use crate::project::Project;

/// The nodes' firewalls, or a builder's. Servers are given the main one as they are created, since a selector would lag.
pub struct Firewalls<const OF_BUILDER: bool>(pub Arc<Project>);

#[derive(Clone)]
pub struct FirewallSpec {
    pub permits: BTreeSet<Permit>,
    /// Applies it to the control planes by their labels.
    pub is_for_control_planes: bool,
}

impl FirewallSpec {
    pub fn new(permits: impl IntoIterator<Item = Permit>) -> Self {
        let permits = permits.into_iter().filter(|permit| !permit.ranges.is_empty()).collect();
        Self { permits, is_for_control_planes: false }
    }

    fn rules(&self) -> Vec<models::Rule> {
        self.permits.iter().map(Permit::rule).collect()
    }
}

/// What rules admit, however they are grouped and described.
fn effects(permits: &BTreeSet<Permit>) -> BTreeSet<Permit> {
    let one = |permit: &Permit, range| Permit { ranges: BTreeSet::from([range]), description: None, ..permit.clone() };
    permits.iter().flat_map(|permit| permit.ranges.iter().map(move |range| one(permit, *range))).collect()
}

pub fn server_target(server: Id) -> FirewallResource {
    FirewallResource {
        server: Some(ResourceId::new(server).into()),
        ..FirewallResource::new(firewall_resource::Type::Server)
    }
}

impl<const OF_BUILDER: bool> Firewalls<OF_BUILDER> {
    fn selector(&self) -> String {
        labels::control_plane_selector(&self.0.owner)
    }

    fn selector_target(&self) -> FirewallResource {
        let label_selector = Some(LabelSelector::new(self.selector()).into());
        FirewallResource { label_selector, ..FirewallResource::new(firewall_resource::Type::LabelSelector) }
    }

    fn has_selector(&self, firewall: &Firewall) -> bool {
        let mut selectors = firewall.applied_to.iter().filter_map(|target| target.label_selector.as_ref());
        selectors.any(|labels| labels.selector == self.selector())
    }

    /// Looks again at those with our selector, which an interrupted `down` may be taking off.
    async fn with_activity(&self, mut firewalls: Vec<Found<Firewall>>) -> Result<Vec<Found<Firewall>>> {
        for Found { state, .. } in firewalls.iter_mut().filter(|found| self.has_selector(&found.state)) {
            let running = self.0.api.running_actions::<Firewall>(state.id).await?.unwrap_or_default();
            if let Some(Firewall { applied_to, .. }) = self.0.api.get(state.id).await? {
                (state.applied_to, state.is_busy) = (applied_to, !running.is_empty());
            }
        }
        Ok(firewalls)
    }

    /// Takes our own selector off it, unless a stranger uses it too.
    async fn release(&self, firewall: &Firewall) -> Result<()> {
        let (project, applied_to) = (&self.0, &firewall.applied_to);
        let servers: Vec<_> = applied_to.iter().filter_map(|target| Some(target.server.as_ref()?.id)).collect();
        let mut strangers = project.strangers::<Server>(&servers).await?;
        let selectors = applied_to.iter().filter_map(|target| Some(&target.label_selector.as_ref()?.selector));
        let selectors = selectors.filter(|selector| **selector != self.selector());
        strangers.extend(selectors.map(|selector| format!("the label selector `{selector}`")));
        if !strangers.is_empty() {
            let error = Error::refused(format!("it is kept, because someone applied it to {}", strangers.join(", ")));
            return Err(error.with_hint("remove it from them, then run the same command"));
        }
        if self.has_selector(firewall) {
            let request = RemoveFromResourcesRequest::new(vec![self.selector_target()]);
            project.api.act::<Firewall>(firewall.id, "remove_from_resources", &request).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl<const OF_BUILDER: bool> Resource for Firewalls<OF_BUILDER> {
    const KIND: &'static str = if OF_BUILDER { "builder-firewall" } else { "firewall" };
    const LIFETIME: Lifetime = if OF_BUILDER { Lifetime::Scratch } else { Lifetime::Cluster };
    type Spec = FirewallSpec;
    type State = Firewall;

    async fn list(&self) -> Result<Vec<Found<Firewall>>> {
        self.with_activity(self.0.list(OF_BUILDER).await?).await
    }

    async fn find(&self, name: &str) -> Result<Option<Found<Firewall>>> {
        Ok(self.with_activity(Vec::from_iter(self.0.find(name).await?)).await?.pop())
    }

    fn diff(&self, spec: &FirewallSpec, firewall: &Firewall) -> Diff {
        let present: BTreeSet<_> = firewall.rules.iter().filter_map(Permit::of).collect();
        if labels::is_adopted(&firewall.labels) && effects(&present) == effects(&spec.permits) {
            return Diff::Same;
        }
        let mut steps: Vec<_> = spec.permits.difference(&present).map(|permit| format!("admit {permit}")).collect();
        steps.extend(present.difference(&spec.permits).map(|permit| format!("no longer admit {permit}")));
        if steps.is_empty() && firewall.rules.len() != present.len() {
            steps.push("undo changes to the rules".to_owned());
        }
        if spec.is_for_control_planes && !self.has_selector(firewall) {
            steps.push("apply it to the control planes".to_owned());
        }
        if firewall.is_busy {
            steps.push("wait for its running actions".to_owned());
        }
        if steps.is_empty() { Diff::Same } else { Diff::Update(steps.join("; ")) }
    }

    async fn create(&self, name: &str, spec: &FirewallSpec, _: &Progress) -> Result<Firewall> {
        let request = CreateFirewallRequest {
            labels: Some(self.0.labels(OF_BUILDER)),
            rules: Some(spec.rules()),
            apply_to: spec.is_for_control_planes.then(|| vec![self.selector_target()]),
            ..CreateFirewallRequest::new(name.to_owned())
        };
        self.0.api.create(&request).await
    }

    async fn update(&self, spec: &FirewallSpec, firewall: &Firewall, _: &Progress) -> Result<Firewall> {
        let (api, id) = (&self.0.api, firewall.id);
        if firewall.is_busy {
            api.settle::<Firewall>(id).await?;
        } else if spec.is_for_control_planes && !self.has_selector(firewall) {
            api.act::<Firewall>(id, "apply_to_resources", &ApplyToResourcesRequest::new(vec![self.selector_target()]))
                .await?;
        } else {
            api.act::<Firewall>(id, "set_rules", &SetRulesRequest::new(spec.rules())).await?;
        }
        api.refresh(id).await
    }

    async fn delete(&self, firewall: &Firewall, _: &Progress) -> Result<()> {
        let api = &self.0.api;
        let in_use = match api.delete::<Firewall>(firewall.id).await {
            Err(failure) if failure.is("resource_in_use") => failure,
            outcome => return Ok(outcome?),
        };
        // Deleted servers let go of it shortly, and the engine tries again.
        let Some(firewall) = api.get(firewall.id).await? else { return Ok(()) };
        self.release(&firewall).await.and(Err(in_use.into()))
    }
}
