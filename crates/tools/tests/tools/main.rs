//! The pins are right: each installs, and is the program and version that we expect.

use talos_cloud_tools::{Tool, is_installed, pinned};

#[tokio::test]
async fn every_pinned_program_installs_and_runs() {
    let cases = [
        (Tool::Helm, "version", "v4.2.0"),
        (Tool::Etcd, "--version", "3.4.16"),
        (Tool::KubeApiserver, "--version", "v1.34.3"),
        (Tool::KubeControllerManager, "--version", "v1.34.3"),
        (Tool::KubeScheduler, "--version", "v1.34.3"),
        (Tool::Kubectl, "version --client", "v1.34.3"),
        (Tool::Talosctl, "version --client", "v1.12.6"),
        (Tool::Gitea, "--version", "1.25.5"),
        (Tool::Seaweedfs, "version", "4.18"),
    ];
    for (tool, arguments, version) in cases {
        let program = pinned(tool).await.unwrap();
        assert!(is_installed(tool));
        let output = std::process::Command::new(program).args(arguments.split(' ')).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(version), "{tool}: {output:?}");
    }
}
