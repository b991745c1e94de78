use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use talos_cloud_tools::Tool;
use tempfile::TempDir;

pub const HEAD: &str = "apiVersion: talos-cloud/v1\nname: lab\nprovider: hetzner\n";
pub const SMALL: &str = "controlPlane: {count: 1}\nworkers: {}\n";
pub const STATE: &str = ".talos-cloud/rehearsal/hetzner/lab/state.json";
/// Each look at the sandbox starts a process, which takes CPU from what it waits for.
pub const POLL: Duration = Duration::from_millis(300);

/// Runs functions at the same time. A failure is reported under its function's name.
macro_rules! side_by_side {
    ($($scenario:ident),+ $(,)?) => {
        std::thread::scope(|scope| {
            $(std::thread::Builder::new().name(stringify!($scenario).into()).spawn_scoped(scope, $scenario).unwrap();)+
        })
    };
}
pub(crate) use side_by_side;

/// A user's folder. Its sandbox ends with it.
pub struct Project {
    folder: TempDir,
    pub variables: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn empty() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), variables: BTreeMap::new() }
    }

    /// With a cluster file of the three required keys, then `keys`.
    pub fn with(keys: &str) -> Self {
        let project = Self::empty();
        project.edit(keys);
        project
    }

    pub fn edit(&self, keys: &str) {
        self.write("talos-cloud.yaml", format!("{HEAD}{keys}"));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn mode(&self, name: &str) -> u32 {
        std::fs::metadata(self.path(name)).unwrap().permissions().mode() & 0o777
    }

    pub fn run(&self, line: &str) -> Run {
        Run::of(self.spawn(line))
    }

    pub fn spawn(&self, line: &str) -> Child {
        self.start(env!("CARGO_BIN_EXE_talos-cloud").into(), line)
    }

    /// Runs `kubectl`, `helm` or `talosctl` with the credentials from [`Self::fetch_credentials`].
    pub fn tool(&self, tool: Tool, line: &str) -> String {
        self.try_tool(tool, line).exits(0).stdout
    }

    pub fn try_tool(&self, tool: Tool, line: &str) -> Run {
        let program = std::thread::spawn(move || {
            tokio::runtime::Runtime::new().unwrap().block_on(talos_cloud_tools::pinned(tool))
        });
        Run::of(self.start(program.join().unwrap().unwrap(), line))
    }

    pub fn fetch_credentials(&self) {
        for name in ["kubeconfig", "talosconfig"] {
            self.write(name, self.run(&format!("{name} --sandbox")).exits(0).stdout);
        }
    }

    /// No real credential of the developer's gets through.
    fn start(&self, program: PathBuf, line: &str) -> Child {
        let kept = ["HOME", "PATH", "SSL_CERT_DIR", "SSL_CERT_FILE", "TALOS_CLOUD_CACHE_DIR", "XDG_CACHE_HOME"];
        let mut command = Command::new(program);
        command.env_clear().envs(std::env::vars().filter(|(name, _)| kept.contains(&name.as_str())));
        command.env("KUBECONFIG", self.path("kubeconfig")).env("TALOSCONFIG", self.path("talosconfig"));
        command.env("KUBECACHEDIR", self.path("cache")).envs(&self.variables);
        command.args(shlex::split(line).unwrap()).current_dir(self.folder.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn requests(&self) -> Vec<Value> {
        self.list("requests")
    }

    pub fn writes(&self) -> usize {
        self.requests().iter().filter(|request| request["write"] == true).count()
    }

    pub fn inventory(&self) -> Vec<Value> {
        self.list("inventory")
    }

    fn list(&self, what: &str) -> Vec<Value> {
        serde_json::from_value(self.run(&format!("sandbox {what} -o json")).exits(0).json()).unwrap()
    }

    pub fn await_request(&self, path: &str) {
        for _ in 0..400 {
            if self
                .requests()
                .iter()
                .any(|request| request["write"] == true && request["path"].as_str().unwrap().ends_with(path))
            {
                return;
            }
            std::thread::sleep(POLL);
        }
        panic!("no write to {path} came");
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        self.run("sandbox stop");
    }
}

impl Run {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "stderr lacks {words:?}:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn hides(self, secret: &str) -> Self {
        assert!(!self.stdout.contains(secret) && !self.stderr.contains(secret), "{secret:?} shows in {self:#?}");
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn events(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
