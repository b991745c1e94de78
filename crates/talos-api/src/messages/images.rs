use prost::Message;

pub const NAMESPACE_SYSTEM: i32 = 1;
pub const NAMESPACE_CRI: i32 = 2;
/// The containerd that keeps images on disk. The other one keeps them in memory.
pub const DRIVER_CRI: i32 = 1;

#[derive(Message)]
pub struct LegacyPullRequest {
    #[prost(int32, tag = "1")]
    pub namespace: i32,
    #[prost(string, tag = "2")]
    pub reference: String,
}

/// It has no `force` or `preserve`, which skip the checks of etcd.
#[derive(Message)]
pub struct LegacyUpgradeRequest {
    #[prost(string, tag = "1")]
    pub image: String,
}

#[derive(Message)]
pub struct Containerd {
    #[prost(int32, tag = "1")]
    pub driver: i32,
    #[prost(int32, tag = "2")]
    pub namespace: i32,
}

#[derive(Message)]
pub struct PullRequest {
    #[prost(message, optional, tag = "1")]
    pub containerd: Option<Containerd>,
    #[prost(string, tag = "3")]
    pub image_ref: String,
}

/// Only the last of the stream has the name.
#[derive(Message)]
pub struct PullReply {
    #[prost(string, optional, tag = "1")]
    pub name: Option<String>,
}

#[derive(Message)]
pub struct UpgradeRequest {
    #[prost(message, optional, tag = "1")]
    pub containerd: Option<Containerd>,
    #[prost(message, optional, tag = "2")]
    pub source: Option<Source>,
}

#[derive(Message)]
pub struct Source {
    #[prost(string, tag = "1")]
    pub image_name: String,
}

#[derive(Message)]
pub struct UpgradeReply {
    #[prost(message, optional, tag = "1")]
    pub progress: Option<Progress>,
}

/// Has one field or the other.
#[derive(Message)]
pub struct Progress {
    #[prost(string, tag = "1")]
    pub message: String,
    #[prost(int32, optional, tag = "2")]
    pub exit_code: Option<i32>,
}
