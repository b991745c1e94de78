use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use talos_cloud_talos_api::{EtcdMember, MachineStage, MachineStatus, Service};

use super::*;
use crate::nodes::look::Facts;

fn cp(number: usize) -> NodeName {
    NodeName::new(format!("lab-cp-{number}")).unwrap()
}

fn service(id: &str, state: &str, detail: &str) -> Service {
    Service { id: id.into(), state: state.into(), healthy: state == "Running", detail: detail.into() }
}

fn member(number: usize) -> EtcdMember {
    EtcdMember { id: number as u64, hostname: cp(number).to_string(), addresses: Vec::new(), is_learner: false }
}

fn facts(etcd: &str, members: &[usize]) -> Facts {
    let stage = if etcd == "Running" { MachineStage::Running } else { MachineStage::Booting };
    Facts {
        version: "v1.14.0".into(),
        status: MachineStatus { stage, unmet: Vec::new() },
        services: vec![service("etcd", etcd, "Waiting for time sync"), service("kubelet", "Running", "")],
        members: members.iter().map(|&n| member(n)).collect(),
        drift: None,
    }
}

fn node(etcd: &str, members: &[usize]) -> Sight {
    Sight::Configured(facts(etcd, members))
}

fn view(sights: impl IntoIterator<Item = Sight>) -> View {
    let sights: BTreeMap<_, _> = (1..).map(cp).zip(sights).collect();
    View { control_planes: sights.keys().cloned().collect(), sights, ..View::default() }
}

fn silent() -> Sight {
    Sight::Silent("no answer".into())
}

#[test]
fn only_the_first_control_plane_is_bootstrapped() {
    let view = view([node("Preparing", &[]), node("Preparing", &[]), Sight::Maintenance]);
    assert_eq!(next(&cp(1), &view), Next::Bootstrap);
    assert_eq!(next(&cp(2), &view), Next::Wait(Reason::NotBootstrapped(cp(1))));
    assert_eq!(next(&cp(3), &view), Next::Configure);
}

#[test]
fn a_node_that_answers_blames_the_one_that_does_not() {
    let view = view([node("Running", &[1]), silent(), silent()]);
    assert_eq!(culprit(&cp(1), &view), Some((cp(2), Reason::Silent("no answer".into()))));
    assert_eq!(culprit(&cp(3), &view), None);
}

#[test]
fn a_node_that_is_still_starting_is_not_bootstrapped_and_says_why() {
    let Next::Wait(reason) = next(&cp(1), &view([node("Waiting", &[])])) else { panic!("it should wait") };
    assert_eq!(reason.to_string(), "etcd is waiting (Waiting for time sync)");
}

#[test]
fn only_an_etcd_that_failed_for_want_of_a_cluster_gets_a_reboot() {
    let failed = |detail: &str| {
        let services = vec![service("etcd", "Failed", &format!("Failed to run pre stage: {detail}"))];
        Sight::Configured(Facts { services, ..facts("Failed", &[]) })
    };
    let gave_up = || failed("failed to build initial etcd cluster: failed to build cluster arguments: timeout");
    let view = view([gave_up(), gave_up(), failed("failed to pull image")]);
    assert_eq!([next(&cp(1), &view), next(&cp(2), &view)], [Next::Reboot, Next::Reboot]);
    assert!(matches!(next(&cp(3), &view), Next::Wait(Reason::Starting(_))));
}

#[test]
fn the_recorded_node_stays_the_bootstrap_node() {
    let mut view = view([node("Preparing", &[]), node("Preparing", &[])]);
    view.bootstrap = Some(Bootstrap { node: cp(2), confirmed: false });
    assert_eq!(next(&cp(1), &view), Next::Wait(Reason::NotBootstrapped(cp(2))));
    assert_eq!(next(&cp(2), &view), Next::Bootstrap);
}

#[test]
fn a_silent_old_machine_holds_bootstrap_back_and_a_new_one_does_not() {
    let mut view = view([node("Preparing", &[]), silent()]);
    assert_eq!(next(&cp(1), &view), Next::Wait(Reason::MayHaveEtcd(cp(2))));
    view.new_machines.insert(cp(2));
    assert_eq!(next(&cp(1), &view), Next::Bootstrap);
}

#[test]
fn a_config_is_changed_at_once_only_while_there_is_no_etcd() {
    let drifted = |effect, etcd, members: &[usize]| {
        next(&cp(1), &view([Sight::Configured(Facts { drift: Some(effect), ..facts(etcd, members) })]))
    };
    assert_eq!(drifted(Effect::Names, "Running", &[1]), Next::Recertify);
    assert_eq!(drifted(Effect::Reboot, "Preparing", &[]), Next::Reconfigure);
    assert_eq!(drifted(Effect::Reboot, "Running", &[1]), Next::Done);
}

#[test]
fn two_separate_etcd_clusters_are_never_done() {
    let view = view([node("Running", &[1]), node("Running", &[2])]);
    assert_eq!(next(&cp(1), &view), Next::Wait(Reason::NotVoting(cp(2))));
}

#[test]
fn a_learner_is_not_a_member_yet() {
    let mut first = facts("Running", &[1, 2]);
    assert_eq!(next(&cp(1), &view([Sight::Configured(first.clone()), silent()])), Next::Done);
    first.members[1].is_learner = true;
    assert_eq!(next(&cp(1), &view([Sight::Configured(first), silent()])), Next::Wait(Reason::NotVoting(cp(2))));
}

#[test]
fn an_extension_that_holds_up_the_boot_is_named() {
    let mut facts = facts("Running", &[1]);
    facts.status.stage = MachineStage::Booting;
    facts.services.push(service("ext-tailscale", "Waiting", "Waiting for extension service config"));
    let Next::Wait(reason) = next(&cp(1), &view([Sight::Configured(facts)])) else { panic!("it should wait") };
    assert_eq!(reason.to_string(), "booting; ext-tailscale is waiting (Waiting for extension service config)");
}

/// What a machine really holds, and each way in which a look can show that.
fn machine() -> impl Strategy<Value = (bool, bool, Sight)> {
    let with_data =
        prop::sample::select(vec![silent(), node("Waiting", &[]), node("Running", &[]), node("Running", &[1])]);
    let empty = prop::sample::select(vec![silent(), Sight::Maintenance, node("Waiting", &[]), node("Preparing", &[])]);
    prop_oneof![1 => (Just(true), Just(false), with_data), 4 => (Just(false), any::<bool>(), empty)]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn bootstrap_goes_to_one_node_and_only_while_no_etcd_exists(
        machines in prop::collection::vec(machine(), 1..=5),
        record in prop::option::of((1..=6_usize, any::<bool>())),
    ) {
        let mut view = view(machines.iter().map(|(.., sight)| sight.clone()));
        view.new_machines = (1..).zip(&machines).filter(|(_, (_, is_new, _))| *is_new).map(|(n, _)| cp(n)).collect();
        view.bootstrap = record.map(|(number, confirmed)| Bootstrap { node: cp(number), confirmed });

        let bootstraps = view.control_planes.iter().filter(|node| next(node, &view) == Next::Bootstrap).count();
        let etcd_exists = machines.iter().any(|(has_data, ..)| *has_data) || matches!(record, Some((_, true)));
        prop_assert!(bootstraps <= usize::from(!etcd_exists));
    }
}
