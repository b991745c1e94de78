//! Changes to a running cluster: who belongs to it, and who leads it.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::time::Instant;

use super::client::Number;
use super::{Client, address_in, discover, voters};
use crate::config::Config;
use crate::fleet::lock;
use crate::node::{Node, Service};

const UNHEALTHY: &str = "etcdserver: unhealthy cluster";
const NOT_FOUND: &str = "etcdserver: member not found";
/// How long a member tries to leave a cluster that is not healthy enough. A real one tries for five minutes.
const LEAVE_PATIENCE: Duration = Duration::from_secs(15);

/// A client of the node's own member if that works, and else of another.
pub(crate) async fn any_member(node: &Node, config: &Config) -> Result<Client> {
    let address = match node.read(|state| state.is_healthy("etcd")) {
        true => node.loopback.into(),
        false => discover(node, config).await.unwrap_or(node.loopback.into()),
    };
    Client::new(&config.cluster.etcd.ca, address)
}

/// Asks another member if one answers, as a member that removes itself may stop before it replies.
pub(crate) async fn remove(node: &Node, config: &Config, id: u64) -> Result<()> {
    let mut client = any_member(node, config).await?;
    let mut others = client.members().await?;
    others.retain(|member| member.id.0 != id);
    for voter in voters(&others).collect::<Vec<_>>() {
        let other = Client::new(&config.cluster.etcd.ca, voter)?;
        if other.members().await.is_ok() {
            client = other;
            break;
        }
    }
    client.remove(Number(id)).await.with_context(|| format!("failed to remove member {id}"))?;
    lock(&node.fleet.chronicle).member_removed(id);
    Ok(())
}

pub(crate) fn is_unknown_member(error: &anyhow::Error) -> bool {
    error.root_cause().to_string() == NOT_FOUND
}

/// Removes the node's member, stops it, and erases its data. The next boot joins again.
pub(crate) async fn leave(node: &Node, config: &Config) -> Result<()> {
    let (id, deadline) = (own_id(node)?, Instant::now() + LEAVE_PATIENCE);
    while let Err(error) = remove(node, config, id).await {
        if is_unknown_member(&error) {
            break;
        }
        if error.root_cause().to_string() != UNHEALTHY || Instant::now() > deadline {
            return Err(error);
        }
        node.pause(Duration::from_millis(500)).await;
    }
    node.halt_etcd(Service::finished());
    node.storage.wipe_etcd().await;
    Ok(())
}

/// Gives the name of the new leader, or none if this node did not lead. As in Talos, the first other member is
/// chosen, whatever its health.
pub(crate) async fn forfeit_leadership(node: &Node, config: &Config) -> Result<Option<String>> {
    let (id, own) = (own_id(node)?, Client::new(&config.cluster.etcd.ca, node.loopback.into())?);
    let members = own.members().await.context("failed to list etcd members")?;
    let Some(heir) = members.into_iter().find(|member| member.id.0 != id) else {
        bail!("cannot forfeit leadership, only one member");
    };
    if own.status().await?.leader.0 != id {
        return Ok(None);
    }
    own.move_leader(heir.id).await?;
    Ok(Some(heir.name))
}

/// Whether the cluster can spare a member for an upgrade.
pub(crate) async fn check_for_upgrade(node: &Node, config: &Config) -> Result<()> {
    let members = any_member(node, config).await?.members().await?;
    ensure!(members.len() != 2, "etcd member count(2) is insufficient to maintain quorum if upgrade commences");
    for member in members {
        let id = member.id.0;
        let Some(address) = member.client_urls.iter().find_map(|url| address_in(url)) else {
            bail!("etcd member {id:016x} is not started, all members must be running to perform an upgrade");
        };
        ensure!(
            Client::new(&config.cluster.etcd.ca, address.ip())?.members().await.is_ok(),
            "etcd member {id:016x} is not healthy; all members must be healthy to perform an upgrade: \
             context deadline exceeded"
        );
    }
    Ok(())
}

/// Talos knows it only while the service runs, and otherwise waits for it for three minutes.
fn own_id(node: &Node) -> Result<u64> {
    let member = node.read(|state| state.etcd_member);
    Ok(member.context("failed to get local etcd member ID: context deadline exceeded")?.id)
}
