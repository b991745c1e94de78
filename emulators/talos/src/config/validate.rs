//! The checks that a node makes before it takes a config, in Talos's words.

use anyhow::{Result, bail};
use talos_cloud_emulator_world::Disk;

use super::{Config, image_tag, scalar};
use crate::kubernetes::Object;
use crate::network::parse_subnet;
use crate::release::{self, Release};
use crate::storage::install;

/// Documents, and the v1alpha1 fields that may not be set beside them.
const CONFLICTS: &[(&str, &str)] = &[
    ("ResolverConfig", "/machine/network/nameservers"),
    ("ResolverConfig", "/machine/network/searchDomains"),
    ("TimeSyncConfig", "/machine/time"),
    ("KubeSpanConfig", "/machine/network/kubespan"),
    ("DiscoveryServiceConfig", "/cluster/discovery"),
    ("DiscoveryIdentityConfig", "/cluster/id"),
    ("DiscoveryIdentityConfig", "/cluster/secret"),
    ("UnattendedInstallConfig", "/machine/install"),
    ("KubeClusterConfig", "/cluster/controlPlane/endpoint"),
    ("KubeClusterConfig", "/cluster/clusterName"),
    ("KubeNodeConfig", "/cluster/allowSchedulingOnControlPlanes"),
    ("KubeNodeConfig", "/cluster/allowSchedulingOnMasters"),
    ("KubeNodeConfig", "/machine/nodeLabels"),
    ("KubeNodeConfig", "/machine/nodeAnnotations"),
    ("KubeNodeConfig", "/machine/nodeTaints"),
    ("KubeNodeConfig", "/machine/kubelet/registerWithFQDN"),
    ("KubeNodeConfig", "/machine/kubelet/skipNodeRegistration"),
    ("KubeNodeConfig", "/machine/kubelet/nodeIP"),
    ("KubeletConfig", "/machine/kubelet"),
    ("KubeNetworkConfig", "/cluster/network"),
    ("KubeFlannelCNIConfig", "/cluster/network"),
    ("KubePrismConfig", "/machine/features/kubePrism"),
    ("KubeAPIServerCAConfig", "/cluster/ca"),
    ("KubeAPIServerConfig", "/cluster/apiServer"),
    ("KubeControllerManagerConfig", "/cluster/controllerManager"),
    ("KubeSchedulerConfig", "/cluster/scheduler"),
    ("KubeProxyConfig", "/cluster/proxy"),
    ("KubeCoreDNSConfig", "/cluster/coreDNS"),
    ("KubeAPIServerConfig", "/cluster/controlPlane/localAPIServerPort"),
    ("KubeAdmissionControlConfig", "/cluster/apiServer/admissionControl"),
    ("KubeAggregatorCAConfig", "/cluster/aggregatorCA"),
    ("KubeAuditPolicyConfig", "/cluster/apiServer/auditPolicy"),
    ("KubeAuthorizerConfig", "/cluster/apiServer/admissionControl"),
    ("KubeControllerManagerConfig", "/machine/controlPlane/controllerManager"),
    ("KubeCredentialProviderConfig", "/machine/kubelet"),
    ("KubeEtcdEncryptionConfig", "/cluster/secretboxEncryptionSecret"),
    ("KubeEtcdEncryptionConfig", "/cluster/aescbcEncryptionSecret"),
    ("KubeSchedulerConfig", "/machine/controlPlane/scheduler"),
    ("KubeServiceAccountConfig", "/cluster/serviceAccount"),
    ("KubeTalosAPIAccessConfig", "/machine/features/kubernetesTalosAPIAccess"),
];

/// Only on metal must a config say where to install.
#[derive(Clone, Copy)]
pub(crate) enum Mode<'a> {
    Cloud,
    Metal(&'a [Disk]),
}

#[derive(Default)]
pub(super) struct Problems(Vec<String>);

impl Problems {
    pub fn add_if(&mut self, wrong: bool, problem: impl Into<String>) {
        if wrong {
            self.0.push(problem.into());
        }
    }
}

impl Config {
    pub fn validate(&self, release: &Release, mode: Mode<'_>) -> Result<()> {
        let mut problems = Problems::default();
        self.check_role(&mut problems);
        self.check_cluster(&mut problems);
        self.check_cni(&mut problems);
        self.check_documents(&mut problems);
        self.check_kubernetes_documents(&mut problems);
        self.check_features(&mut problems);
        self.check_user_volumes(&mut problems);
        self.check_images(release, &mut problems);
        if let Mode::Metal(disks) = mode {
            self.check_install(release, disks, &mut problems);
        }
        match problems.0.as_slice() {
            [] => Ok(()),
            [only] => bail!("1 error occurred:\n\t* {only}\n\n"),
            all => bail!("{} errors occurred:\n\t* {}\n\n", all.len(), all.join("\n\t* ")),
        }
    }

    fn check_role(&self, problems: &mut Problems) {
        let machine = &self.machine;
        problems.add_if(self.legacy.get("machine").is_none(), "machine instructions are required");
        problems.add_if(
            machine.ca.crt.0.is_empty() && machine.accepted_cas.is_empty(),
            "issuing CA or some accepted CAs are required (.machine.ca, machine.acceptedCAs)",
        );
        if self.is_control_plane() {
            problems.add_if(
                machine.ca.key.0.is_empty(),
                "issuing CA key is required for controlplane nodes (.machine.ca.key)",
            );
            return;
        }
        let known = matches!(machine.kind.as_str(), "worker" | "join" | "");
        problems.add_if(!known, format!("unknown machine type {:?}", machine.kind));
        problems.add_if(
            !machine.ca.key.0.is_empty(),
            "issuing Talos API CA key is not allowed on non-controlplane nodes (.machine.ca)",
        );
        problems.add_if(
            !self.legacy.text("/cluster/ca/key").is_empty(),
            "issuing Kubernetes API CA key is not allowed on non-controlplane nodes (.cluster.ca)",
        );
        problems.add_if(
            self.legacy.pointer("/cluster/etcd").is_some(),
            "etcd config is only allowed on control plane machines",
        );
        problems.add_if(
            machine.network.interfaces.iter().any(|interface| interface.vip.is_some()),
            "virtual (shared) IP is not allowed on non-controlplane nodes",
        );
    }

    fn check_cluster(&self, problems: &mut Problems) {
        let cluster = &self.cluster;
        problems.add_if(self.legacy["persist"] == false, ".persist should be enabled");
        match cluster.control_plane.endpoint.as_str() {
            "" => problems.add_if(true, "cluster controlplane endpoint is required"),
            url => problems.add_if(self.endpoint().is_none(), format!("invalid controlplane endpoint: {url:?}")),
        }
        let provider = &cluster.external_cloud_provider;
        problems.add_if(
            !provider.enabled.0 && !provider.manifests.is_empty(),
            "external cloud provider is disabled, but manifests are provided",
        );
        for (index, manifest) in cluster.inline_manifests.iter().enumerate() {
            let repeated = cluster.inline_manifests.iter().take(index).any(|earlier| earlier.name == manifest.name);
            problems.add_if(manifest.name.trim().is_empty(), "inline manifest name can't be empty");
            problems.add_if(repeated, format!("inline manifest name {:?} is duplicate", manifest.name));
        }
        let kubelet = &self.machine.kubelet.node_ip.valid_subnets;
        for (what, subnets) in [("kubelet nodeIP", kubelet), ("etcd advertised", &cluster.etcd.advertised_subnets)] {
            for subnet in subnets {
                let invalid = parse_subnet(subnet.trim_start_matches('!')).is_none();
                problems.add_if(invalid, format!("{what} subnet is not valid: {subnet:?}"));
            }
        }
    }

    fn check_cni(&self, problems: &mut Problems) {
        let Some(cni) = self.network().cni else { return };
        let name = cni.name.as_str();
        if !["flannel", "custom", "none"].contains(&name) {
            return problems.add_if(true, r#"cni name should be one of ["flannel", "custom", "none"]"#);
        }
        problems.add_if(
            name != "custom" && !cni.urls.is_empty(),
            format!(r#""urls" field should be empty for {name:?} CNI"#),
        );
        problems.add_if(
            name != "flannel" && !cni.flannel.extra_args.is_empty(),
            format!(r#""flanneldExtraArgs" field should be empty for {name:?} CNI"#),
        );
    }

    fn check_documents(&self, problems: &mut Problems) {
        for document in self.documents("HostnameConfig") {
            let (auto, hostname) = (scalar(&document["auto"]), scalar(&document["hostname"]));
            problems.add_if(auto.is_empty() && hostname.is_empty(), "either 'auto' or 'hostname' must be set");
            problems.add_if(
                !hostname.is_empty() && !["", "off"].contains(&auto.as_str()),
                "'auto' and 'hostname' cannot be set at the same time",
            );
            problems
                .add_if(!self.machine.network.hostname.is_empty(), "static hostname is already set in v1alpha1 config");
            problems.add_if(
                self.legacy["machine"]["features"]["stableHostname"] == true,
                "stable hostname is already set in v1alpha1 config",
            );
        }
        problems.add_if(
            self.documents("ResolverConfig").any(|resolver| !resolver["hostDNS"].is_null())
                && self.legacy.pointer("/machine/features/hostDNS").is_some(),
            ".machine.features.hostDNS is already set in v1alpha1 config",
        );
        for (kind, field) in CONFLICTS {
            problems.add_if(
                self.documents(kind).next().is_some() && self.legacy.pointer(field).is_some(),
                format!("{kind}: {} is already set in v1alpha1 config", field.replace('/', ".")),
            );
        }
    }

    fn check_user_volumes(&self, problems: &mut Problems) {
        for volume in self.documents("UserVolumeConfig") {
            let (name, rules) = (scalar(&volume["name"]), &volume["provisioning"]);
            problems.add_if(!(1..=34).contains(&name.len()), "name must be between 1 and 34 characters long");
            problems.add_if(
                name.contains(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-'),
                "name can only contain lowercase and uppercase ASCII letters, digits, and hyphens",
            );
            let has_size = !rules["minSize"].is_null() || !rules["maxSize"].is_null();
            let kind = volume["volumeType"].as_str().unwrap_or("partition");
            match kind {
                "partition" => problems.add_if(!has_size, "min size or max size is required"),
                "disk" => problems
                    .add_if(has_size || !rules["grow"].is_null(), "min size, max size and grow are not supported"),
                "directory" => {
                    problems.add_if(!rules.is_null(), "provisioning spec is invalid for volumeType directory")
                }
                _ => problems.add_if(true, format!("unsupported volume type {kind:?}")),
            }
            let lacks_selector = kind != "directory" && rules.text("/diskSelector/match").is_empty();
            problems.add_if(lacks_selector, "disk selector is required");
        }
    }

    /// A selector must match, also where Talos is installed already. A path is not looked at until the installer runs.
    fn check_install(&self, release: &Release, disks: &[Disk], problems: &mut Problems) {
        let Some(settings) = &self.machine.install else {
            return problems.add_if(!release.since(14), r#"install instructions are required in "metal" mode"#);
        };
        match settings.disk_selector.as_ref().map(|selector| install::select(selector, disks)) {
            Some(Ok(_)) => {}
            Some(Err(error)) => problems.add_if(true, format!("{error:#}")),
            None => problems.add_if(settings.disk.is_empty(), "either install disk or diskSelector should be defined"),
        }
        problems.add_if(
            !settings.extra_kernel_args.is_empty() && settings.grub_use_uki_cmdline.0,
            "install.extraKernelArgs and install.grubUseUKICmdline can't be used together",
        );
    }

    fn check_images(&self, release: &Release, problems: &mut Problems) {
        let components = ["kubelet", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];
        for component in components.into_iter().take(if self.is_control_plane() { 4 } else { 1 }) {
            let image = self.image(component, release);
            let tag = image_tag(&image).unwrap_or_default();
            let supported = release.kubernetes_minors();
            let too = |what| {
                let (kubernetes, talos) = (tag.trim_start_matches('v'), release.to_string().replacen('v', "", 1));
                format!("version of Kubernetes {kubernetes} is too {what} to be used with Talos {talos}")
            };
            let problem = match release::minor(tag) {
                None => format!("failed to parse Kubernetes version from image reference {image:?}"),
                Some(minor) if minor < *supported.start() => too("old"),
                Some(minor) if minor > *supported.end() => too("new"),
                Some(_) => continue,
            };
            problems.add_if(true, format!("{component} image is not valid: {problem}"));
        }
    }
}
