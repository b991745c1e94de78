use prost::Message;
use tonic::Status;

use super::{Metadata, Reply};

#[derive(Message)]
pub struct BootstrapRequest {
    #[prost(bool, tag = "1")]
    pub recover_etcd: bool,
}

#[derive(Message)]
pub struct MemberListRequest {
    #[prost(bool, tag = "1")]
    pub query_local: bool,
}

reply!(MemberListReply of MemberList {
    #[prost(message, repeated, tag = "3")]
    pub members: Vec<Member>,
});

#[derive(Message)]
pub struct Member {
    #[prost(uint64, tag = "2")]
    pub id: u64,
    #[prost(string, tag = "3")]
    pub hostname: String,
    #[prost(string, repeated, tag = "4")]
    pub peer_urls: Vec<String>,
    #[prost(bool, tag = "6")]
    pub is_learner: bool,
}

#[derive(Message)]
pub struct RemoveMemberRequest {
    #[prost(uint64, tag = "1")]
    pub member_id: u64,
}

reply!(StatusReply of NodeStatus {
    #[prost(message, optional, tag = "2")]
    pub member_status: Option<MemberStatus>,
});

#[derive(Message)]
pub struct MemberStatus {
    #[prost(uint64, tag = "4")]
    pub leader: u64,
    #[prost(string, repeated, tag = "8")]
    pub errors: Vec<String>,
    #[prost(bool, tag = "9")]
    pub is_learner: bool,
    #[prost(uint64, tag = "10")]
    pub member_id: u64,
}
