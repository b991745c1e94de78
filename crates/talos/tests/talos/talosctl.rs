//! The real talosctl, as the judge.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use talos_cloud_tools::{Tool, pinned};
use tempfile::TempDir;

static PROGRAM: LazyLock<PathBuf> =
    LazyLock::new(|| tokio::runtime::Runtime::new().unwrap().block_on(pinned(Tool::Talosctl)).unwrap());

/// What talosctl printed, or why it refused.
pub type Verdict = Result<String, String>;

/// Runs talosctl in a folder of its own.
pub struct Talosctl(TempDir);

impl Talosctl {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn run(&self, arguments: &[&str]) -> Verdict {
        let mut command = Command::new(&*PROGRAM);
        command.args(arguments).current_dir(&self.0).env("HOME", self.0.path());
        // These make each short run cheaper.
        let output = command.envs([("GOMAXPROCS", "1"), ("GOGC", "off")]).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.0.path().join(file), text).unwrap();
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap()
    }

    pub fn patch(&self, config: &str, patches: &[String]) -> Verdict {
        self.write("base.yaml", config);
        let mut arguments = ["machineconfig", "patch", "base.yaml"].map(String::from).to_vec();
        for (index, patch) in patches.iter().enumerate() {
            self.write(&format!("patch-{index}.yaml"), patch);
            arguments.extend(["-p".to_owned(), format!("@patch-{index}.yaml")]);
        }
        // A last patch that changes nothing makes talosctl read the result back and copy it, as a node would.
        arguments.extend(["-p", "{debug: null}"].map(String::from));
        self.run(&arguments.iter().map(String::as_str).collect::<Vec<_>>())
    }

    pub fn validate(&self, config: &str, mode: &str) -> Verdict {
        self.write("config.yaml", config);
        self.run(&["validate", "-m", mode, "-c", "config.yaml"])
    }

    /// Writes `controlplane.yaml`, `worker.yaml` and `talosconfig`.
    pub fn generate(&self, secrets: &str) {
        self.write("secrets.yaml", secrets);
        let command = "gen config demo https://192.0.2.10:6443 --with-secrets secrets.yaml --force";
        let plain = ["--with-docs=false", "--with-examples=false"];
        self.run(&command.split(' ').chain(plain).collect::<Vec<_>>()).unwrap();
    }
}
