//! The pinned conda-forge packages.

use std::path::{Path, PathBuf};

use rattler_conda_types::{Channel, ChannelConfig, Subdir};

use crate::Tool;

pub(crate) struct Package {
    pub(crate) file: &'static str,
    pub(crate) sha256: &'static str,
    /// What we keep of its `bin` folder.
    pub(crate) programs: &'static [&'static str],
}

const LINUX_64: &[Package] = &[
    Package {
        file: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
        programs: &["helm"],
    },
    Package {
        file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        programs: &["kubectl"],
    },
    Package {
        file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        programs: &["kube-apiserver", "kube-controller-manager", "kube-scheduler"],
    },
    Package {
        file: "talosctl-1.12.6-hfc2019e_0.conda",
        sha256: "4a371913de786d5ec602f9431ec5710a81dc7f67d48ae23bd4ca284fd630bcff",
        programs: &["talosctl"],
    },
    Package {
        file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        programs: &["etcd", "etcdctl"],
    },
    Package {
        file: "gitea-1.25.5-h6950dcc_0.conda",
        sha256: "cc3c56f4561c7ca362adb860708c3b686ff3ecaa31d70242cd59a77dd6c820ec",
        programs: &["gitea"],
    },
    Package {
        file: "seaweedfs-4.18-hfc2019e_0.conda",
        sha256: "9267bfd6eaa3b3c0fd8278f28cca98b8f63c8593b1ab02b309aad26043445288",
        programs: &["weed"],
    },
];

/// The package that holds `tool` for this system, if one is pinned.
pub(crate) fn package(tool: Tool) -> Option<&'static Package> {
    let packages = if cfg!(all(target_os = "linux", target_arch = "x86_64")) { LINUX_64 } else { &[] };
    packages.iter().find(|package| package.programs.contains(&tool.name()))
}

impl Package {
    pub(crate) fn url(&self) -> String {
        let channel = Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(PathBuf::new()));
        format!("{}{}", channel.platform_url(Subdir::Linux64), self.file)
    }

    pub(crate) fn folder(&self, cache: &Path) -> PathBuf {
        cache.join(self.file.trim_end_matches(".conda").trim_end_matches(".tar.bz2"))
    }

    pub(crate) fn program(&self, cache: &Path, name: &str) -> PathBuf {
        self.folder(cache).join(name)
    }

    pub(crate) fn is_in(&self, cache: &Path) -> bool {
        self.programs.iter().all(|name| self.program(cache, name).is_file())
    }
}
