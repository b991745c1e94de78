mod model;
mod properties;

use model::{Model, name};

use super::*;

/// The steps that pass the filter, with those of one batch joined by commas.
fn story(model: &Model, is_told: impl Fn(Step) -> bool) -> Vec<String> {
    let tell = |verdict: &Verdict| match verdict {
        Verdict::Steps(steps) => {
            let told = steps.iter().filter(|(_, step)| is_told(*step)).map(|(node, step)| format!("{step:?} {node}"));
            told.collect::<Vec<_>>().join(", ")
        }
        other => format!("{other:?}"),
    };
    model.log.iter().map(tell).filter(|line| !line.is_empty()).collect()
}

fn finish(model: &mut Model) {
    assert_eq!(model.run(|_, _| {}), Verdict::Done);
    model.assert_settled();
}

#[test]
fn pitfall_17_control_planes_are_drained_and_leave_etcd_before_they_are_deleted_one_at_a_time() {
    let mut model = Model::new(5, &[]);
    model.scale("cp", 3);
    finish(&mut model);
    let each =
        |node| ["Drain", "Doom", "LeaveEtcd", "DeleteMachine", "DeleteNode"].map(|step| format!("{step} {node}"));
    assert_eq!(story(&model, |_| true), [each("cp-4"), each("cp-5")].concat());
}

#[test]
fn an_extra_node_stands_in_while_each_is_rebuilt() {
    let mut model = Model::new(1, &[(2, 1)]);
    model.machines().for_each(|(_, machine)| machine.is_outdated = true);
    finish(&mut model);
    assert_eq!(
        story(&model, |step| matches!(step, Step::CreateMachine | Step::DeleteMachine)),
        [
            "CreateMachine cp-2, CreateMachine a-3",
            "DeleteMachine cp-1",
            "CreateMachine cp-1",
            "DeleteMachine cp-2",
            "DeleteMachine a-1",
            "CreateMachine a-1",
            "DeleteMachine a-2",
            "CreateMachine a-2",
            "DeleteMachine a-3",
        ]
    );
}

#[test]
fn pitfall_18_a_deleted_control_plane_loses_its_stale_member_before_it_is_made_again() {
    let mut model = Model::new(3, &[]);
    model.slot("cp-1").machine = None;
    finish(&mut model);
    let steps = ["Doom", "RemoveMember(1)", "DeleteMachine", "DeleteNode", "CreateMachine", "Configure"];
    assert_eq!(story(&model, |_| true), steps.map(|step| format!("{step} cp-1")));
}

#[test]
fn pitfall_24_talos_goes_singly_then_to_a_canary_then_in_batches_and_kubernetes_follows_in_its_order() {
    let mut model = Model::new(3, &[(5, 2)]);
    model.machines().for_each(|(_, machine)| machine.work.needs_upgrade = true);
    model.upgrade_kubernetes();
    finish(&mut model);
    let story = story(&model, |step| matches!(step, Step::Upgrade | Step::UpgradeComponent(_)));
    let singly = |step: &str| (1..=3).map(|number| format!("{step} cp-{number}")).collect::<Vec<_>>();
    let batches = |step: &str| ["S a-1", "S a-2, S a-3", "S a-4, S a-5"].map(|batch| batch.replace('S', step)).to_vec();
    let components = Component::ALL.map(|component| singly(&format!("UpgradeComponent({component:?})"))).concat();
    let last = vec!["SyncManifests".to_owned()];
    assert_eq!(
        story,
        [singly("Upgrade"), batches("Upgrade"), components, batches("UpgradeComponent(Kubelet)"), last].concat()
    );
}

#[test]
fn a_sick_member_is_named_and_no_healthy_one_leaves() {
    let mut model = Model::new(5, &[]);
    model.slot("cp-2").machine.as_mut().unwrap().etcd_is_broken = true;
    model.scale("cp", 3);
    let verdict = model.run(|_, _| {});
    assert!(matches!(&verdict, Verdict::Refuse(Reason::SickMember(node, _)) if *node == name("cp-2")), "{verdict:?}");
    assert!(model.log.is_empty());
    model.slot("cp-2").node.replacement = Some(Replacement::Asked);
    finish(&mut model);
    assert_eq!(story(&model, |step| step == Step::DeleteMachine).first().unwrap(), "DeleteMachine cp-2");
}

#[test]
fn a_canary_that_does_not_come_back_stops_the_rest() {
    let mut model = Model::new(1, &[(4, 3)]);
    model.pool("a").flat_map(|slot| &mut slot.machine).for_each(|machine| machine.work.needs_upgrade = true);
    let verdict =
        model.run(|model, _| model.machines().for_each(|(_, machine)| machine.is_dead |= machine.booting > 0));
    assert!(matches!(&verdict, Verdict::Wait(Reason::Unwell(node, _)) if *node == name("a-1")), "{verdict:?}");
    assert_eq!(story(&model, |_| true), ["Drain a-1", "Upgrade a-1"]);
}

#[test]
fn a_dead_worker_holds_back_restarts_in_its_pool_and_no_change_in_place() {
    let edited = |work| {
        let mut model = Model::new(1, &[(3, 1)]);
        model.pool("a").flat_map(|slot| &mut slot.machine).for_each(|machine| machine.work.config = Some(work));
        model.slot("a-2").machine.as_mut().unwrap().is_dead = true;
        (model.run(|_, _| {}), story(&model, |step| step != Step::Release))
    };
    assert_eq!(edited(ConfigWork::Reboot), (Verdict::Refuse(Reason::NoRoom(name("a-2"))), Vec::new()));
    let down = Verdict::Wait(Reason::Down(name("a-2"), "no answer".to_owned()));
    assert_eq!(edited(ConfigWork::InPlace), (down, vec!["Reconfigure a-1".to_owned(), "Reconfigure a-3".to_owned()]));
}

#[test]
fn another_regions_api_server_holds_back_this_regions_kubelets() {
    let mut model = Model::new(3, &[(1, 1)]);
    model.upgrade_kubernetes();
    model.slot("cp-3").node.is_in_scope = false;
    assert_eq!(model.run(|_, _| {}), Verdict::Done);
    let steps = story(&model, |step| step != Step::Release);
    assert_eq!(steps, ["UpgradeComponent(ApiServer) cp-1", "UpgradeComponent(ApiServer) cp-2"]);
}

fn steps(steps: &[(&str, Step)]) -> Verdict {
    Verdict::Steps(steps.iter().map(|(node, step)| (name(node), *step)).collect())
}

#[test]
fn named_workers_that_fall_silent_together_while_they_are_ready_go_one_at_a_time() {
    let mut view = Model::new(1, &[(3, 1)]).view();
    for worker in &mut view.nodes[1..] {
        (worker.replacement, worker.machine) = (Some(Replacement::Asked), Presence::Silent("no answer".to_owned()));
    }
    assert_eq!(next(&view), steps(&[("a-1", Step::Drain)]));
}

#[test]
fn an_alarm_on_every_member_lets_a_change_reach_only_one() {
    let mut view = Model::new(3, &[]).view();
    let alarmed = |config| Presence::Running(Running { etcd: Etcd::Alarmed, config, ..Running::default() });
    view.nodes.iter_mut().for_each(|node| node.machine = alarmed(Some(ConfigWork::InPlace)));
    assert_eq!(next(&view), steps(&[("cp-1", Step::Reconfigure)]));
    (view.nodes[0].intent, view.nodes[0].machine) = (Some(Intent::Away), alarmed(None));
    assert!(matches!(next(&view), Verdict::Wait(_)));
}

#[test]
fn a_lone_control_plane_whose_api_server_we_broke_gets_the_correction_without_a_drain() {
    let mut view = Model::new(1, &[]).view();
    let Presence::Running(running) = &mut view.nodes[0].machine else { panic!("it runs") };
    running.config = Some(ConfigWork::Reboot);
    (view.nodes[0].intent, view.nodes[0].registration) = (Some(Intent::Away), None);
    view.kubernetes_silence = Some("refused".to_owned());
    assert_eq!(next(&view), steps(&[("cp-1", Step::ReconfigureAndReboot)]));
}

#[test]
fn a_restore_waits_for_the_api_server_to_restart_its_kubelets() {
    let mut view = Model::new(1, &[]).view();
    view.nodes[0].intent = Some(Intent::Reregister);
    assert_eq!(next(&view), steps(&[("cp-1", Step::Reregister)]));
    (view.kubernetes_silence, view.nodes[0].registration) = (Some("refused".to_owned()), None);
    assert_eq!(next(&view), Verdict::Wait(Reason::KubernetesSilent("refused".to_owned())));
}
