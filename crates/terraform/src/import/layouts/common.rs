//! What every layout has in some form: a name, versions and secrets.

use std::str::FromStr;

use talos_cloud_core::spec::ChartVersion;
use talos_cloud_core::{ClusterName, Error, KubernetesVersion, Result, TalosVersion};
use talos_cloud_talos::compatibility::{self, DEFAULT_TALOS};

use crate::import::FindingKind::{Changed, Invalid, Missing, Obsolete, Secret};
use crate::import::draft::Draft;
use crate::import::variable::Variable;
use crate::import::yaml::Yaml;

/// Sets the cluster's name, and returns it.
pub fn name(variable: &Variable<'_>, default: &str, draft: &mut Draft) -> String {
    let written = variable.text_or(default);
    let mut name = written.to_lowercase();
    if ClusterName::new(&name).is_err() {
        let words = name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        name = Vec::from_iter(words).join("-");
        if name.is_empty() {
            default.clone_into(&mut name);
        }
    }
    if name != written {
        variable.report(Changed, format!("a name has lower-case letters, digits, hyphens and dots, so it is {name}"));
    }
    draft.file.set("name", name.as_str());
    name
}

/// Sets the Talos version and returns it, if it is one that is supported.
pub fn talos_version(variable: &Variable<'_>, default: Option<&str>, draft: &mut Draft) -> Option<TalosVersion> {
    let check = |version: &TalosVersion| compatibility::check(version, &compatibility::default_kubernetes(version));
    let version = version(variable, default, &DEFAULT_TALOS.to_string(), check)?;
    draft.file.set("talos.version", version.to_string());
    Some(version)
}

/// The Kubernetes version as the file spells it, if the file's Talos runs it.
pub fn kubernetes_version(
    variable: &Variable<'_>,
    default: Option<&str>,
    talos: Option<&TalosVersion>,
) -> Option<String> {
    let talos = talos.cloned().unwrap_or(DEFAULT_TALOS);
    let ours = compatibility::default_kubernetes(&talos).to_string();
    version(variable, default, &ours, |version| compatibility::check(&talos, version)).as_ref().map(without_v)
}

/// The same for workers, which need no version of their own.
pub fn kubelet_version(variable: &Variable<'_>) -> Option<String> {
    if !variable.is_set() {
        variable.settle();
        return None;
    }
    let check = |version: &KubernetesVersion| compatibility::check(&DEFAULT_TALOS, version);
    version(variable, None, "that of its control planes", check).as_ref().map(without_v)
}

fn without_v(version: &KubernetesVersion) -> String {
    version.to_string().trim_start_matches('v').to_owned()
}

/// A version that is left out means `ours`, which is mostly newer, so every way to lose one is reported with that.
fn version<T: FromStr<Err = Error>>(
    variable: &Variable<'_>,
    default: Option<&str>,
    ours: &str,
    check: impl FnOnce(&T) -> Result<()>,
) -> Option<T> {
    let (kind, cause) = match version_text(variable, default).map(|text| text.parse()) {
        None => (Missing, "not known".to_owned()),
        Some(Err(error)) => (Invalid, Error::message(&error).to_owned()),
        Some(Ok(version)) => match check(&version) {
            Ok(()) => return Some(version),
            Err(error) => (Obsolete, error.message().to_owned()),
        },
    };
    let effect = format!("a new cluster gets {ours}, and `adopt` keeps the one that runs if it is supported");
    variable.report(kind, format!("{cause}, so the file has no version: {effect}"));
    None
}

fn version_text(variable: &Variable<'_>, default: Option<&str>) -> Option<String> {
    // In place of an expression, a default would pass for the version that runs.
    variable.text().or_else(|| default.filter(|_| !variable.is_expression()).map(str::to_owned))
}

/// A chart's version, which is kept even if it is older than `maintained`, since it is the one that runs.
pub fn chart_version(variable: &Variable<'_>, default: Option<&str>, maintained: (u64, u64)) -> Option<String> {
    let Ok(version) = ChartVersion::try_from(version_text(variable, default)?).map(String::from) else {
        variable.report(Invalid, "left out, since it is not one full version such as 1.2.3");
        return None;
    };
    let mut numbers = version.split('.').filter_map(|number| number.parse::<u64>().ok());
    if numbers.next().zip(numbers.next()).is_some_and(|release| release < maintained) {
        let (major, minor) = maintained;
        variable
            .report(Obsolete, format!("{version} is kept, but it is out of date: move to {major}.{minor} or later"));
    }
    Some(version)
}

/// A reference that stands for the secret, whether that is in the file or Terraform got it another way.
pub fn secret(variable: &Variable<'_>, environment: &str) -> Yaml {
    variable.settle();
    variable.report(Secret, format!("a secret, which the file reads from the variable {environment}"));
    reference(environment)
}

pub fn reference(environment: &str) -> Yaml {
    let mut reference = Yaml::default();
    reference.set("env", environment);
    reference
}

pub fn dns_domain(variable: &Variable<'_>, draft: &mut Draft) {
    draft.patch.set_any("cluster.network.dnsDomain", variable.text().filter(|domain| domain != "cluster.local"));
}
