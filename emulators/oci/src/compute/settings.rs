//! Settings that an instance keeps and shows. Of these, only the firmware has an effect.

use serde::{Deserialize, Serialize};

use super::firmware::Firmware;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LaunchOptions {
    pub firmware: Option<Firmware>,
    boot_volume_type: Option<VolumeType>,
    remote_data_volume_type: Option<VolumeType>,
    network_type: Option<NetworkType>,
    pub is_pv_encryption_in_transit_enabled: Option<bool>,
    is_consistent_volume_naming_enabled: Option<bool>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
enum VolumeType {
    Iscsi,
    Scsi,
    Ide,
    Vfio,
    Paravirtualized,
    Nvme,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
enum NetworkType {
    E1000,
    Vfio,
    Paravirtualized,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct AgentConfig {
    is_monitoring_disabled: bool,
    is_management_disabled: bool,
    are_all_plugins_disabled: bool,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct AvailabilityConfig {
    is_live_migration_preferred: Option<bool>,
    recovery_action: RecoveryAction,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum RecoveryAction {
    #[default]
    RestoreInstance,
    StopInstance,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct InstanceOptions {
    are_legacy_imds_endpoints_disabled: bool,
}
