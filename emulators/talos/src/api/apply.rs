//! ApplyConfiguration, whose modes mean something else in each release.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tonic::Status;

use super::wire::{Applied, ApplyRequest};
use crate::config::Config;
use crate::node::{Ending, Node};
use crate::storage::volumes;

#[derive(Clone, Copy, Debug, PartialEq, prost::Enumeration)]
#[repr(i32)]
enum Mode {
    Reboot = 0,
    Auto = 1,
    NoReboot = 2,
    Staged = 3,
    Try = 4,
}

const TRY_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) fn apply(node: &Arc<Node>, request: &ApplyRequest) -> Result<Applied, Status> {
    let asked = Mode::try_from(request.mode).map_err(|_| {
        Status::invalid_argument(format!("incorrect mode '{}' specified for the apply config call", request.mode))
    })?;
    let current = node.config();
    if current.is_none() && !node.release.since(13) {
        return apply_in_early_maintenance(node, request, asked);
    }
    let invalid = |error: anyhow::Error| Status::invalid_argument(format!("{error:#}"));
    let config = Arc::new(Config::parse(&request.data, &node.release).map_err(invalid)?);
    if asked == Mode::Reboot && current.is_some() && node.release.since(14) {
        return Err(Status::unimplemented(
            "the REBOOT mode is not supported, please use AUTO or NO_REBOOT modes instead",
        ));
    }
    node.validate(&config).map_err(invalid)?;
    if let Some(current) = current.as_ref().filter(|_| node.release.since(14)) {
        volumes::check_backings(current, &config).map_err(invalid)?;
    }

    let needs_reboot =
        !node.release.since(14) && current.as_ref().is_some_and(|now| now.needs_reboot_to_become(&config));
    let changes = || diff(current.as_deref(), &config);
    let mode = match asked {
        Mode::NoReboot | Mode::Try if needs_reboot => {
            let refusal = format!("this config change can't be applied in immediate mode\ndiff:\n{}", changes());
            return Err(Status::invalid_argument(refusal));
        }
        Mode::Auto if needs_reboot => Mode::Reboot,
        Mode::Auto => Mode::NoReboot,
        Mode::Reboot if current.is_none() => Mode::NoReboot,
        mode => mode,
    };
    let summary = match mode {
        Mode::Reboot => "Applied configuration with a reboot",
        Mode::Staged => "Staged configuration to be applied after the next reboot",
        _ => "Applied configuration without a reboot",
    };
    if request.dry_run {
        let mode_details = format!("Dry run summary:\n{summary} (skipped in dry-run).\nConfig diff:\n\n{}", changes());
        return Ok(Applied { mode: mode.into(), mode_details });
    }
    if mode != Mode::Try {
        node.save(config.clone());
    }
    match mode {
        Mode::Reboot => node.end(Ending::Reboot),
        Mode::Staged => {}
        Mode::Auto | Mode::NoReboot => node.activate(config),
        Mode::Try => try_out(node, config, request),
    }
    Ok(Applied { mode: mode.into(), mode_details: summary.to_owned() })
}

/// Maintenance mode before 1.13.
fn apply_in_early_maintenance(node: &Node, request: &ApplyRequest, mode: Mode) -> Result<Applied, Status> {
    if matches!(mode, Mode::NoReboot | Mode::Staged) {
        let mode = if mode == Mode::Staged { "staged" } else { "no-reboot" };
        let refusal = format!("apply configuration --mode='{mode}' is not supported in maintenance mode");
        return Err(Status::unimplemented(refusal));
    }
    let config = Config::parse(&request.data, &node.release);
    let config = Arc::new(config.map_err(|error| super::unknown(error.context("failed to parse config")))?);
    node.validate(&config)
        .map_err(|error| Status::invalid_argument(format!("configuration validation failed: {error}")))?;
    if request.dry_run {
        let summary = "Dry run summary:\nNode is running in maintenance mode and does not have a config yet.";
        return Ok(Applied { mode: 0, mode_details: summary.to_owned() });
    }
    node.save(config.clone());
    node.activate(config);
    Ok(Applied::default())
}

/// Goes back to the config of before, unless another has been applied by then.
fn try_out(node: &Arc<Node>, config: Arc<Config>, request: &ApplyRequest) {
    let asked = request.try_mode_timeout.as_ref();
    let timeout =
        asked.and_then(|asked| Some(Duration::new(asked.seconds.try_into().ok()?, asked.nanos.try_into().ok()?)));
    let before = node.config();
    node.activate(config);
    let (version, tried_on) = (node.read(|state| state.config_version), Arc::downgrade(node));
    node.world().spawn(async move {
        tokio::time::sleep(timeout.unwrap_or(TRY_TIMEOUT)).await;
        if let Some((node, before)) = tried_on.upgrade().zip(before)
            && node.read(|state| state.config_version) == version
        {
            node.activate(before);
        }
    });
}

/// The lines that go and come. Like Talos's own diff, it shows secrets.
fn diff(before: Option<&Config>, after: &Config) -> String {
    if before.is_some_and(|before| before.means_the_same_as(after)) {
        return "No changes.".to_owned();
    }
    let (before, after) = (before.map_or("", |before| &before.text), &after.text);
    let only_in = |text: &str, other: &str, sign: char| -> String {
        let other: BTreeSet<_> = other.lines().collect();
        text.lines().filter(|line| !other.contains(line)).map(|line| format!("{sign}{line}\n")).collect()
    };
    format!("--- a\n+++ b\n{}{}", only_in(before, after, '-'), only_in(after, before, '+'))
}
