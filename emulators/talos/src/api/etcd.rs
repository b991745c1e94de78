//! The etcd methods of MachineService.

use prost::Message;
use tonic::Status;

use super::machine::control_plane;
use super::{Reply, unknown, wire};
use crate::etcd::{self, membership};
use crate::fleet::lock;
use crate::node::Node;

const CHUNK_BYTES: usize = 32 << 10;

pub(super) async fn remove_member(node: &Node, request: &wire::RemoveMemberRequest) -> Result<(), Status> {
    let config = control_plane(node, "etcd remove member")?;
    membership::remove(node, &config, request.member_id).await.map_err(|error| {
        match membership::is_unknown_member(&error) {
            true => Status::not_found(format!("{error:#}")),
            false => failure(error.context("failed to remove member")),
        }
    })
}

pub(super) async fn leave(node: &Node) -> Result<(), Status> {
    let config = control_plane(node, "etcd leave")?;
    membership::leave(node, &config).await.map_err(|error| failure(error.context("failed to leave cluster")))
}

pub(super) async fn forfeit_leadership(node: &Node) -> Result<wire::Text, Status> {
    let config = control_plane(node, "etcd forfeit leadership")?;
    let heir = membership::forfeit_leadership(node, &config).await;
    let heir = heir.map_err(|error| failure(error.context("failed to forfeit leadership")))?;
    Ok(wire::Text { text: heir.unwrap_or_default() })
}

/// It needs no quorum.
pub(super) async fn snapshot(node: &Node) -> Reply {
    let snapshot = local(node, "etcd snapshot")?.snapshot().await;
    let snapshot = snapshot.map_err(|error| failure(error.context("failed reading etcd snapshot")))?;
    Ok(snapshot.chunks(CHUNK_BYTES).map(|chunk| wire::Data { bytes: chunk.to_vec() }.encode_to_vec()).collect())
}

/// Only keeps the upload. Bootstrap reads it.
pub(super) fn recover(node: &Node, upload: wire::Data) -> Result<(), Status> {
    if !node.read(|state| state.is_healthy("cri")) {
        return Err(Status::failed_precondition("etcd service is not ready for recovery yet"));
    }
    control_plane(node, "etcd recover")?;
    lock(&node.storage.saved).snapshot = Some(upload.bytes);
    Ok(())
}

pub(super) async fn members(node: &Node, request: &wire::EtcdMembersRequest) -> Result<wire::EtcdMembers, Status> {
    let config = control_plane(node, "member list")?;
    let client = match request.query_local {
        true => local(node, "member list")?,
        false => membership::any_member(node, &config).await.map_err(unknown)?,
    };
    let members = client.members().await.map_err(failure)?;
    let modelled = |urls: &[String]| urls.iter().map(|url| etcd::modelled_url(node, url)).collect();
    let describe = |member: &etcd::Member| wire::EtcdMember {
        id: member.id.0,
        hostname: member.name.clone(),
        peer_urls: modelled(&member.peer_urls),
        client_urls: modelled(&member.client_urls),
        is_learner: member.is_learner,
    };
    Ok(wire::EtcdMembers {
        legacy_members: members.iter().map(|member| member.name.clone()).collect(),
        members: members.iter().map(describe).collect(),
    })
}

pub(super) async fn status(node: &Node) -> Result<wire::EtcdStatus, Status> {
    let status = local(node, "etcd status")?.status().await.map_err(failure)?;
    let member_status = wire::EtcdMemberStatus {
        storage_version: format!("{}.0", status.version.rsplit_once('.').unwrap_or_default().0),
        protocol_version: status.version,
        db_size: status.db_size.0,
        db_size_in_use: status.db_size_in_use.0,
        leader: status.leader.0,
        raft_index: status.raft_index.0,
        raft_term: status.raft_term.0,
        raft_applied_index: status.raft_applied_index.0,
        errors: status.errors,
        is_learner: status.is_learner,
        member_id: status.header.member_id.0,
    };
    Ok(wire::EtcdStatus { member_status: Some(member_status) })
}

fn local(node: &Node, method: &str) -> Result<etcd::Client, Status> {
    etcd::Client::new(&control_plane(node, method)?.cluster.etcd.ca, node.loopback.into()).map_err(unknown)
}

/// Where etcd does not listen, its Go client goes on dialling until the call's deadline.
fn failure(error: anyhow::Error) -> Status {
    match error.is::<reqwest::Error>() {
        true => Status::deadline_exceeded(format!("context deadline exceeded: etcd: {}", error.root_cause())),
        false => unknown(error),
    }
}
