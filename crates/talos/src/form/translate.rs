//! Turns a config of the 1.12 form into the 1.14 form, with what `talosctl gen config` adds in that form.
//!
//! Fields that Talos 1.14 still reads beside the documents, such as `machine.sysctls`, stay where they are.

use serde_json::json;
use talos_cloud_core::spec::Role;
use talos_cloud_core::{Error, Problems, Result};

use super::{CONTROL_PLANE_ROLE, CUSTOM_CNI, How, disk, moves};
use crate::config::Documents;
use crate::document::{Document, Identity};
use crate::go;
use crate::table::{LEGACY, Table};
use crate::value::{Data, Value, join_path};

/// The sections of which nothing may stay.
const EMPTIED: &str = "machine.controlPlane machine.install machine.kubelet machine.udev cluster.apiServer \
    cluster.controlPlane cluster.controllerManager cluster.coreDNS cluster.network cluster.proxy cluster.scheduler";
/// What always holds in the 1.14 form.
const IMPLIED: [&str; 2] = ["machine.install.grubUseUKICmdline", "machine.kubelet.disableManifestsDirectory"];
const SCHEDULING: [&str; 2] = ["cluster.allowSchedulingOnControlPlanes", "cluster.allowSchedulingOnMasters"];
/// As `talosctl gen config` has them. Other documents follow.
const ORDER: &str = "v1alpha1 DiscoveryServiceConfig DiscoveryIdentityConfig UnattendedInstallConfig ResolverConfig \
    VolumeConfig FilesystemTrimConfig SecurityProfileConfig HostnameConfig KubeSpanConfig KubeClusterConfig \
    KubeNodeConfig KubeletConfig KubeNetworkConfig KubeAPIServerCAConfig KubePrismConfig KubeAggregatorCAConfig \
    KubeAdmissionControlConfig KubeAuditPolicyConfig KubeAuthenticationConfig KubeAuthorizerConfig \
    KubeEtcdEncryptionConfig KubeServiceAccountConfig KubeAPIServerConfig KubeControllerManagerConfig \
    KubeSchedulerConfig KubeProxyConfig KubeFlannelCNIConfig KubeCoreDNSConfig";

pub(crate) fn translate(mut old: Documents, table: &'static Table, role: Role) -> Result<Documents> {
    let legacy = old.shift_remove(&Identity { kind: LEGACY, name: None }).map(|it| it.body).unwrap_or_default();
    let mut translation = Translation { legacy, table, new: Documents::new(), problems: Problems::default() };
    translation.add_defaults()?;
    translation.move_keys()?;
    translation.move_fields()?;
    translation.move_machine()?;
    translation.move_switches()?;
    if role == Role::ControlPlane {
        translation.move_control_plane()?;
    }
    let mut new = translation.finish(role)?;
    for (identity, document) in old {
        match new.get_mut(&identity) {
            Some(generated) => generated.merge(&document)?,
            None => drop(new.insert(identity, document)),
        }
    }
    new.sort_by_cached_key(|identity, _| ORDER.split(' ').take_while(|kind| *kind != identity.kind).count());
    Ok(new)
}

struct Translation {
    legacy: Value,
    table: &'static Table,
    new: Documents,
    problems: Problems,
}

impl Translation {
    /// The place for a value at `KIND`, `KIND.PATH` or `KIND/NAME.PATH`, in a document that is made if need be.
    fn slot(&mut self, target: &str) -> Result<&mut Value> {
        let (document, path) = target.split_once('.').map_or((target, None), |(left, path)| (left, Some(path)));
        let (kind, name) = document.split_once('/').map_or((document, None), |(kind, name)| (kind, Some(name)));
        let body = self.document(kind, name)?;
        Ok(path.into_iter().fold(body, Value::slot_at))
    }

    fn document(&mut self, kind: &str, name: Option<&str>) -> Result<&mut Value> {
        let kind = self.table.kind(kind).ok_or_else(|| Error::input("the 1.14 config form needs Talos 1.14"))?;
        let blank = Document { kind, body: name.map_or_else(|| json!({}), |name| json!({"name": name})).into() };
        Ok(&mut self.new.entry(blank.identity()).or_insert(blank).body)
    }

    fn put(&mut self, target: &str, value: impl Into<Value>) -> Result<()> {
        let value = value.into();
        if !value.is_nil() {
            *self.slot(target)? = value;
        }
        Ok(())
    }

    fn add_defaults(&mut self) -> Result<()> {
        let conditions = ["/livez", "/readyz", "/healthz"].map(|path| json!({"path": path}));
        let authentication = json!({"anonymous": {"enabled": true, "conditions": conditions}, "jwt": []});
        self.put("VolumeConfig/EPHEMERAL.mount.secure", json!(true))?;
        self.put("FilesystemTrimConfig.interval", "168h0m0s")?;
        self.put("SecurityProfileConfig.workloadIsolation", json!(true))?;
        self.put("KubeAuthenticationConfig.configuration", authentication)?;
        self.put("KubeCoreDNSConfig.enabled", json!(true))?;
        self.slot("KubeNodeConfig").map(drop)
    }

    fn move_fields(&mut self) -> Result<()> {
        for it in moves().filter(|it| it.how != How::Reshaped) {
            match self.legacy.take(it.field) {
                value if it.how == How::Same => self.put(it.target, value)?,
                disabled if disabled.is_set() => self.put(it.target, json!(false))?,
                _ => {}
            }
        }
        Ok(())
    }

    /// The documents hold PEM as it is, and not in base64.
    fn move_keys(&mut self) -> Result<()> {
        let pair = |pair: &Value| json!({"cert": pem(pair.get("crt")), "key": pem(pair.get("key"))});
        let (authority, others) = (self.legacy.take("cluster.ca"), self.legacy.take("cluster.acceptedCAs"));
        let issues = authority.get("key").is_set();
        if issues {
            self.put("KubeAPIServerCAConfig.issuingCA", pair(&authority))?;
        }
        let accepted = (!issues).then_some(&authority).into_iter().chain(others.items());
        self.put("KubeAPIServerCAConfig.acceptedCAs", json!(Vec::from_iter(accepted.map(|it| pem(it.get("crt"))))))?;
        let aggregator = self.legacy.take("cluster.aggregatorCA");
        self.put("KubeAggregatorCAConfig.issuingCA", pair(&aggregator))?;

        let key = pem(self.legacy.take("cluster.serviceAccount").get("key"));
        let issuer = json!({"privateKey": key, "issuerURL": self.legacy.at("cluster.controlPlane.endpoint").text()});
        self.put("KubeServiceAccountConfig.issuer", issuer)?;

        // Each stored Secret names its cipher and its key, so these are what a node of the 1.12 form uses.
        let providers = [("secretbox", "key2"), ("aescbc", "key1")].into_iter().filter_map(|(cipher, name)| {
            let secret = self.legacy.take(&format!("cluster.{cipher}EncryptionSecret"));
            secret.is_set().then(|| json!({cipher: {"keys": [{"name": name, "secret": secret.text()}]}}))
        });
        let resources = json!([{"resources": ["secrets"], "providers": Vec::from_iter(providers)}]);
        self.put("KubeEtcdEncryptionConfig.config.resources", resources)
    }

    fn move_machine(&mut self) -> Result<()> {
        let [path, selector] = ["machine.install.disk", "machine.install.diskSelector"].map(|it| self.legacy.take(it));
        let expression = disk::expression(path.text(), &selector)?;
        self.put("UnattendedInstallConfig.provisioning.diskSelector.match", json!(expression))?;
        let servers = self.legacy.take("machine.network.nameservers");
        for server in servers.items() {
            self.slot("ResolverConfig.nameservers")?.items_mut().push(json!({"address": server.text()}).into());
        }
        Ok(())
    }

    /// What is switched off has no document.
    fn move_switches(&mut self) -> Result<()> {
        let discovery = self.legacy.take("cluster.discovery");
        let (is_on, service) = (discovery.get("enabled").is_set(), discovery.at("registries.service"));
        if is_on && !service.get("disabled").is_set() {
            let endpoint = Some(service.get("endpoint").text()).filter(|url| !url.is_empty());
            self.put("DiscoveryServiceConfig/default.endpoint", endpoint.unwrap_or("https://discovery.talos.dev/"))?;
        }
        if is_on && !discovery.at("registries.kubernetes.disabled").is_set() {
            self.refuse("cluster.discovery.registries.kubernetes", &discovery);
        }
        let prism = self.legacy.take("machine.features.kubePrism");
        if prism.get("enabled").is_set() {
            let port = Some(prism.get("port").int()).filter(|port| *port != 0);
            self.put("KubePrismConfig.port", Data::Int(port.unwrap_or(7445)))?;
        }
        let mut access = self.legacy.take("machine.features.kubernetesTalosAPIAccess");
        if access.take("enabled").is_set() {
            self.put("KubeTalosAPIAccessConfig", access)?;
        }
        Ok(())
    }

    fn move_control_plane(&mut self) -> Result<()> {
        *self.slot("KubeNodeConfig.labels")?.slot(CONTROL_PLANE_ROLE) = "".into();
        if !SCHEDULING.iter().map(|path| self.legacy.at(path)).find(|it| !it.is_nil()).is_some_and(Value::is_set) {
            *self.slot("KubeNodeConfig.taints")?.slot(CONTROL_PLANE_ROLE) = "NoSchedule".into();
        }

        if matches!(self.legacy.at("cluster.network.cni.name").text(), "" | "flannel") {
            self.put("KubeFlannelCNIConfig.backendType", "vxlan")?;
            self.put("KubeFlannelCNIConfig.backendPort", json!(4789))?;
        }
        for (index, url) in self.legacy.take("cluster.network.cni.urls").items().iter().enumerate() {
            let suffix = if index == 0 { String::new() } else { format!("-{}", index + 1) };
            self.put(&format!("KubeExternalManifestConfig/{CUSTOM_CNI}{suffix}.url"), url.clone())?;
        }

        let plugins = self.legacy.take("cluster.apiServer.admissionControl");
        let mut authorizers = self.legacy.take("cluster.apiServer.authorizationConfig").items().to_vec();
        for (index, (name, kind)) in [("node", "Node"), ("rbac", "RBAC")].into_iter().enumerate() {
            if authorizers.iter().all(|it| it.get("type").text() != kind) {
                authorizers.insert(index, json!({"name": name, "type": kind}).into());
            }
        }
        for (kind, items) in [("KubeAdmissionControlConfig", plugins.items()), ("KubeAuthorizerConfig", &authorizers)] {
            for item in items {
                self.document(kind, Some(item.get("name").text()))?.clone_from(item);
            }
        }
        Ok(())
    }

    fn finish(mut self, role: Role) -> Result<Documents> {
        for path in IMPLIED {
            if self.legacy.at(path).is_set() {
                self.legacy.take(path);
            }
        }
        for path in SCHEDULING.into_iter().chain(["cluster.network.cni.name"]) {
            self.legacy.take(path);
        }
        if role == Role::Worker {
            // In neither form does a worker read a control plane's settings.
            self.new.retain(|_, document| !document.kind.control_plane_only);
            self.legacy.take("cluster.apiServer");
            self.legacy.take("cluster.network.cni");
        }
        for section in EMPTIED.split(' ') {
            let rest = self.legacy.take(section);
            self.refuse_leaves(section, &rest);
        }
        if self.legacy.at("machine.network").entries().all(|(_, value)| value.is_nil()) {
            self.legacy.take("machine.network");
        }
        let legacy = Document { kind: self.table.legacy()?, body: self.legacy };
        self.new.insert(legacy.identity(), legacy);
        self.problems.finish_with(Some(self.new))
    }

    fn refuse_leaves(&mut self, path: &str, value: &Value) {
        match &value.data {
            Data::Map(_) => value.entries().for_each(|(key, inner)| self.refuse_leaves(&join_path(path, key), inner)),
            Data::Bool(_) => self.refuse(path, value),
            _ if value.is_set() => self.refuse(path, value),
            _ => {}
        }
    }

    fn refuse(&mut self, path: &str, value: &Value) {
        let error = Error::input(format!("the provider needs `{path}`, which the 1.14 config form has no place for"));
        let error = error.with_hint("such a cluster needs `talos.configContract: 1.12`");
        self.problems.add(value.origin.iter().fold(error, Error::at));
    }
}

fn pem(base64: &Value) -> String {
    String::from_utf8_lossy(&go::decode_base64(base64.text()).unwrap_or_default()).into_owned()
}
