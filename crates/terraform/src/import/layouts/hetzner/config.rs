//! The variables that the module writes into machine configs.

use crate::import::FindingKind::Secret;
use crate::import::draft::Draft;
use crate::import::embedded;
use crate::import::layouts::common;
use crate::import::variable::Variable;
use crate::import::yaml::Yaml;

pub fn convert(variables: &Variable<'_>, draft: &mut Draft) {
    draft.patch.set_any("machine.kubelet.extraArgs", embedded::arguments(&variables.get("kubelet_extra_args")));
    draft.patch.set_any("machine.sysctls", embedded::arguments(&variables.get("sysctls_extra_args")));
    for variable in variables.get("kernel_modules_to_load").whole_items() {
        let mut module = Yaml::default();
        module.set_any("name", variable.get("name").text());
        module.set_any("parameters", embedded::parameters(&variable.get("parameters")));
        draft.patch.list("machine.kernel.modules").push(module);
    }
    mirrors(&variables.get("registries").get("mirrors"), draft);
    for (host, config) in variables.get("registries").get("config").entries() {
        credentials(&host, &config.get("auth"), &mut draft.file);
    }
    common::dns_domain(&variables.get("cluster_domain"), draft);
    tailscale(&variables.get("tailscale"), &mut draft.file);

    let patch = &mut draft.control_plane_patch;
    patch.set_any("cluster.apiServer.extraArgs", embedded::arguments(&variables.get("kube_api_extra_args")));
    patch.set_any("cluster.coreDNS.disabled", variables.get("disable_talos_coredns").flag_or(false).then_some(true));
    patch.set_any("cluster.extraManifests", variables.get("extraManifests").texts());
}

fn mirrors(variable: &Variable<'_>, draft: &mut Draft) {
    for (host, mirror) in variable.entries() {
        let (endpoints, overrides_path) = (mirror.get("endpoints").texts(), mirror.get("overridePath").flag_or(false));
        if endpoints.is_empty() {
            mirror.unused("the file has no endpoint for it");
        } else if overrides_path {
            let mirror = draft.patch.at("machine.registries.mirrors").entry(&host);
            mirror.set("endpoints", endpoints);
            mirror.set("overridePath", true);
        } else {
            draft.file.at("registries").entry(&host).set("mirrors", endpoints);
        }
    }
}

fn credentials(host: &str, auth: &Variable<'_>, file: &mut Yaml) {
    let password = auth.get("password");
    let advice = "a secret that is left out: give the registry a `username` and a `password` under `registries`";
    match auth.get("username").text() {
        Some(username) => {
            // No two hosts may share a variable, or one would be sent the other's password.
            let suffix = host.to_uppercase().replace('-', "__").replace(|it: char| !it.is_ascii_alphanumeric(), "_");
            let registry = file.at("registries").entry(host);
            registry.set("username", username);
            registry.set("password", common::secret(&password, &format!("REGISTRY_PASSWORD_{suffix}")));
        }
        None => password.dismiss(Secret, advice),
    }
    ["auth", "identityToken"].into_iter().for_each(|key| auth.get(key).dismiss(Secret, advice));
}

fn tailscale(variable: &Variable<'_>, file: &mut Yaml) {
    let key = variable.get("auth_key");
    if variable.get("enabled").flag_or(false) {
        file.set("tailscale.authKey", common::secret(&key, "TS_AUTHKEY"));
        file.set("tailscale.roles", vec!["controlplane"]);
    } else {
        key.unused("Tailscale is off");
    }
}
