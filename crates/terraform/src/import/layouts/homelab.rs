//! Machines that wait in maintenance mode, and Argo CD pointed at Gitea.

use talos_cloud_core::TalosVersion;

use super::{Layout, common};
use crate::import::FindingKind::{Changed, Obsolete, Secret};
use crate::import::draft::Draft;
use crate::import::secrets::has_url_with_credentials;
use crate::import::source::Value;
use crate::import::variable::Variable;
use crate::import::yaml::Yaml;

pub const LAYOUT: Layout = Layout { name: "homelab", provider: "metal", recognises, hints: &MARKS, convert };

const MARKS: [&str; 5] =
    ["nodes", "talos_installer_image", "install_disk", "gitea_repository_url", "argocd_chart_version"];
const TALOS: &str = "v1.14.0";
const PASSWORD: &str = "GITEA_PASSWORD";

fn recognises(variables: &Value) -> bool {
    MARKS.into_iter().filter(|name| variables.has(name)).count() > 1
        || variables.get("nodes").is_some_and(|nodes| nodes.any(&|node| node.has("ip") && node.has("role")))
}

fn convert(variables: &Variable<'_>, draft: &mut Draft) {
    common::name(&variables.get("cluster_name"), "home-services", draft);
    let installer = variables.get("talos_installer_image");
    let talos = talos_version(&variables.get("talos_version"), &installer, draft);
    let kubernetes = common::kubernetes_version(&variables.get("kubernetes_version"), None, talos.as_ref());
    draft.file.set_any("kubernetes.version", kubernetes);

    let metal = draft.file.at("metal");
    metal.set_any("endpoint", variables.get("cluster_endpoint").text());
    let disk = variables.get("install_disk").text_or("/dev/vda");
    metal.set("installDisk", disk).note("erased when `up` installs a new node");
    if talos.is_none() {
        installer.dismiss(Obsolete, "left out with the Talos version, which its tag has to match");
    } else if let Some(image) = installer.text() {
        metal.set("installerImage", image).note("its tag moves with talos.version");
    }
    let nodes = variables.get("nodes").required("`metal.nodes` is empty").whole_items();
    metal.set("nodes", Vec::from_iter(nodes.iter().map(node)));

    let chart = common::chart_version(&variables.get("argocd_chart_version"), Some("7.7.16"), (7, 0));
    draft.file.set_any("argocd.chartVersion", chart);
    if let Some(repository) = repository(variables) {
        draft.file.set("argocd.repository", repository).note("add `path` for a root Application");
    }
}

/// The nodes run what their installer installs, so its tag is a better default than the layout's.
fn talos_version(variable: &Variable<'_>, installer: &Variable<'_>, draft: &mut Draft) -> Option<TalosVersion> {
    let tag = installer.text().and_then(|image| image.split('@').next()?.rsplit_once(':')?.1.parse().ok());
    let Some(tag) = tag.filter(|_| variable.text().is_none()).as_ref().map(TalosVersion::to_string) else {
        return common::talos_version(variable, Some(TALOS), draft);
    };
    if tag != TALOS {
        installer.report(Changed, format!("its tag {tag} stands for talos_version, which is not known"));
    }
    common::talos_version(&variable.with_value(&Value::Text(tag)), None, draft)
}

fn node(variable: &Variable<'_>) -> Yaml {
    let mut node = Yaml::default();
    for key in ["name", "ip", "role"] {
        node.set_any(key, variable.get(key).required("the node lacks it").text());
    }
    node.set_any("bootstrap", variable.get("bootstrap").flag_or(false).then_some(true));
    node
}

fn repository(variables: &Variable<'_>) -> Option<Yaml> {
    let [address, username, password] =
        ["gitea_repository_url", "gitea_username", "gitea_password"].map(|name| variables.get(name));
    let written = address.verbatim().unwrap_or_default();
    let (url, login) = split_login(written.trim());
    let is_secret = |text: &str| variables.ledger.secrets.is_surely_in(text);
    if url.is_empty() || may_hold_credentials(&url) || is_secret(&url) {
        if !url.is_empty() {
            address.report(Secret, "left out, since the URL holds credentials");
        }
        [username, password].iter().for_each(|variable| variable.unused("the file has no repository"));
        return None;
    }

    let mut repository = Yaml::default();
    repository.set("url", url.as_str());
    if !url.starts_with("http") {
        [username, password].iter().for_each(|variable| variable.unused("the repository is reached by SSH"));
        repository.set("sshKey", common::reference("GITEA_SSH_KEY")).note("the private key");
        return Some(repository);
    }
    let user = username.text().or_else(|| user_of(login?).filter(|user| !is_secret(user)));
    let has_password = password.is_expression() || password.verbatim().is_some_and(|text| !text.is_empty());
    if login.is_some() {
        address.report(Secret, format!("its credentials are taken out, and the file reads the secret from {PASSWORD}"));
    }
    if has_password || login.is_some() || user.is_some() {
        repository.set_any("username", user.filter(|user| !user.is_empty()));
        repository.set("password", common::secret(&password, PASSWORD));
    }
    Some(repository)
}

/// Only an SSH user may stand before an `@`.
fn may_hold_credentials(url: &str) -> bool {
    let is_login = |(before, _): (&str, _)| before.trim_start_matches("ssh://").contains(':');
    has_url_with_credentials(url) || url.rsplit_once('@').is_some_and(is_login)
}

/// With no real password beside it, the user is a token.
fn user_of(login: &str) -> Option<String> {
    let (user, password) = login.split_once(':')?;
    (!matches!(password, "" | "x-oauth-basic")).then(|| user.to_owned())
}

/// An HTTP URL without what stands before its `@`, and that.
fn split_login(url: &str) -> (String, Option<&str>) {
    let parts = url.split_once("://").filter(|(scheme, _)| scheme.starts_with("http") && has_url_with_credentials(url));
    match parts.and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?))) {
        Some((scheme, (login, rest))) => (format!("{scheme}://{rest}"), Some(login)),
        None => (url.to_owned(), None),
    }
}
