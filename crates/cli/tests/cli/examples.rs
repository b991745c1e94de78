//! The example that is a shell script. It needs `jq`.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::project::{Project, Run};

#[test]
fn the_shell_script_rolls_its_fleet_out_in_the_order_of_its_waves() {
    let (project, scripts) = (Project::empty(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/scripts"));
    for name in ["fleet.yaml", "talos-cloud.yaml"] {
        std::fs::copy(scripts.join(name), project.path(name)).unwrap();
    }
    let programs = Path::new(env!("CARGO_BIN_EXE_talos-cloud")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let mut script = Command::new(scripts.join("rollout.sh"));
    script.arg(project.path("fleet.yaml")).env("PATH", path).env_remove("TALOS_CLOUD_SANDBOX_DIR");
    let run = Run::of(script.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()).exits(0);

    let mut lines = run.stdout.lines();
    for step in ["canary: applying", "The wave canary has passed.", "eu: applying", "The wave production has passed."] {
        assert!(lines.any(|line| line == step), "no {step:?} in its turn:\n{}", run.stdout);
    }
}
