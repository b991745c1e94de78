//! Every command of `talos-cloud`, for Acme.

use std::process::ExitCode;

use talos_cloud_acme::{Acme, emulator};
use talos_cloud_sdk::Registry;

fn main() -> ExitCode {
    talos_cloud::run_with_emulators(&Registry::default().with(Acme), &[emulator::start])
}
