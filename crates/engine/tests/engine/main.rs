//! The engine against a driver whose cloud is a map. Time is simulated.
#![cfg(test)]

mod cache;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use talos_cloud_core::{
    ClusterId, Diff, Error, ErrorClass, Events, Found, Graph, Handle, Lifetime, Pace, Progress, Resource, Result,
    Values,
};
use talos_cloud_engine::{Engine, Extras};

/// A thing's spec is the seconds that making it takes.
#[derive(Default)]
struct Things {
    owners: Mutex<BTreeMap<String, &'static str>>,
    log: Mutex<Vec<String>>,
    /// For the next creates: the error, and who owns the name afterwards.
    failures: Mutex<VecDeque<(ErrorClass, Option<&'static str>)>>,
}

#[async_trait]
impl Resource for Things {
    const KIND: &'static str = "thing";
    type Spec = u64;
    type State = String;

    async fn list(&self) -> Result<Vec<Found<String>>> {
        let found =
            |(name, owner): (&String, &&str)| Found::new(name.clone(), ClusterId::new(*owner).ok(), name.clone());
        Ok(self.owners.lock().unwrap().iter().map(found).collect())
    }

    fn diff(&self, _: &u64, _: &String) -> Diff {
        Diff::Same
    }

    async fn create(&self, name: &str, seconds: &u64, progress: &Progress) -> Result<String> {
        self.log.lock().unwrap().push(format!("start {name}"));
        let failure = self.failures.lock().unwrap().pop_front();
        if let Some((class, owner)) = failure {
            self.owners.lock().unwrap().extend(owner.map(|owner| (name.to_owned(), owner)));
            return Err(Error::new(class, "the cloud's words"));
        }
        progress.note("still at 40%");
        tokio::time::sleep(Duration::from_secs(*seconds)).await;
        self.owners.lock().unwrap().insert(name.to_owned(), "us");
        self.log.lock().unwrap().push(format!("end {name}"));
        Ok(name.to_owned())
    }

    async fn update(&self, _: &u64, state: &String, _: &Progress) -> Result<String> {
        Ok(state.clone())
    }

    async fn delete(&self, name: &String, _: &Progress) -> Result<()> {
        self.owners.lock().unwrap().remove(name);
        Ok(())
    }
}

async fn apply(things: &Arc<Things>, declare: impl FnOnce(&mut Graph)) -> Result<()> {
    let engine = Engine::new(vec![things.clone()], ClusterId::new("us")?, Events::default(), Pace::default());
    let mut graph = Graph::default();
    declare(&mut graph);
    engine.apply(&graph, &engine.observe().await?.ours, &Values::new(&graph)).await
}

async fn apply_one(failures: &[(ErrorClass, Option<&'static str>)], seconds: u64) -> (Result<()>, Vec<String>) {
    let things = Arc::new(Things { failures: Mutex::new(failures.iter().copied().collect()), ..Things::default() });
    let outcome = apply(&things, |graph| _ = graph.declare(&things, "a", Handle::known(seconds))).await;
    (outcome, things.log.lock().unwrap().clone())
}

#[tokio::test(start_paused = true)]
async fn a_step_waits_for_its_own_inputs_only() {
    let things = Arc::<Things>::default();
    let outcome = apply(&things, |graph| {
        let quick = graph.declare(&things, "quick", Handle::known(1));
        graph.declare(&things, "slow", Handle::known(60));
        graph.declare(&things, "dependent", quick.map(|_| 1));
    });
    outcome.await.unwrap();
    let expected = ["start quick", "start slow", "end quick", "start dependent", "end dependent", "end slow"];
    assert_eq!(*things.log.lock().unwrap(), expected);
}

#[tokio::test(start_paused = true)]
async fn after_a_failure_running_steps_end_and_no_other_starts() {
    let things = Arc::<Things>::default();
    let outcome = apply(&things, |graph| {
        let quick = graph.declare(&things, "quick", Handle::known(1));
        let slow = graph.declare(&things, "slow", Handle::known(60));
        graph.declare(&things, "failing", quick.try_map(|_| Err(Error::permanent("no"))));
        graph.declare(&things, "later", slow.map(|_| 1));
    });
    assert_eq!(outcome.await.unwrap_err().message(), "no");
    assert_eq!(*things.log.lock().unwrap(), ["start quick", "start slow", "end quick", "end slow"]);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_may_have_worked_is_repeated_only_if_it_did_not() {
    assert_eq!(apply_one(&[(ErrorClass::Ambiguous, Some("us"))], 1).await.1, ["start a"]);
    assert_eq!(apply_one(&[(ErrorClass::Ambiguous, None)], 1).await.1, ["start a", "start a", "end a"]);
}

#[tokio::test(start_paused = true)]
async fn a_strangers_resource_is_never_taken_over() {
    let error = apply_one(&[(ErrorClass::Conflict, Some("them"))], 1).await.0.unwrap_err();
    assert_eq!(error.message(), "thing a: the name is taken by something that this cluster did not make");
}

#[tokio::test(start_paused = true)]
async fn failures_are_retried_a_few_times_and_permanent_ones_never() {
    assert_eq!(apply_one(&[(ErrorClass::Transient, None); 50], 1).await.1.len(), 9);
    assert_eq!(apply_one(&[(ErrorClass::Permanent, None)], 1).await.1.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_reports_what_was_last_seen() {
    let error = apply_one(&[], 3600).await.0.unwrap_err();
    assert_eq!(error.message(), "thing a: not done after 900 s; last seen: still at 40%");
}

#[tokio::test(start_paused = true)]
async fn what_is_ours_and_undeclared_is_deleted_and_the_rest_stays() {
    let things = things_of(&[("old", "us"), ("theirs", "them")]);
    apply(&things, |_| {}).await.unwrap();
    assert_eq!(names(&things), ["theirs"]);
}

#[tokio::test(start_paused = true)]
async fn a_spared_resource_stays_although_it_is_undeclared() {
    let things = things_of(&[("old", "us"), ("spared", "us")]);
    apply(&things, |graph| graph.spare(Things::KIND, "spared")).await.unwrap();
    assert_eq!(names(&things), ["spared"]);
}

#[tokio::test(start_paused = true)]
async fn volumes_outlive_their_cluster_and_go_only_on_request_unless_another_needs_them() {
    let machines = things_of(&[("ours", "us"), ("twin", "living")]);
    let volumes = things_of(&[("inherited", "dead"), ("ours", "us"), ("shared", "us"), ("twins", "living")]);
    let kinds = vec![Arc::new(Volumes(volumes.clone())) as _, machines.clone() as _];
    let engine = Engine::new(kinds, ClusterId::new("us").unwrap(), Events::default(), Pace::default());

    engine.destroy(&engine.observe().await.unwrap().ours, Extras::default()).await.unwrap();
    assert_eq!(names(&machines), ["twin"]);
    assert_eq!(names(&volumes), ["inherited", "ours", "shared", "twins"]);

    // The living one may have taken over any of them.
    let with_data = Extras { data: true, cached: false };
    engine.destroy(&engine.observe().await.unwrap().ours, with_data).await.unwrap();
    assert_eq!(names(&volumes).len(), 4);
    machines.owners.lock().unwrap().clear();
    engine.destroy(&engine.observe().await.unwrap().ours, with_data).await.unwrap();
    assert_eq!(names(&volumes), ["shared"]);
}

fn things_of(owners: &[(&str, &'static str)]) -> Arc<Things> {
    let owners = owners.iter().map(|(name, owner)| ((*name).to_owned(), *owner));
    Arc::new(Things { owners: Mutex::new(owners.collect()), ..Things::default() })
}

fn names(things: &Things) -> Vec<String> {
    things.owners.lock().unwrap().keys().cloned().collect()
}

struct Volumes(Arc<Things>);

#[async_trait]
impl Resource for Volumes {
    const KIND: &'static str = "volume";
    const LIFETIME: Lifetime = Lifetime::Data;
    type Spec = u64;
    type State = String;

    async fn list(&self) -> Result<Vec<Found<String>>> {
        self.0.list().await
    }

    fn diff(&self, spec: &u64, name: &String) -> Diff {
        self.0.diff(spec, name)
    }

    async fn create(&self, name: &str, spec: &u64, progress: &Progress) -> Result<String> {
        self.0.create(name, spec, progress).await
    }

    async fn update(&self, spec: &u64, name: &String, progress: &Progress) -> Result<String> {
        self.0.update(spec, name, progress).await
    }

    fn needed_by(&self, name: &String) -> Option<String> {
        (name == "shared").then(|| "another machine uses it".to_owned())
    }

    async fn delete(&self, name: &String, progress: &Progress) -> Result<()> {
        self.0.delete(name, progress).await
    }
}
