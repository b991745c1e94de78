//! Which Kubernetes versions run on which Talos versions.

use std::ops::RangeInclusive;

use talos_cloud_core::{Error, KubernetesVersion, Result, TalosVersion};

pub const DEFAULT_TALOS: TalosVersion = TalosVersion::new(1, 14, 0);

/// The Kubernetes version of a new cluster whose file names none.
pub fn default_kubernetes(talos: &TalosVersion) -> KubernetesVersion {
    if talos.release() <= (1, 12) { KubernetesVersion::new(1, 35, 2) } else { KubernetesVersion::new(1, 36, 3) }
}

/// Refuses a Talos version that is not supported, and a Kubernetes version that its nodes would refuse.
pub fn check(talos: &TalosVersion, kubernetes: &KubernetesVersion) -> Result<()> {
    let release = Release::of(talos)?;
    if kubernetes.to_string().contains('+') {
        let error = Error::input(format!("{kubernetes} is another distribution's build of Kubernetes"));
        return Err(error.with_hint("no image has such a tag: leave out the `+` and what follows"));
    }
    if release.runs(kubernetes) {
        return Ok(());
    }
    let (oldest, newest) = release.kubernetes_minors().into_inner();
    Err(Error::input(format!("Talos {release} runs Kubernetes 1.{oldest} to 1.{newest}, not {kubernetes}"))
        .with_hint(format!("choose a Kubernetes version such as {}", default_kubernetes(talos))))
}

/// A supported minor version of Talos.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Release {
    V1_12,
    V1_13,
    V1_14,
}

impl Release {
    pub(crate) const ALL: [Self; 3] = [Self::V1_12, Self::V1_13, Self::V1_14];

    pub(crate) fn of(talos: &TalosVersion) -> Result<Self> {
        Self::ALL.into_iter().find(|release| talos.release() == (1, release.minor())).ok_or_else(|| {
            Error::input(format!("Talos {talos} is not supported")).with_hint("choose a version from v1.12 to v1.14")
        })
    }

    pub(crate) fn runs(self, kubernetes: &KubernetesVersion) -> bool {
        matches!(kubernetes.release(), (1, minor) if self.kubernetes_minors().contains(&minor))
    }

    fn minor(self) -> u64 {
        match self {
            Self::V1_12 => 12,
            Self::V1_13 => 13,
            Self::V1_14 => 14,
        }
    }

    fn kubernetes_minors(self) -> RangeInclusive<u64> {
        match self {
            Self::V1_12 => 30..=35,
            Self::V1_13 => 31..=36,
            Self::V1_14 => 32..=37,
        }
    }
}

impl std::fmt::Display for Release {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "1.{}", self.minor())
    }
}
