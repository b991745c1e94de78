//! Runs the example programs. `rollout.sh` is run with the CLI's tests, which have its binary.

use std::process::Command;

/// Its stdout and stderr.
fn run(program: &str) -> (String, String) {
    let output = Command::new(program).output().unwrap();
    let (stdout, stderr) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert!(output.status.success(), "{stdout}\n{stderr}");
    (stdout, stderr)
}

#[test]
fn cluster() {
    let (stdout, stderr) = run(env!("CARGO_BIN_EXE_cluster"));
    assert!(stdout.starts_with("healthy: true, kubeconfig: "), "{stdout}");
    assert!(stderr.contains("Create server demo-cp-1") && stderr.contains("Delete server demo-cp-1"), "{stderr}");
}

#[test]
fn rollout() {
    let (stdout, _) = run(env!("CARGO_BIN_EXE_rollout"));
    let mut lines = stdout.lines();
    for step in ["canary: all ", "canary: passed", "Approving the wave production", "eu: all ", "2 waves have passed"] {
        assert!(lines.any(|line| line.starts_with(step)), "no {step:?} in its turn:\n{stdout}");
    }
    assert!(!stdout.contains("all 0 deployments"), "{stdout}");
}
