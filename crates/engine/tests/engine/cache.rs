//! Clusters that need the same cached resource.

use std::collections::BTreeSet;

use talos_cloud_core::{ClusterName, Environment, Event, Observed};
use tokio::join;
use tokio::time::{Instant, sleep, timeout};

use super::*;

const BUILD: Duration = Duration::from_mins(10);

type Regions = BTreeSet<char>;

/// An image is the regions that have a copy.
#[derive(Default)]
struct Images {
    made: Mutex<BTreeMap<String, Regions>>,
    writes: Mutex<Vec<String>>,
    failure: Mutex<Option<Error>>,
    lists_lag: bool,
}

#[async_trait]
impl Resource for Images {
    const KIND: &'static str = "image";
    const LIFETIME: Lifetime = Lifetime::Cached;
    type Spec = (String, Regions);
    type State = Regions;

    async fn list(&self) -> Result<Vec<Found<Regions>>> {
        let listed = self.made.lock().unwrap().clone().into_iter().filter(|_| !self.lists_lag);
        Ok(listed.map(|(name, state)| Found::new(name, None, state)).collect())
    }

    fn diff(&self, (_, wanted): &Self::Spec, regions: &Regions) -> Diff {
        if wanted.is_subset(regions) { Diff::Same } else { Diff::Update("copy it".to_owned()) }
    }

    fn combine(&self, (name, own): &Self::Spec, (_, other): &Self::Spec) -> Option<Self::Spec> {
        Some((name.clone(), own | other))
    }

    async fn create(&self, _: &str, spec: &Self::Spec, progress: &Progress) -> Result<Regions> {
        self.update(spec, &Regions::new(), progress).await
    }

    async fn update(&self, (name, wanted): &Self::Spec, regions: &Regions, _: &Progress) -> Result<Regions> {
        self.writes.lock().unwrap().push(format!("{name} {}", String::from_iter(wanted - regions)));
        sleep(BUILD).await;
        self.failure.lock().unwrap().take().map_or(Ok(()), Err)?;
        self.made.lock().unwrap().insert(name.clone(), regions | wanted);
        Ok(regions | wanted)
    }

    async fn delete(&self, _: &Regions, _: &Progress) -> Result<()> {
        Ok(())
    }
}

#[derive(Default)]
struct Cloud {
    images: Arc<Images>,
    environment: Environment,
    notes: Arc<Mutex<Vec<String>>>,
}

impl Cloud {
    async fn plan(&self, account: &str, cluster: &str) -> Result<(Engine, Observed)> {
        let notes = self.notes.clone();
        let events = Events::new(move |event| {
            if let Event::Step { detail, .. } = event {
                notes.lock().unwrap().push(detail);
            }
        });
        let engine = Engine::new(vec![self.images.clone()], ClusterId::new(cluster)?, events, Pace::default());
        let name: ClusterName = serde_json::from_value(cluster.into()).unwrap();
        let engine = engine.sharing(&self.environment, Some(account.to_owned()), &name);
        let observed = engine.observe().await?.ours;
        Ok((engine, observed))
    }

    async fn apply(&self, (engine, observed): (Engine, Observed), image: &str, region: char) -> Result<()> {
        let mut graph = Graph::default();
        graph.declare(&self.images, image, Handle::known((image.to_owned(), Regions::from([region]))));
        engine.apply(&graph, &observed, &Values::new(&graph)).await
    }

    async fn up(&self, cluster: &str, image: &str, region: char) -> Result<()> {
        self.apply(self.plan("ours", cluster).await?, image, region).await
    }

    fn writes(&self) -> Vec<String> {
        self.images.writes.lock().unwrap().clone()
    }
}

#[tokio::test(start_paused = true)]
async fn one_image_is_built_once_though_lists_lag_and_another_beside_it() {
    let cloud = Cloud { images: Arc::new(Images { lists_lag: true, ..Images::default() }), ..Cloud::default() };
    let (start, late) = (Instant::now(), cloud.plan("ours", "late").await.unwrap());
    tokio::try_join!(cloud.up("a", "old", 'x'), cloud.up("b", "old", 'x'), cloud.up("c", "new", 'x')).unwrap();
    cloud.apply(late, "old", 'x').await.unwrap();
    assert_eq!(cloud.writes(), ["old x", "new x"]);
    assert_eq!(start.elapsed(), BUILD);
    assert!(cloud.notes.lock().unwrap().contains(&"waiting for the cluster a, which is making it".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn another_account_builds_its_own() {
    let cloud = Cloud::default();
    let theirs = cloud.plan("theirs", "b").await.unwrap();
    tokio::try_join!(cloud.up("a", "old", 'x'), cloud.apply(theirs, "old", 'x')).unwrap();
    assert_eq!(cloud.writes(), ["old x", "old x"]);
}

#[tokio::test(start_paused = true)]
async fn one_write_serves_all_that_the_first_did_not() {
    let (cloud, start) = (Cloud::default(), Instant::now());
    let served_first = async { cloud.up("d", "old", 'x').await.map(|()| start.elapsed()) };
    let further = async {
        sleep(BUILD / 10 * 9).await;
        tokio::try_join!(cloud.up("b", "old", 'y'), cloud.up("c", "old", 'z'))
    };
    let (.., waited) = tokio::try_join!(cloud.up("a", "old", 'x'), further, served_first).unwrap();
    assert_eq!((cloud.writes(), waited), (vec!["old x".to_owned(), "old yz".to_owned()], BUILD));
}

#[tokio::test(start_paused = true)]
async fn those_who_wait_fail_with_the_builders_cause_and_a_later_run_tries_again() {
    let cloud = Cloud::default();
    *cloud.images.failure.lock().unwrap() = Some(Error::permanent("no such schematic").with_hint("check it"));
    let (first, second) = join!(cloud.up("a", "old", 'x'), cloud.up("b", "old", 'x'));
    assert_eq!(first.unwrap_err().message(), "image old: no such schematic");
    let error = second.unwrap_err();
    assert_eq!(error.message(), "image old: the cluster a could not make it: no such schematic");
    assert_eq!(error.hint(), Some("check it"));
    cloud.up("b", "old", 'x').await.unwrap();
    assert_eq!(cloud.writes().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn after_a_cancelled_builder_the_next_looks_and_takes_over() {
    for (left, writes) in [(None, 2), (Some(Regions::from(['x'])), 1)] {
        let cloud = Cloud::default();
        let cancelled = async {
            timeout(BUILD / 10 * 9, cloud.up("a", "old", 'x')).await.unwrap_err();
            cloud.images.made.lock().unwrap().extend(left.map(|regions| ("old".to_owned(), regions)));
        };
        join!(cancelled, cloud.up("b", "old", 'x')).1.unwrap();
        assert_eq!(cloud.writes().len(), writes);
    }
}

#[tokio::test(start_paused = true)]
async fn the_wait_has_a_deadline_and_says_for_whom() {
    let cloud = Cloud::default();
    let cancelled = timeout(BUILD / 10 * 9, cloud.up("a", "old", 'x'));
    let (.., third) = join!(biased; cancelled, cloud.up("b", "old", 'x'), cloud.up("c", "old", 'x'));
    let expected = "image old: not done after 900 s; last seen: waiting for the cluster b, which is making it";
    assert_eq!(third.unwrap_err().message(), expected);
}

#[tokio::test(start_paused = true)]
async fn an_image_that_was_deleted_since_is_built_again() {
    let cloud = Cloud::default();
    cloud.up("a", "old", 'x').await.unwrap();
    cloud.images.made.lock().unwrap().clear();
    cloud.up("b", "old", 'x').await.unwrap();
    assert_eq!(cloud.writes().len(), 2);
}
