//! A secret is planted wherever a user can put one, and no command may show it.

#[path = "../../../../../xtask/src/chaos/telltales.rs"]
mod telltales;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use talos_cloud_tools::Tool;

use self::telltales::Telltales;
use crate::formats::fixture;
use crate::project::{Project, Run, SMALL};

/// Stands for it in the files and command lines below.
const MARK: &str = "SECRET";
const PLANTED: &str = "pl4nted-s3cret-w0rd";

struct Suspect {
    project: Project,
    telltales: Telltales,
    leaks: Vec<String>,
}

impl Suspect {
    fn new() -> Self {
        let (mut project, mut telltales) = (Project::with(SMALL), Telltales::default());
        project.variables.insert("RUST_LOG".to_owned(), "trace".to_owned());
        project.variables.insert("RUST_BACKTRACE".to_owned(), "full".to_owned());
        project.variables.insert("PLANTED".to_owned(), PLANTED.to_owned());
        telltales.add("the planted secret", PLANTED);
        // Making a key for each command would take most of the time.
        let state: Value = serde_json::from_slice(&fixture("state/metal/lab/state.json")).unwrap();
        project.write("secrets.yaml", state["secrets"].to_string());
        telltales.add_bundle(&state["secrets"]);
        Self { project, telltales, leaks: Vec::new() }
    }

    fn in_sandbox() -> Self {
        let mut suspect = Self::new();
        let variables = suspect.project.run("sandbox env -o json").exits(0).json();
        let variables = serde_json::from_value(variables).unwrap();
        suspect.telltales.add_variables(&variables);
        suspect.project.variables.extend(variables);
        suspect
    }

    fn edit(&self, keys: &str) {
        self.project.edit(&format!("{SMALL}{}", keys.replace(MARK, PLANTED)));
    }

    fn run(&mut self, line: &str) -> Run {
        let run = self.project.run(&format!("{} -v", line.replace(MARK, PLANTED)));
        self.search(line, &format!("{}\n{}", run.stdout, run.stderr));
        run
    }

    fn run_with(&mut self, variables: &[(&str, &str)], line: &str) -> Run {
        let usual = self.project.variables.clone();
        let changes = variables.iter().map(|(name, value)| ((*name).to_owned(), value.replace(MARK, PLANTED)));
        self.project.variables.extend(changes);
        let run = self.run(line);
        self.project.variables = usual;
        run
    }

    fn search(&mut self, place: &str, text: &str) {
        self.leaks.extend(self.telltales.find(text).map(|leak| format!("`{place}` shows {leak}")));
    }

    #[track_caller]
    fn is_cleared(&self) {
        assert!(self.leaks.is_empty(), "{}", self.leaks.join("\n"));
    }
}

#[test]
fn the_search_knows_each_spelling() {
    let (mut telltales, secret) = (Suspect::new().telltales, "a+b/c=d secret?");
    telltales.add("it", secret);
    let state: Value = serde_json::from_slice(&fixture("state/metal/lab/state.json")).unwrap();
    let stored = |path: &str| state["secrets"].pointer(path).unwrap().as_str().unwrap().to_owned();
    let encoded = ["", "a", "user:"].map(|before| BASE64_STANDARD.encode(format!("{before}{secret}!")));
    let others = [stored("/certs/os/key"), stored("/trustdinfo/token"), "?q=a%2Bb%2Fc%3Dd+secret%3F".to_owned()];
    for text in encoded.iter().chain(&others) {
        assert!(telltales.find(text).is_some(), "{text}");
    }
    assert_eq!(telltales.find(&stored("/certs/os/crt")), None);
}

#[test]
fn a_mistake_beside_a_secret_does_not_quote_it() {
    let mut suspect = Suspect::new();
    for keys in include_str!("mistakes.txt").lines().filter(|line| !line.starts_with('#')) {
        suspect.edit(&keys.replace("\\n", "\n"));
        let run = suspect.run("validate -o json");
        assert_eq!(run.code, Some(2), "{keys}: {run:#?}");
    }
    suspect.is_cleared();
}

#[test]
fn no_command_shows_what_a_whole_file_holds() {
    let mut suspect = Suspect::in_sandbox();
    let helm = tokio::runtime::Runtime::new().unwrap().block_on(talos_cloud_tools::pinned(Tool::Helm)).unwrap();
    let (bin, calls) = (suspect.project.path("bin"), suspect.project.path("calls"));
    suspect.project.script("bin/helm", &format!("echo \"$*\" >> {calls:?}\nexec {helm:?} \"$@\""));
    suspect.project.variables.insert("PATH".into(), format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));
    suspect.project.write("password", PLANTED);
    suspect.edit(include_str!("planted.yaml"));

    suspect.run("up --yes --until infrastructure --secrets secrets.yaml").exits(0);
    for output in ["text", "json"] {
        for (line, code) in [("validate", 0), ("render --out out", 0), ("plan", 0), ("sandbox requests", 0)] {
            suspect.run(&format!("{line} -o {output}")).exits(code);
        }
    }
    suspect.run("status").exits(1);
    suspect.run("export --out exported -o json").exits(0);
    suspect.run("down --yes -o json").exits(0);
    for file in ["calls", ".talos-cloud/sandbox/sandbox.log"] {
        suspect.search(file, &suspect.project.read(file));
    }
    suspect.is_cleared();
    assert!(suspect.project.read("calls").contains("template"));
    assert_eq!(suspect.project.read("out/lab-cp-1.yaml").matches(PLANTED).count(), 6);
}

/// Refuses every request in each cloud's words, and quotes all of it.
fn parrot() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let answer = |stream: std::net::TcpStream| {
        let (mut reader, mut quote) = (BufReader::new(&stream), String::new());
        while reader.read_line(&mut quote)? > 2 {}
        let header = |name: &str| quote.lines().find_map(|line| line.to_lowercase().strip_prefix(name)?.parse().ok());
        reader.take(header("content-length: ").unwrap_or(0)).read_to_string(&mut quote)?;
        let quote = quote.replace("\r\n", " ");
        let error = json!({"code": "invalid_input", "message": quote});
        let body = json!({"error": error, "code": "InvalidParameter", "message": quote});
        let is_login = quote.contains("oauth2");
        let body = if is_login { json!({"error": "invalid_request", "error_description": quote}) } else { body };
        write!(&stream, "HTTP/1.1 400 Bad Request\r\nconnection: close\r\n\r\n{body}")
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(answer(stream))));
    address
}

#[test]
fn neither_a_server_that_quotes_its_request_nor_a_wrong_variable_gives_one_away() {
    let (mut suspect, parrot) = (Suspect::in_sandbox(), parrot());
    let (url, with_login) = (format!("http://{parrot}"), format!("http://me:SECRET@{parrot}"));
    let plan = |provider: &str| format!("plan --until infrastructure --provider {provider}");
    let token = format!("{PLANTED:x<64}");
    let cases: &[(&[(&str, &str)], &str)] = &[
        (&[("HCLOUD_ENDPOINT", &url)], "hetzner"),
        (&[("HCLOUD_ENDPOINT", &with_login)], "hetzner"),
        (&[("HCLOUD_TOKEN", &token)], "hetzner"),
        (&[("HCLOUD_TOKEN", "SECRET\nSECRET")], "hetzner"),
        (&[("TALOS_CLOUD_FACTORY_URL", &with_login)], "hetzner"),
        (&[("TALOS_CLOUD_ADDRESS_URL", &with_login)], "hetzner"),
        (&[("TALOS_CLOUD_PROXY", &with_login)], "hetzner"),
        (&[("AZURE_AUTHORITY_HOST", &url)], "azure"),
        (&[("AZURE_CLIENT_SECRET", "SECRET")], "azure"),
        (&[("TALOS_CLOUD_OCI_ENDPOINT", &url)], "oci"),
        (&[("OCI_CLI_KEY_FILE", "-----BEGIN PRIVATE KEY-----\nSECRET")], "oci"),
        (&[("OCI_CLI_KEY_FILE", ""), ("OCI_CLI_KEY_CONTENT", "SECRET"), ("OCI_CLI_PASSPHRASE", "SECRET")], "oci"),
    ];
    for (variables, provider) in cases {
        let run = suspect.run_with(variables, &plan(provider));
        assert!(matches!(run.code, Some(1 | 2)), "{variables:?}: {run:#?}");
    }
    suspect.run_with(&[("TALOS_CLOUD_CHART_REPOSITORY", &with_login)], "plan").says("has a user name or a password");

    for repository in [format!("'{url}/a.git', password: SECRET"), format!("'ssh://git@{parrot}/a', sshKey: SECRET")] {
        suspect.edit(&format!("argocd: {{repository: {{url: {repository}}}}}"));
        suspect.run(&plan("hetzner"));
    }
    suspect.edit("tailscale: {authKey: {command: [sh, -c, 'echo SECRET; exit 1']}}");
    suspect.run(&plan("hetzner")).exits(2).says("`sh` failed");

    suspect.edit("");
    suspect.project.run("state keygen --out state.key").exits(0);
    suspect.telltales.add("the state's key", &suspect.project.read("state.key"));
    let s3 = [("AWS_ENDPOINT_URL", &url[..]), ("AWS_ACCESS_KEY_ID", "me"), ("AWS_SECRET_ACCESS_KEY", "SECRET")];
    let azure = format!("AccountName=lab;BlobEndpoint={url}/lab;SharedAccessSignature=sv=1&sig=SECRET");
    let cases: &[(&[(&str, &str)], &str)] = &[
        (&[&s3[..], &[("AWS_SESSION_TOKEN", "SECRET")]].concat(), "s3://team"),
        (&[&s3[1..], &[("AWS_ENDPOINT_URL", &with_login[..])]].concat(), "s3://team"),
        (&[("AZURE_STORAGE_CONNECTION_STRING", &azure)], "az://team"),
        (&[("TALOS_CLOUD_STATE_KEY", "AGE-SECRET")], "keys"),
    ];
    for (variables, state) in cases {
        suspect.run_with(variables, &format!("status --state {state} --state-key state.key")).exits(2);
    }
    suspect.is_cleared();
}

#[test]
fn git_takes_no_rendered_config_and_still_takes_the_users_files() {
    let suspect = Suspect::new();
    suspect.project.write(".gitignore", "/secrets.yaml");
    suspect.project.write("patches/mine.yaml", "");
    for out in ["new/folder", "new/folder", "patches", ".", "."] {
        suspect.project.run(&format!("render --secrets secrets.yaml --out {out}")).exits(0);
    }
    let git = |line: &str| {
        let mut git = Command::new("git");
        git.args(line.split(' ')).current_dir(suspect.project.path("")).env("GIT_CONFIG_GLOBAL", "/dev/null");
        String::from_utf8(git.output().unwrap().stdout).unwrap()
    };
    git("init");
    let taken = git("ls-files --others --exclude-standard");
    assert_eq!(taken, ".gitignore\npatches/.gitignore\npatches/mine.yaml\ntalos-cloud.yaml\n");
    assert_eq!(suspect.project.read(".gitignore"), "/secrets.yaml\n/lab-cp-1.yaml\n");
}
