//! The checks of shared addresses, routes, KubeSpan, extension services and disk encryption.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use super::Config;
use super::validate::Problems;
use crate::kubernetes::Object;
use crate::storage::STATE;

const SMALLEST_KUBESPAN_MTU: u64 = 1280;

impl Config {
    pub(super) fn check_features(&self, problems: &mut Problems) {
        self.check_shared_addresses(problems);
        self.check_routes(problems);
        self.check_kubespan(problems);
        self.check_extension_services(problems);
        self.documents("VolumeConfig").for_each(|volume| self.check_encryption(volume, problems));
    }

    fn check_shared_addresses(&self, problems: &mut Problems) {
        for vip in self.documents("Layer2VIPConfig").chain(self.documents("HCloudVIPConfig")) {
            problems.add_if(vip.text("/name").parse::<IpAddr>().is_err(), "name must be a valid IP address");
            problems.add_if(vip.text("/link").is_empty(), "link must be specified");
        }
        for vip in self.documents("HCloudVIPConfig") {
            let name = vip.text("/name");
            problems.add_if(vip.text("/apiToken").is_empty(), "apiToken must be specified");
            problems.add_if(
                self.documents("Layer2VIPConfig").any(|other| other["name"] == name),
                format!("conflicting documents: HCloudVIPConfig/{name} and Layer2VIPConfig/{name}"),
            );
        }
    }

    /// A default route is one with no destination. Talos refuses `0.0.0.0/0` here.
    fn check_routes(&self, problems: &mut Problems) {
        for (index, route) in self.documents("LinkConfig").flat_map(|link| link.items("/routes").iter().enumerate()) {
            let is_prefix = route.text("/destination").parse().is_ok_and(|range: IpNet| !range.addr().is_unspecified());
            problems.add_if(
                !route["destination"].is_null() && !is_prefix,
                format!("route {index} destination must be a valid IP prefix"),
            );
        }
    }

    fn check_kubespan(&self, problems: &mut Problems) {
        let (kubespan, cluster) = (&self.legacy["machine"]["network"]["kubespan"], &self.legacy["cluster"]);
        let has_service = self.document("DiscoveryServiceConfig").is_some();
        problems.add_if(
            has_service && self.document("DiscoveryIdentityConfig").is_none() && cluster["id"].is_null(),
            "cluster ID (.cluster.id or DiscoveryIdentityConfig) should be set when cluster discovery is enabled",
        );
        problems.add_if(
            self.documents("KubeSpanConfig").any(|document| document["enabled"] == true)
                && !has_service
                && cluster["discovery"]["enabled"] != true,
            "KubeSpan requires cluster discovery to be enabled",
        );
        if kubespan["enabled"] != true || has_service {
            return;
        }
        let when = "when .machine.network.kubespan is enabled";
        problems
            .add_if(cluster["discovery"]["enabled"] != true, format!(".cluster.discovery should be enabled {when}"));
        for key in ["id", "secret"] {
            problems.add_if(cluster[key].text("").is_empty(), format!(".cluster.{key} should be set {when}"));
        }
        problems.add_if(
            kubespan["mtu"].as_u64().is_some_and(|mtu| mtu < SMALLEST_KUBESPAN_MTU),
            format!("kubespan link MTU must be at least {SMALLEST_KUBESPAN_MTU}"),
        );
    }

    fn check_extension_services(&self, problems: &mut Problems) {
        for service in self.documents("ExtensionServiceConfig") {
            let name = service.text("/name");
            problems.add_if(name.is_empty(), "name is required");
            problems.add_if(
                service.items("/configFiles").is_empty() && service.items("/environment").is_empty(),
                format!("no config files found for extension {name:?}"),
            );
        }
    }

    fn check_encryption(&self, volume: &Value, problems: &mut Problems) {
        let (name, encryption) = (volume.text("/name"), &volume["encryption"]);
        if encryption.as_object().is_none_or(|settings| settings.is_empty()) {
            return;
        }
        let (provider, keys) = (encryption["provider"].as_str().unwrap_or("none"), encryption.items("/keys"));
        problems.add_if(provider != "luks2", format!("unsupported encryption provider: {provider}"));
        problems.add_if(keys.is_empty(), "encryption keys are required");
        problems.add_if(
            !self.legacy_encryption(name).is_null(),
            format!("system disk encryption for {name:?} is configured in both v1alpha1.Config and VolumeConfig"),
        );
        let mut slots = BTreeSet::new();
        for key in keys {
            let slot = key["slot"].as_u64().unwrap_or(0);
            problems.add_if(!slots.insert(slot), format!("duplicate key slot {slot}"));
            problems.add_if(
                ["static", "nodeID", "kms", "tpm"].iter().all(|kind| key[kind].is_null()),
                format!("at least one encryption key type must be specified for slot {slot}"),
            );
            problems.add_if(
                name == STATE && key["lockToState"] == true,
                format!("state-locked key is not allowed for the {name:?} volume"),
            );
        }
    }
}
