//! Restarts and wipes.

use talos_cloud_core::Result;

use crate::client::classify;
use crate::{Client, messages};

impl Client {
    /// Reboots without draining the node. It answers first.
    pub async fn reboot(&self) -> Result<()> {
        self.write::<messages::EmptyReply>("/machine.MachineService/Reboot", ()).await
    }

    /// Wipes these partitions of the system disk and reboots, without draining the node or leaving etcd.
    ///
    /// The node answers first and works afterwards, so a failure is not reported.
    pub async fn reset(&self, first: &str, others: &[&str]) -> Result<()> {
        // A request that names no partition wipes the whole disk, so there is always a first.
        let partition = |label: &&str| messages::ResetPartition { label: (*label).to_owned(), wipe: true };
        let request = messages::ResetRequest {
            graceful: false,
            reboot: true,
            system_partitions_to_wipe: [first].iter().chain(others).map(partition).collect(),
            mode: messages::WIPE_MODE_SYSTEM_DISK,
        };
        self.write::<messages::EmptyReply>("/machine.MachineService/Reset", request).await
    }

    /// Returns once the old kubelet has stopped, which is before the new one is healthy.
    pub async fn restart_kubelet(&self) -> Result<()> {
        let (path, request) =
            ("/machine.MachineService/ServiceRestart", messages::ServiceRestartRequest { id: "kubelet".into() });
        // A call that we give up while the service stops would leave it stopped.
        self.ask::<messages::EmptyReply>(path, request, self.write_patience() * 4).await.map(drop).map_err(classify)
    }
}
