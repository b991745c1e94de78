//! The documents that configure registries, extensions, logs and the kernel.

use std::time::Duration;

use super::formats::{
    CERTIFICATE, Format, HOST_AND_PORT, KEY_OF_32_BYTES, LABEL_KEY, LOG_URL, URL_WITH_HOST, URL_WITHOUT_PATH, WEB_URL,
    format, is_made_of, url_is,
};
use super::{Field, cel};

/// Go's TLS library takes more kinds of key, under more labels, than Talos does for its own authorities.
const PEM: Format = format("a private key in PEM", |text| pem::parse(text).is_ok());
const URL_WITH_PORT: Format = format("a URL with a port", |text| url_is(text, |url| !url.port().is_empty()));
const SIDEROLINK_URL: Format =
    format("an https or grpc URL", |text| url_is(text, |url| matches!(url.scheme.as_str(), "https" | "grpc")));
const DISCOVERY_URL: Format = format("an http, https or grpc URL", |text| {
    url_is(text, |url| matches!(url.scheme.as_str(), "http" | "https" | "grpc"))
});
const VARIABLE: Format = format("letters, digits and `_`, with no digit first", |text| {
    is_made_of(text, "_") && !text.starts_with(|first: char| first.is_ascii_digit())
});
const ETC_PATH: Format = format("a path below /etc that Talos does not manage, with no `/` or `.` first", |text| {
    const FILES: &str = "resolv.conf hosts machine-id extensions.yaml localtime os-release xattr.conf";
    const FOLDERS: &str = "apparmor.d apparmor ca-certificates cni cri iscsi kubernetes lvm nvme pki selinux ssl";
    let mut parts = text.split('/').filter(|part| !matches!(*part, "" | "."));
    let depth = parts.try_fold(0usize, |depth, part| if part == ".." { depth.checked_sub(1) } else { Some(depth + 1) });
    let is_managed = FILES.split(' ').any(|file| file == text)
        || FOLDERS.split(' ').any(|folder| text.split('/').next() == Some(folder));
    depth.is_some() && !is_managed && !text.starts_with(['/', '.'])
});

pub(super) fn check(kind: &str, document: &Field) {
    let (name, get) = (document.get("name"), |path| document.get(path));
    match kind {
        "RegistryAuthConfig" => {
            get("username").excludes(&get("identityToken"));
            get("auth").excludes(&get("username")).excludes(&get("identityToken"));
        }
        "RegistryMirrorConfig" => {
            for endpoint in get("endpoints").items() {
                endpoint.get("url").required().is(WEB_URL);
            }
        }
        "RegistryTLSConfig" => {
            get("ca").is(CERTIFICATE);
            if let Some(identity) = get("clientIdentity").if_exists() {
                identity.get("cert").required().is(CERTIFICATE);
                identity.get("key").required().is(PEM);
            }
        }
        "ImageVerificationConfig" => get("rules").items().iter().for_each(verification_rule),
        "CRICustomizationConfig" => _ = name.is(LABEL_KEY).refuse_if(name.text() == "customization", "is reserved"),
        "ExtensionServiceConfig" => {
            let is_idle = document.count(&["configFiles", "environment"]) == 0;
            document.refuse_if(is_idle, "needs `configFiles` or `environment`");
            for file in get("configFiles").items() {
                file.get("content").required();
                file.get("mountPath").required();
            }
        }
        "EventSinkConfig" => _ = get("endpoint").required().is(HOST_AND_PORT),
        "KmsgLogConfig" => _ = get("url").required().is(LOG_URL).is(URL_WITHOUT_PATH).is(URL_WITH_PORT),
        "SideroLinkConfig" => _ = get("apiUrl").required().is(SIDEROLINK_URL).is(URL_WITHOUT_PATH),
        "DiscoveryServiceConfig" => _ = get("endpoint").required().is(DISCOVERY_URL).is(URL_WITH_HOST),
        "DiscoveryIdentityConfig" => {
            get("clusterID").required();
            get("clusterSecret").required().is(KEY_OF_32_BYTES);
        }
        "OOMConfig" => {
            cel::check(&get("triggerExpression"), cel::OOM_TRIGGER);
            cel::check(&get("cgroupRankingExpression"), cel::OOM_RANKING);
            get("sampleInterval").not_negative();
            get("strictCgroupClassOrdering").absent_if(!document.since_patches(9, 4), "before Talos 1.12.9 or 1.13.4");
        }
        "WatchdogTimerConfig" => {
            get("device").required();
            get("timeout").lasts_at_least(Duration::from_secs(10));
        }
        "EnvironmentConfig" => _ = get("variables").keys_are(VARIABLE),
        "SysctlConfig" | "SysfsConfig" => _ = get("params").keys_are(format("not empty", |key| !key.is_empty())),
        "EtcFileConfig" => _ = name.is(ETC_PATH),
        _ => {}
    }
}

fn verification_rule(rule: &Field) {
    rule.get("image").required();
    let verdicts = ["skip", "deny"].iter().filter(|key| rule.get(key).is_set()).count();
    let outcomes = verdicts + rule.count(&["keyless", "publicKey"]);
    rule.refuse_if(outcomes != 1, "needs exactly one of `skip`, `deny`, `keyless` and `publicKey`");
    if let Some(keyless) = rule.get("keyless").if_exists() {
        keyless.get("issuer").required();
        keyless.refuse_if(keyless.count(&["subject", "subjectRegex"]) == 0, "needs a `subject` or a `subjectRegex`");
    }
    if let Some(key) = rule.get("publicKey").if_exists() {
        key.get("certificate").required();
    }
}
