//! Random clusters, edits and failures. The model checks quorum, `maxUnavailable` and order at every step.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::super::*;
use super::model::{CALM, Model, Slot};

#[derive(Clone, Debug)]
enum Edit {
    Scale(&'static str, usize),
    Retype(&'static str),
    Replace(Index),
    UpgradeTalos,
    UpgradeKubernetes,
    Config(ConfigWork),
}

#[derive(Clone, Debug)]
enum Mishap {
    RunKilled,
    KubernetesOutage,
    Reboots(Index),
    Dies(Index),
    Deleted(Index),
    EtcdBreaks(Index),
}

fn edit() -> impl Strategy<Value = Edit> {
    let pool = || prop::sample::select(vec!["cp", "a", "b"]);
    prop_oneof![
        (pool(), 0..=5_usize).prop_map(|(pool, count)| Edit::Scale(pool, count.max(usize::from(pool == "cp")))),
        pool().prop_map(Edit::Retype),
        any::<Index>().prop_map(Edit::Replace),
        Just(Edit::UpgradeTalos),
        Just(Edit::UpgradeKubernetes),
        prop::sample::select(vec![ConfigWork::Names, ConfigWork::InPlace, ConfigWork::Reboot]).prop_map(Edit::Config),
    ]
}

fn passing_mishap() -> impl Strategy<Value = Mishap> {
    prop_oneof![
        3 => Just(Mishap::RunKilled),
        1 => Just(Mishap::KubernetesOutage),
        1 => any::<Index>().prop_map(Mishap::Reboots),
    ]
}

fn mishap() -> impl Strategy<Value = Mishap> {
    let node = any::<Index>;
    prop_oneof![
        passing_mishap(),
        node().prop_map(Mishap::Dies),
        node().prop_map(Mishap::Deleted),
        node().prop_map(Mishap::EtcdBreaks)
    ]
}

fn edited_cluster() -> impl Strategy<Value = Model> {
    let pools = prop::collection::vec((0..=5_usize, 1..=3_usize), 2);
    let parts = (1..=5_usize, pools, prop::bool::weighted(0.2), prop::collection::vec(edit(), 0..=3));
    parts.prop_map(|(control_planes, pools, lists_machines, edits)| {
        let mut model = Model::new(control_planes, &pools);
        model.lists_machines = lists_machines;
        edits.iter().for_each(|edit| apply(&mut model, edit));
        model
    })
}

fn apply(model: &mut Model, edit: &Edit) {
    match edit {
        Edit::Scale(pool, count) => model.scale(pool, *count),
        Edit::Retype(pool) => model.pool(pool).flat_map(|slot| &mut slot.machine).for_each(|it| it.is_outdated = true),
        Edit::Replace(node) => node.get_mut(&mut model.slots).node.replacement = Some(Replacement::Asked),
        Edit::UpgradeTalos => model.machines().for_each(|(_, machine)| machine.work.needs_upgrade = true),
        Edit::UpgradeKubernetes => model.upgrade_kubernetes(),
        Edit::Config(work) => model.machines().for_each(|(_, machine)| machine.work.config = Some(*work)),
    }
}

fn run(model: &mut Model, mishaps: &[(usize, Mishap)]) -> Verdict {
    model.run(|model, look| {
        for (_, mishap) in mishaps.iter().filter(|(at, _)| *at == look) {
            match mishap {
                Mishap::RunKilled => model.begin_run(),
                Mishap::KubernetesOutage => model.kubernetes_outage = 3,
                Mishap::Deleted(node) => node.get_mut(&mut model.slots).machine = None,
                Mishap::Reboots(node) | Mishap::Dies(node) | Mishap::EtcdBreaks(node) => {
                    let slot = node.get_mut(&mut model.slots);
                    let Some(machine) = &mut slot.machine else { continue };
                    machine.booting = if matches!(mishap, Mishap::Reboots(_)) { 3 } else { machine.booting };
                    machine.is_dead |= matches!(mishap, Mishap::Dies(_));
                    machine.etcd_is_broken |= matches!(mishap, Mishap::EtcdBreaks(_)) && slot.node.is_control_plane();
                }
            }
        }
    })
}

/// Only two control planes that must restart, or a lone one that nothing can stand in for, end so.
fn is_too_small(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::Refuse(Reason::Indispensable(_)))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_edit_is_carried_out_through_kills_and_blips(
        mut model in edited_cluster(),
        mishaps in prop::collection::vec((0..CALM, passing_mishap()), 0..=6),
    ) {
        let wanted = model.pool("cp").filter(|slot| slot.node.purpose == Purpose::Wanted).count();
        let verdict = run(&mut model, &mishaps);
        if verdict == Verdict::Done {
            model.assert_settled();
        } else {
            prop_assert!(is_too_small(&verdict) && (wanted == 2 || wanted == 1 && model.lists_machines), "{verdict:?}");
        }
    }

    #[test]
    fn after_failures_it_is_done_or_names_what_replace_then_mends(
        mut model in edited_cluster(),
        mishaps in prop::collection::vec((0..CALM, mishap()), 1..=3),
    ) {
        let mut verdict = run(&mut model, &mishaps);
        if verdict != Verdict::Done && model.has_quorum() && !is_too_small(&verdict) {
            let is_broken = |slot: &&mut Slot| slot.machine.as_ref().is_some_and(|it| it.is_dead || it.etcd_is_broken);
            let broken: Vec<_> = model.slots.iter_mut().filter(is_broken).collect();
            let (Verdict::Wait(reason) | Verdict::Refuse(reason)) = &verdict else { unreachable!() };
            prop_assert!(reason.node().is_some() && !broken.is_empty(), "{verdict:?}");
            broken.into_iter().for_each(|slot| slot.node.replacement = Some(Replacement::Asked));
            verdict = run(&mut model, &[]);
        }
        match verdict {
            Verdict::Done => model.assert_settled(),
            _ => prop_assert!(!model.has_quorum() || is_too_small(&verdict), "{verdict:?} in {:#?}", model.view()),
        }
    }
}
