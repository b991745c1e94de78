//! Which Kubernetes versions run on which Talos versions, and the steps between them.

use std::ops::RangeInclusive;

use talos_cloud_core::spec::ConfigContract;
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

/// Refuses a form of config that this Talos cannot read.
pub fn check_contract(talos: &TalosVersion, contract: ConfigContract) -> Result<()> {
    if contract == ConfigContract::V1_14 && Release::of(talos)? < Release::V1_14 {
        return Err(Error::input(format!("the {contract} config form needs Talos 1.14, not {talos}"))
            .with_hint("raise `talos.version`, or for a new cluster leave `talos.configContract` out"));
    }
    Ok(())
}

/// Refuses a change of versions that cannot be made in one run, and names the steps that would make it.
///
/// Talos goes first, so the new Talos must run the old Kubernetes. Each moves by one minor version at most, and only up.
pub fn check_upgrade(from: (&TalosVersion, &KubernetesVersion), to: (&TalosVersion, &KubernetesVersion)) -> Result<()> {
    for (what, was, wanted, (from, to)) in [
        ("Talos", from.0.release(), to.0.release(), (from.0.to_string(), to.0.to_string())),
        ("Kubernetes", from.1.release(), to.1.release(), (from.1.to_string(), to.1.to_string())),
    ] {
        if wanted < was {
            let error = Error::refused(format!("the cluster runs {what} {from}, and cannot go back to {to}"));
            return Err(error.with_hint(format!("its stored data has moved on: choose {}.{} or later", was.0, was.1)));
        }
    }
    let (mut at, goal) = ((from.0.release().1, from.1.release().1), (to.0.release().1, to.1.release().1));
    let runs = |talos: u64, kubernetes: u64| {
        let release = Release::ALL.into_iter().find(|release| release.minor() == talos);
        release.is_some_and(|release| release.kubernetes_minors().contains(&kubernetes))
    };
    let mut steps = Vec::new();
    while at != goal {
        let talos = at.0 + u64::from(at.0 < goal.0 && runs(at.0 + 1, at.1));
        let kubernetes = at.1 + u64::from(at.1 < goal.1 && runs(talos, at.1 + 1));
        let moves = [("Talos", at.0, talos), ("Kubernetes", at.1, kubernetes)];
        let moves = moves.iter().filter(|(_, was, is)| was != is).map(|(what, _, is)| format!("{what} 1.{is}"));
        let step = moves.collect::<Vec<_>>().join(" with ");
        if step.is_empty() {
            let error =
                Error::refused(format!("this version cannot upgrade Talos {} with Kubernetes {}", from.0, from.1));
            return Err(error.with_hint("take it to Talos 1.12 with talosctl first"));
        }
        steps.push(step);
        at = (talos, kubernetes);
    }
    if steps.len() > 1 {
        let error = Error::refused(format!(
            "the cluster runs Talos {} with Kubernetes {}, and {} with {} is more than one step away",
            from.0, from.1, to.0, to.1
        ));
        return Err(error.with_hint(format!("run `up` for each of these in turn: {}", steps.join("; "))));
    }
    Ok(())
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
