//! Reads and replaces a node's machine config.

use talos_cloud_core::{Error, ErrorClass, Result, Secret};
use tonic::Status;

use crate::client::classify;
use crate::messages::config::{AUTO, Applied, ApplyReply, ApplyRequest, NO_REBOOT, STAGED};
use crate::{Client, resources};

/// In a refusal, what follows these words quotes the config.
const BEFORE_QUOTES: [&str; 4] =
    ["in immediate mode", "unknown keys found during decoding", "cannot unmarshal", "cannot construct"];

impl Client {
    /// The config that the node runs, with its keys.
    pub async fn machine_config(&self) -> Result<Secret> {
        let spec: resources::MachineConfigSpec =
            self.resource("config", "MachineConfigs.config.talos.dev", "v1alpha1").await?;
        Ok(Secret::new(spec.yaml_marshalled))
    }

    /// Gives a node in maintenance mode its config, and returns Talos's warnings.
    pub async fn apply_first_config(&self, config: &Secret) -> Result<Vec<String>> {
        Ok(self.apply(request(config, AUTO)).await?.warnings)
    }

    /// Replaces a running node's config. Talos refuses a change that needs a reboot.
    pub async fn apply_config_in_place(&self, config: &Secret) -> Result<Vec<String>> {
        Ok(self.apply(request(config, NO_REBOOT)).await?.warnings)
    }

    /// Saves a config for the next boot, and returns Talos's warnings.
    pub async fn stage_config(&self, config: &Secret) -> Result<Vec<String>> {
        Ok(self.apply(request(config, STAGED)).await?.warnings)
    }

    /// Has the node check a config without taking it. From Talos 1.14 the answer is always no.
    pub async fn needs_reboot_for(&self, config: &Secret) -> Result<bool> {
        Ok(self.apply(ApplyRequest { dry_run: true, ..request(config, AUTO) }).await?.mode != NO_REBOOT)
    }

    async fn apply(&self, request: ApplyRequest) -> Result<Applied> {
        let path = "/machine.MachineService/ApplyConfiguration";
        self.ask::<ApplyReply>(path, request, self.write_patience()).await.map_err(refusal)
    }
}

fn request(config: &Secret, mode: i32) -> ApplyRequest {
    ApplyRequest { data: config.expose().into(), mode, dry_run: false }
}

fn refusal(status: Status) -> Error {
    let error = classify(status);
    let text = error.message();
    // In maintenance mode, Talos 1.12 gives a config that it cannot parse no code of its own.
    let class = if text.contains("failed to parse config") { ErrorClass::Permanent } else { error.class() };
    let end = BEFORE_QUOTES.iter().filter_map(|words| Some(text.find(words)? + words.len())).min();
    Error::new(class, &text[..end.unwrap_or(text.len())])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_does_not_quote_the_config() {
        for status in [
            Status::invalid_argument("this config change can't be applied in immediate mode\ndiff:\n- token: hunter2"),
            Status::unknown("failed to parse config: unknown keys found during decoding:\nmachine:\n  tokn: hunter2"),
            Status::invalid_argument("yaml: line 4: cannot unmarshal !!str `hunter2` into int"),
        ] {
            let error = refusal(status);
            assert_eq!(error.class(), ErrorClass::Permanent);
            assert!(!error.message().contains("hunter2"), "{error}");
        }
    }
}
