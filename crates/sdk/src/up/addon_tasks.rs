//! The writes that an add-on needs, from a look at Kubernetes.

use std::collections::BTreeMap;

use talos_cloud_core::{Action, KubeSecret, Result, Secret, Values};
use talos_cloud_kube::{Kubernetes, Release, SecretStanding, Standing, argocd};

use super::Run;
use super::addons::ARGO_CD;
use super::running::secret_digest;
use crate::addons::{Content, Item};

pub(super) const RECEIPTS: &str = "kube-system";

pub(super) enum Task {
    Namespace(Action),
    /// With its namespace.
    Secret(Action, String, KubeSecret),
    Install(Action),
    /// Written last, once the add-on's pods are ready.
    Receipt(KubeSecret),
}

impl Run {
    /// `kubernetes` is `None` for a cluster that has none yet.
    pub(super) async fn tasks(
        &self,
        kubernetes: Option<&Kubernetes>,
        item: &Item,
        values: &Values,
    ) -> Result<Vec<Task>> {
        let receipt = receipt(item);
        let received = match &receipt {
            Some(receipt) => secret_standing(kubernetes, RECEIPTS, receipt).await?,
            None => SecretStanding::Absent,
        };
        // Until its pods have been ready once, a mistake in its values is still ours to mend.
        let is_unfinished = item.addon().is_some() && received == SecretStanding::Outdated;
        let is_new = received == SecretStanding::Absent || is_unfinished;
        let is_ours = !item.hand_over || is_new;
        // Add-ons serve every region, so a run that is limited to one adds what is missing and changes nothing.
        let may_change = self.blueprint.spec.only_region.is_none();
        let may_upgrade = may_change && (!item.hand_over || is_unfinished);

        let mut tasks = Vec::new();
        if let Some((name, level)) = item.namespace.as_ref().filter(|_| is_ours) {
            let change = match kubernetes {
                Some(kubernetes) => kubernetes.namespace_change(name, *level).await?,
                None => Some(Action::Create),
            };
            tasks.extend(change.filter(|action| may_change || *action == Action::Create).map(Task::Namespace));
        }
        let install = match &item.content {
            Content::Manifests(_) if is_new => Some(Action::Create),
            Content::Manifests(_) => (received == SecretStanding::Outdated && may_upgrade).then_some(Action::Update),
            Content::Release(release) => {
                let release = &release.following_secrets(values)?;
                let standing = match is_ours {
                    true => standing(kubernetes, release, item).await?,
                    false => Standing::HandedOver,
                };
                let standing = match standing {
                    Standing::Inherited if self.is_settled(release.digest()) => Standing::HandedOver,
                    other => other,
                };
                let needs_redis_password = item.name == ARGO_CD && standing != Standing::HandedOver;
                tasks.extend(secret_tasks(kubernetes, release, needs_redis_password, values, may_change).await?);
                tasks.retain(
                    |it| !matches!(it, Task::Secret(Action::Create, _, it) if self.is_settled(&secret_digest(it))),
                );
                match standing {
                    Standing::Absent => Some(Action::Create),
                    Standing::Unfinished => Some(Action::Update),
                    Standing::Outdated | Standing::Inherited => may_upgrade.then_some(Action::Update),
                    Standing::Current | Standing::HandedOver => None,
                }
            }
        };
        tasks.extend(install.map(Task::Install));
        tasks.extend(receipt.filter(|_| is_new || install.is_some()).map(Task::Receipt));
        Ok(tasks)
    }

    /// Whether the cluster had this in its own way when it was adopted.
    fn is_settled(&self, digest: &str) -> bool {
        self.blueprint.inheritance.as_ref().is_some_and(|record| record.settled.contains(digest))
    }
}

/// Says which manifests were applied, or that a release has been handed over, whatever becomes of Helm's own record.
/// It is a Secret because the digest covers the manifests' Secrets.
fn receipt(item: &Item) -> Option<KubeSecret> {
    let (key, value) = match &item.content {
        Content::Manifests(manifests) => ("digest", manifests.digest.as_str()),
        Content::Release(_) if item.hand_over => ("handedOver", "true"),
        Content::Release(_) => return None,
    };
    let (kind, name) = item.title();
    let data = BTreeMap::from([(key.to_owned(), Secret::new(value))]);
    Some(KubeSecret::new(format!("talos-cloud.{kind}.{name}"), data))
}

/// What stands in the receipt's place during a write, so that one which is cut off or fails is taken up again.
pub(super) fn blank_receipt(item: &Item, action: Action) -> Option<KubeSecret> {
    // New manifests are known by having none.
    let mut receipt = receipt(item).filter(|_| item.addon().is_some() || action == Action::Update)?;
    receipt.data.values_mut().for_each(|value| *value = Secret::new("unfinished"));
    Some(receipt)
}

async fn standing(kubernetes: Option<&Kubernetes>, release: &Release, item: &Item) -> Result<Standing> {
    let (Some(kubernetes), addon) = (kubernetes, &release.addon) else { return Ok(Standing::Absent) };
    let standing = kubernetes.standing(release).await?;
    let came_without_helm = item.hand_over
        && standing == Standing::Absent
        && kubernetes.has_workloads(&addon.namespace, &addon.release).await?;
    Ok(if came_without_helm { Standing::HandedOver } else { standing })
}

/// Credentials stay ours after a hand-over, since they do not belong in Git.
async fn secret_tasks(
    kubernetes: Option<&Kubernetes>,
    Release { addon, .. }: &Release,
    needs_redis_password: bool,
    values: &Values,
    may_change: bool,
) -> Result<Vec<Task>> {
    let made_once = needs_redis_password.then(argocd::redis_secret).transpose()?;
    let mut secrets: Vec<_> = addon.secrets.iter().map(|secret| (secret.clone(), may_change)).collect();
    secrets.extend(made_once.map(|secret| (secret, false)));
    for (name, data) in &addon.late_secrets {
        // A plan may not know the data yet, and then shows the Secret as changing.
        let data = values.peek(data)?.unwrap_or_default();
        secrets.push((KubeSecret::new(name, data), may_change));
    }
    let mut tasks = Vec::new();
    for (secret, is_kept_current) in secrets {
        let action = match secret_standing(kubernetes, &addon.namespace, &secret).await? {
            SecretStanding::Absent => Action::Create,
            SecretStanding::Outdated if is_kept_current => Action::Update,
            SecretStanding::Outdated | SecretStanding::Settled => continue,
        };
        tasks.push(Task::Secret(action, addon.namespace.clone(), secret));
    }
    Ok(tasks)
}

async fn secret_standing(
    kubernetes: Option<&Kubernetes>,
    namespace: &str,
    secret: &KubeSecret,
) -> Result<SecretStanding> {
    match kubernetes {
        Some(kubernetes) => kubernetes.secret_standing(namespace, secret).await,
        None => Ok(SecretStanding::Absent),
    }
}
