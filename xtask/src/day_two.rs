//! The matrix of providers and kinds of kill, over the provider suite's day-2 acts.

use std::process::ExitCode;
use std::time::Duration;

use clap::ValueEnum;
use talos_cloud_conformance::{Act, DayTwo, Kills, Machines, Subject};
use talos_cloud_sandbox::{Sandbox, azure, hetzner, oci};

use crate::report::Report;

#[derive(clap::Args)]
pub struct Arguments {
    /// [default: all]
    providers: Vec<Provider>,
    /// Where to kill the runs [default: steps, before-writes and after-writes, one after another]
    #[arg(long, value_delimiter = ',')]
    kills: Vec<Where>,
    /// Only add, rebuild and remove machines, which is all that differs between providers
    #[arg(long)]
    machines: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Provider {
    Hetzner,
    Oci,
    Azure,
    Libvirt,
    Metal,
    /// The first control plane is the endpoint
    MetalWithoutVip,
}

#[derive(Clone, Copy, ValueEnum)]
enum Where {
    Never,
    KindsOfStep,
    Steps,
    BeforeWrites,
    AfterWrites,
}

pub async fn run(Arguments { providers, kills, machines }: Arguments) -> ExitCode {
    let providers = if providers.is_empty() { Provider::value_variants() } else { &providers };
    let kills = if kills.is_empty() { &[Where::Steps, Where::BeforeWrites, Where::AfterWrites][..] } else { &kills };
    let mut report = Report::default();
    for provider in providers {
        for &kills in kills {
            let acts = if machines { Act::MACHINES } else { Act::WHOLE_LIFE };
            live(&provider.subject(), kills.into(), acts, &mut report).await;
        }
    }
    report.finish()
}

/// Each act needs the cluster that the last one left, so the first failure ends the life.
async fn live(subject: &Subject, kills: Kills, acts: &[Act], report: &mut Report) -> Option<()> {
    let name = subject.provider;
    let mut cluster = report.time(&format!("{name}: up (kills: {kills:?})"), DayTwo::start(subject, kills)).await?;
    for act in DayTwo::parts(subject, acts) {
        let outcome = report.time(&format!("{name}: {act:?}"), cluster.play(act)).await?;
        println!("                 {} kills, {} acknowledged writes", outcome.kills, outcome.acknowledged_writes);
    }
    report.time(&format!("{name}: down"), cluster.end()).await
}

impl Provider {
    fn subject(self) -> Subject {
        let made = Machines::Made;
        let mut subject = match self {
            Self::Hetzner => Subject::new(talos_cloud_hetzner::Hetzner, made(["cpx22", "cpx32"])),
            Self::Oci => Subject::new(talos_cloud_oci::Oci, made(["VM.Standard.E5.Flex", "VM.Standard.E4.Flex"])),
            Self::Azure => Subject::new(talos_cloud_azure::Azure, made(["Standard_D2as_v5", "Standard_D2s_v5"])),
            Self::Libvirt => Subject::new(talos_cloud_libvirt::Libvirt, made(["2cpu-2gb", "2cpu-3gb"])),
            Self::Metal => Subject::new(talos_cloud_metal::Metal, Machines::Listed(rack_with_vip)),
            Self::MetalWithoutVip => Subject::new(talos_cloud_metal::Metal, Machines::Listed(rack)),
        };
        subject.hasten = hasten;
        subject
    }
}

/// Quick clouds, though Hetzner's lists lag behind what is made and deleted.
fn hasten(sandbox: &Sandbox) {
    let (moment, list_lag) = (Duration::from_millis(30), Duration::from_millis(200));
    sandbox.hetzner().set_options(hetzner::Options { action_time: moment, list_lag, ..hetzner::Options::INSTANT });
    sandbox.oci().set_options(oci::Options { operation_time: moment, ..oci::Options::INSTANT });
    sandbox.azure().set_options(azure::Options { operation_time: moment, ..azure::Options::INSTANT });
}

fn rack(name: &str, control_planes: usize) -> String {
    let node = |pool, number, last, role| format!("{{name: {name}-{pool}-{number}, ip: 10.0.3.{last}, role: {role}}}");
    let control_planes = (1..=control_planes).map(|number| node("cp", number, 10 + number, "controlplane"));
    let nodes: Vec<_> = control_planes.chain([node("general", 1, 21, "worker")]).collect();
    format!("metal:\n  nodes: [{}]\n", nodes.join(", "))
}

fn rack_with_vip(name: &str, control_planes: usize) -> String {
    rack(name, control_planes) + "  vip: 10.0.3.10\n"
}

impl From<Where> for Kills {
    fn from(place: Where) -> Self {
        match place {
            Where::Never => Self::Never,
            Where::KindsOfStep => Self::AtEachKindOfStep,
            Where::Steps => Self::AtEachStep,
            Where::BeforeWrites => Self::BeforeWrites,
            Where::AfterWrites => Self::AfterWrites,
        }
    }
}
