//! The cloud controller, the disk driver and the autoscaler.
//!
//! They run on the control planes and act as their managed identity, so no key of the user's goes into the cluster.

use std::collections::BTreeMap;

use serde_json::json;
use talos_cloud_core::spec::Role;
use talos_cloud_core::{Addon, BuiltIn, Chart, ClusterSpec, Handle, KubernetesVersion, Result, Secret};

use crate::account::Account;
use crate::arm::Id;
use crate::settings::Guard;
use crate::tags::{self, Tags, purpose};

const CONFIG_SECRET: &str = "azure-cloud-provider";
const AUTOSCALER: &str = "cluster-autoscaler";
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
/// The last minor version of Kubernetes that the cloud controller's chart and the autoscaler have a release for.
const NEWEST_MINOR: u64 = 36;
const CLASS_FILES: &[(&str, &str)] = &[("templates/classes.yaml", include_str!("../charts/storage-classes.yaml"))];

pub struct Addons<'a> {
    pub account: &'a Account,
    pub spec: &'a ClusterSpec,
    pub kubernetes: &'a KubernetesVersion,
    /// The identity's, known once it has its roles.
    pub client_id: Handle<String>,
    /// Where Services' internal load balancers go.
    pub subnet: Id,
}

impl Addons<'_> {
    pub fn all(&self) -> Result<Vec<Addon>> {
        let mut all = vec![self.cloud_controller()?];
        if self.account.settings.csi {
            all.extend([self.disk_driver(), self.storage_classes()]);
        }
        all.extend(self.account.settings.autoscales().then(|| self.autoscaler()));
        Ok(all)
    }

    fn cloud_controller(&self) -> Result<Addon> {
        let Account { settings, arm, group, tenant, .. } = self.account;
        let pods: Vec<_> = self.spec.network.pod_subnets.iter().map(|range| range.0.to_string()).collect();
        let mut values = json!({
            "infra": {"clusterName": settings.prefix},
            "cloudControllerManager": {
                // Pods' packets travel inside the CNI's tunnel, so the network needs no routes for them.
                "allocateNodeCidrs": "false",
                "configureCloudRoutes": "false",
                "clusterCIDR": pods.join(","),
                // The Secret is read only with no file, and with reloading.
                "cloudConfig": "",
                "cloudConfigSecretName": CONFIG_SECRET,
                "enableDynamicReloading": "true",
            },
        });
        // The chart knows the best image for each older minor, and would not render for a newer one.
        if self.kubernetes.release().1 > NEWEST_MINOR {
            for program in ["cloudControllerManager", "cloudNodeManager"] {
                values[program]["imageTag"] = json!(format!("v1.{NEWEST_MINOR}.0"));
            }
        }
        let network = self.subnet.parent();
        let config = json!({
            "cloud": arm.cloud.name,
            "tenantId": tenant,
            "subscriptionId": group.subscription().name(),
            "resourceGroup": group.name(),
            "location": settings.home,
            // It covers plain machines too.
            "vmType": "vmss",
            "vnetName": network.name(),
            "vnetResourceGroup": network.group().name(),
            "subnetName": self.subnet.name(),
            "securityGroupName": settings.home()?.security_group(Guard::Workers),
            "loadBalancerSku": "standard",
            "useInstanceMetadata": true,
            "useManagedIdentityExtension": true,
            "tagsMap": self.account.shared_tags(),
        });
        let data = self.client_id.map(move |client_id| {
            let mut config = config.clone();
            config["userAssignedIdentityID"] = json!(client_id);
            BTreeMap::from([("cloud-config".to_owned(), Secret::new(format!("{config:#}\n")))])
        });
        let repository = "https://raw.githubusercontent.com/kubernetes-sigs/cloud-provider-azure/master/helm/repo";
        let mut addon =
            Addon::published(BuiltIn::CloudController, repository, "cloud-provider-azure", "1.36.0", values);
        addon.late_secrets = vec![(CONFIG_SECRET.to_owned(), data)];
        Ok(addon)
    }

    fn disk_driver(&self) -> Addon {
        // Its pods take ports of the host, so no two fit on one. Other regions may not exist yet.
        let replicas =
            self.spec.nodes_in_scope().filter(|(pool, _)| pool.role == Role::ControlPlane).count().clamp(1, 2);
        let values =
            json!({"controller": {"runOnControlPlane": true, "replicas": replicas}, "windows": {"enabled": false}});
        let repository = "https://raw.githubusercontent.com/kubernetes-sigs/azuredisk-csi-driver/master/charts";
        Addon::published(BuiltIn::Csi, repository, "azuredisk-csi-driver", "1.34.5", values)
    }

    /// A class's parameters can never change, so they hold only our own tags.
    fn storage_classes(&self) -> Addon {
        let Account { settings, owner, .. } = self.account;
        let tags = Tags::default().of_cluster(owner).with(tags::PURPOSE, purpose::VOLUME);
        let tags: Vec<_> = tags.0.iter().map(|(key, value)| format!("{key}={value}")).collect();
        // The driver reads a pod's region from its zone, and without one it assumes the home region.
        let away = settings.regions.iter().filter(|region| region.name != settings.home);
        let away = away.map(|region| json!({"name": format!("azure-disk-{}", region.name), "location": region.name}));
        let classes: Vec<_> = [json!({"name": "azure-disk"})].into_iter().chain(away).collect();
        let name = "azure-storage-classes";
        let chart = Chart::embedded(name, "1.0.0", CLASS_FILES);
        let values = json!({"classes": classes, "tags": tags.join(",")});
        let mut addon = Addon::new(name, "kube-system", chart, values);
        addon.part_of = Some(BuiltIn::Csi);
        addon
    }

    fn autoscaler(&self) -> Addon {
        let Account { settings, arm, group, owner, tenant, .. } = self.account;
        let values = json!({
            "cloudProvider": "azure",
            // The chart looks for the identity in a Secret of the first name, and for the rest in one of the second.
            "fullnameOverride": AUTOSCALER,
            "secretKeyRefNameOverride": AUTOSCALER,
            "azureUseManagedIdentityExtension": true,
            "autoDiscovery": {"clusterName": owner.id},
            "image": {"tag": format!("v1.{}.0", self.kubernetes.release().1.min(NEWEST_MINOR))},
            "extraArgs": {"enforce-node-group-min-size": true},
            "extraEnv": {"ARM_CLOUD": arm.cloud.name, "ARM_TENANT_ID": tenant, "LOCATION": settings.home},
            "nodeSelector": {CONTROL_PLANE: ""},
            "tolerations": [{"key": CONTROL_PLANE, "operator": "Exists", "effect": "NoSchedule"}],
            // CoreDNS may be waiting for a worker that only the autoscaler can make.
            "dnsPolicy": "Default",
        });
        let group = group.clone();
        let data = self.client_id.map(move |client_id| {
            let data = [
                ("SubscriptionID", group.subscription().name().to_owned()),
                ("ResourceGroup", group.name().to_owned()),
                ("VMType", "vmss".to_owned()),
                ("UserAssignedIdentityID", client_id),
            ];
            data.into_iter().map(|(key, value)| (key.to_owned(), Secret::new(value))).collect()
        });
        let repository = "https://kubernetes.github.io/autoscaler";
        let mut addon = Addon::published(BuiltIn::Autoscaler, repository, AUTOSCALER, "9.59.0", values);
        addon.late_secrets = vec![(AUTOSCALER.to_owned(), data)];
        addon
    }
}
