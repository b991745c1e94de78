//! etcd's members, and its snapshots.

use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt};
use talos_cloud_core::{Error, ErrorClass, Result};
use tonic::{Code, Status};
use url::{Host, Url};

use crate::Client;
use crate::client::classify;
use crate::cosi::spec_of;
use crate::messages::{Data, EmptyReply, etcd};
use crate::resources::VolumeStatusSpec;

const ETCD_VOLUME: &str = "ETCD";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EtcdMember {
    pub id: u64,
    /// Empty until the member has started.
    pub hostname: String,
    /// Where its peers reach it, which is known before it has started.
    pub addresses: Vec<IpAddr>,
    pub is_learner: bool,
}

/// What one member says of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EtcdStatus {
    pub member_id: u64,
    /// Zero while it knows of no leader.
    pub leader: u64,
    pub is_learner: bool,
    /// Its alarms, and the lack of a leader.
    pub errors: Vec<String>,
}

impl Client {
    /// The members as this node's own etcd knows them.
    pub async fn etcd_members(&self) -> Result<Vec<EtcdMember>> {
        let request = etcd::MemberListRequest { query_local: true };
        let reply = self.read::<etcd::MemberListReply>("/machine.MachineService/EtcdMemberList", request).await?;
        Ok(reply.members.into_iter().map(member).collect())
    }

    pub async fn etcd_status(&self) -> Result<EtcdStatus> {
        let reply = self.read::<etcd::StatusReply>("/machine.MachineService/EtcdStatus", ()).await?;
        let etcd::MemberStatus { leader, errors, is_learner, member_id } =
            reply.member_status.ok_or_else(|| Error::transient("the node sent no status of etcd"))?;
        Ok(EtcdStatus { member_id, leader, is_learner, errors })
    }

    /// Starts a new etcd cluster on this node, unless the node itself has etcd data. It does not look at other nodes.
    pub async fn bootstrap(&self) -> Result<()> {
        match self.send_bootstrap(etcd::BootstrapRequest { recover_etcd: false }).await {
            Err(status) if has_etcd_data(&status) => Ok(()),
            outcome => outcome.map_err(classify),
        }
    }

    /// Hands leadership to another member, if this one leads and there is another.
    pub async fn forfeit_etcd_leadership(&self) -> Result<()> {
        match self.ask::<EmptyReply>("/machine.MachineService/EtcdForfeitLeadership", (), self.write_patience()).await {
            Err(status) if status.message().contains("only one member") => Ok(()),
            outcome => outcome.map(drop).map_err(classify),
        }
    }

    /// Removes this node's member, stops its etcd and erases its data. It joins again if it reboots.
    pub async fn leave_etcd(&self) -> Result<()> {
        // Talos itself tries for five minutes while etcd calls the removal unsafe.
        let patience = self.write_patience() * 12;
        self.ask::<EmptyReply>("/machine.MachineService/EtcdLeaveCluster", (), patience)
            .await
            .map(drop)
            .map_err(classify)
    }

    /// Removes another node's member, if there is one with that id. etcd needs its quorum for this.
    pub async fn remove_etcd_member(&self, id: u64) -> Result<()> {
        let (path, request) =
            ("/machine.MachineService/EtcdRemoveMemberByID", etcd::RemoveMemberRequest { member_id: id });
        match self.ask::<EmptyReply>(path, request, self.write_patience()).await {
            Err(status) if status.code() == Code::NotFound => Ok(()),
            outcome => outcome.map(drop).map_err(classify),
        }
    }

    /// Talos ends the stream as usual when etcd fails half-way, so only the snapshot's checksum shows that it is whole.
    pub fn etcd_snapshot(&self) -> impl Stream<Item = Result<Bytes>> + Send + use<> {
        self.download("/machine.MachineService/EtcdSnapshot", (), self.write_patience())
    }

    /// Leaves a snapshot on the node for [`Self::bootstrap_from_snapshot`]. A chunk must be under 32 MiB.
    pub async fn upload_etcd_snapshot(
        &self,
        chunks: impl Stream<Item = Bytes> + Send + 'static,
        patience: Duration,
    ) -> Result<()> {
        let (path, chunks) = ("/machine.MachineService/EtcdRecover", chunks.map(Data::new).boxed());
        self.upload::<EmptyReply>(path, chunks, patience).await.map(drop).map_err(classify)
    }

    /// Starts a new etcd cluster from the uploaded snapshot. The node answers first, so a bad one is not reported.
    ///
    /// A node with etcd data gives a `Conflict`: only the caller can tell whether that came from an earlier call.
    pub async fn bootstrap_from_snapshot(&self) -> Result<()> {
        match self.send_bootstrap(etcd::BootstrapRequest { recover_etcd: true }).await {
            Err(status) if has_etcd_data(&status) => Err(classify(status).with_class(ErrorClass::Conflict)),
            outcome => outcome.map_err(classify),
        }
    }

    /// Erases etcd's data, with all else on EPHEMERAL, and reboots. The node keeps its config.
    pub async fn wipe_etcd(&self) -> Result<()> {
        let kind = "VolumeStatuses.block.talos.dev";
        let volume = self.find_resource("runtime", kind, ETCD_VOLUME).await?;
        let volume = volume.map(|volume| spec_of::<VolumeStatusSpec>(kind, volume)).transpose()?;
        // Before 1.14, Talos refuses to wipe a volume that is only a folder.
        let partition = volume.filter(|volume| !volume.location.is_empty()).map(|_| ETCD_VOLUME);
        self.reset("EPHEMERAL", partition.as_slice()).await
    }

    async fn send_bootstrap(&self, request: etcd::BootstrapRequest) -> Result<(), Status> {
        self.ask::<EmptyReply>("/machine.MachineService/Bootstrap", request, self.write_patience()).await.map(drop)
    }
}

/// The code is ALREADY_EXISTS, or UNKNOWN in a race.
fn has_etcd_data(status: &Status) -> bool {
    status.message().contains("etcd data directory is not empty")
}

fn member(member: etcd::Member) -> EtcdMember {
    let etcd::Member { id, hostname, peer_urls, is_learner } = member;
    let address = |url: &String| match Url::parse(url).ok()?.host()? {
        Host::Ipv4(address) => Some(IpAddr::from(address)),
        Host::Ipv6(address) => Some(IpAddr::from(address)),
        Host::Domain(_) => None,
    };
    EtcdMember { id, hostname, addresses: peer_urls.iter().filter_map(address).collect(), is_learner }
}
