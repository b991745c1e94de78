//! An emulated project, and runs of the infrastructure stage against it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use reqwest::Method;
use serde_json::{Value, json};
use talos_cloud_core::{
    Admins, ClusterId, ClusterSpec, Declared, Environment, Error, Events, Graph, Handle, Image, NodeName, Observed,
    Owner, Plugin, Problems, Provider, Request, Result, Secret, Survey, TalosVersion, UserData, Values, yaml,
};
use talos_cloud_emulator_hetzner::{Hetzner as Emulator, Options};
use talos_cloud_emulator_world::{DEFAULT_OPERATOR, Effect, Fault, World};
use talos_cloud_engine::{Changes, Engine};
use talos_cloud_hetzner::Hetzner;
use talos_cloud_http::Dialer;

pub const SIX_NODES: &str = "";
pub const ONE_NODE: &str = "controlPlane: {count: 1}\nworkers: {}";
pub const POLL: Duration = Duration::from_millis(10);

/// A cluster file whose own keys start on line 4.
pub fn spec(name: &str, keys: &str) -> ClusterSpec {
    let text = format!("apiVersion: talos-cloud/v1\nname: {name}\nprovider: hetzner\n{keys}\n");
    let mut problems = Problems::default();
    let spec =
        ClusterSpec::read(yaml::parse("test.yaml", &text).unwrap().remove(0), None, &["hetzner"], None, &mut problems);
    problems.finish_with(spec).unwrap()
}

#[track_caller]
pub fn assert_says(error: &Error, words: &[&str]) {
    let hints: Vec<_> = error.problems().filter_map(Error::hint).collect();
    let text = format!("{error}\n{}", hints.join("\n"));
    assert!(words.iter().all(|word| text.contains(word)), "expected {words:?} in: {text}");
}

pub fn fault(effect: Effect, method: &str, path: &str) -> Fault {
    Fault { method: Some(method.into()), path: Some(path.into()), writes_only: false, ..Fault::new(effect) }
}

pub struct Lab {
    pub world: World,
    pub cloud: Emulator,
    pub name: &'static str,
    /// In place of the one that follows from the name.
    pub id: Option<&'static str>,
    pub variables: BTreeMap<&'static str, String>,
    pub admin_cidrs: Vec<IpNet>,
    pub kubernetes_cidrs: Option<Vec<IpNet>>,
    pub image: Image,
    pub addresses: BTreeMap<NodeName, IpAddr>,
    pub poll: Duration,
    pub deadline: Duration,
    http: reqwest::Client,
}

pub struct Planned {
    pub engine: Engine,
    pub observed: Observed,
    pub graph: Graph,
    pub declared: Declared,
    pub changes: Changes,
}

impl Planned {
    pub fn lines(&self) -> Vec<String> {
        self.changes
            .changes
            .iter()
            .map(|change| format!("{:?} {} {}", change.action, change.kind, change.name))
            .collect()
    }

    pub async fn apply(&self) -> Result<Values> {
        let values = Values::new(&self.graph);
        self.engine.apply(&self.graph, &self.observed, &values).await.map(|()| values)
    }
}

struct ForWorkers;

impl UserData for ForWorkers {
    fn of(&self, node: &NodeName, nodes: &Handle<IpAddr>, _: &Handle<Vec<IpAddr>>) -> Handle<Option<Secret>> {
        let is_worker = !node.as_str().contains("-cp-");
        nodes.map(move |endpoint| is_worker.then(|| Secret::new(format!("endpoint: {endpoint}"))))
    }
}

impl Lab {
    pub async fn start() -> Self {
        let world = World::start().await.unwrap();
        let cloud = Emulator::start(&world, Options::INSTANT).await.unwrap();
        let http = Dialer::new(&Environment::default()).unwrap().http().unwrap().no_proxy().build().unwrap();
        let posted = http.post(format!("{}/schematics", world.factory_url())).body("customization: {}\n").send();
        let schematic = posted.await.unwrap().json::<Value>().await.unwrap()["id"].as_str().unwrap().to_owned();
        Self {
            name: "lab",
            id: None,
            variables: BTreeMap::from([
                ("HCLOUD_TOKEN", cloud.token().to_owned()),
                ("HCLOUD_ENDPOINT", cloud.endpoint().to_owned()),
                ("TALOS_CLOUD_PROXY", format!("socks5://{}", world.operator(DEFAULT_OPERATOR).unwrap().proxy)),
            ]),
            admin_cidrs: vec![DEFAULT_OPERATOR.into()],
            kubernetes_cidrs: None,
            image: Image::new(TalosVersion::new(1, 14, 0), schematic, world.factory_url().parse().unwrap()),
            addresses: BTreeMap::new(),
            poll: POLL,
            deadline: Duration::from_mins(2),
            world,
            cloud,
            http,
        }
    }

    /// A project that holds the x86 snapshot and nothing else.
    pub async fn with_cached_image() -> Self {
        let lab = Self::start().await;
        lab.up(ONE_NODE).await.unwrap();
        lab.down(false).await.unwrap();
        lab
    }

    pub async fn connect(&self, keys: &str) -> Result<(Box<dyn Provider>, Engine)> {
        let spec = spec(self.name, keys);
        let id = self.id.map_or_else(|| format!("id-of-{:.9}", spec.name.prefix()), str::to_owned);
        let owner = Owner::new(spec.name.clone(), ClusterId::new(id)?);
        let mut environment =
            Environment::new(self.variables.iter().map(|(name, value)| (name.to_string(), value.clone())));
        (environment.pace.poll, environment.pace.deadline) = (self.poll, self.deadline);
        let provider = Hetzner.connect(&spec, &owner, &environment).await?;
        let engine = Engine::new(provider.kinds(), owner.id, Events::default(), environment.pace);
        Ok((provider, engine))
    }

    /// Also checks that planning writes nothing.
    pub async fn plan(&self, keys: &str) -> Result<Planned> {
        let writes = self.writes();
        let (provider, engine) = self.connect(keys).await?;
        let (observed, mut graph) = (engine.observe().await?.ours, Graph::default());
        let mut admins = Admins::alike(&self.admin_cidrs);
        admins.kubernetes = self.kubernetes_cidrs.as_ref().unwrap_or(&self.admin_cidrs).clone();
        let kubernetes = talos_cloud_core::KubernetesVersion::new(1, 36, 3);
        let request = Request::new(&observed, &admins, &self.image, &kubernetes, &ForWorkers, &self.addresses);
        let declared = provider.declare(&request, &mut graph).await;
        assert_eq!(self.writes(), writes);
        let (declared, changes) = (declared?, engine.plan(&graph, &observed)?);
        match changes.refusals.first() {
            Some(refusal) => Err(refusal.clone()),
            None => Ok(Planned { engine, observed, graph, declared, changes }),
        }
    }

    pub async fn refusal(&self, keys: &str) -> Error {
        self.plan(keys).await.err().unwrap()
    }

    pub async fn up(&self, keys: &str) -> Result<Planned> {
        let planned = self.plan(keys).await?;
        planned.apply().await.map(|_| planned)
    }

    /// Runs `up` until the fault holds a request, and kills it there.
    pub async fn kill_up_at(&self, keys: &str, fault: Fault) {
        self.world.arm(fault);
        tokio::select! {
            _ = self.world.held() => self.world.clear_faults(),
            outcome = self.up(keys) => panic!("the run ended before the fault: {:?}", outcome.err()),
        }
    }

    pub async fn down(&self, images: bool) -> Result<()> {
        let (_, engine) = self.connect("").await?;
        engine
            .destroy(&engine.observe().await?.ours, talos_cloud_engine::Extras { cached: images, data: false })
            .await
            .map(drop)
    }

    /// Deletes a node's machine, and remembers its address as the SDK does.
    pub async fn remove(&mut self, node: &str) {
        let (provider, engine) = self.connect("").await.unwrap();
        let (node, observed) = (NodeName::new(node).unwrap(), engine.observe().await.unwrap().ours);
        self.addresses.insert(node.clone(), provider.survey(&observed).machines[&node].private.unwrap());
        engine.delete_parts(&provider.parts_of(&node), &observed).await.unwrap();
    }

    pub async fn survey(&self) -> Survey {
        let (provider, engine) = self.connect("").await.unwrap();
        provider.survey(&engine.observe().await.unwrap().ours)
    }

    pub async fn private_addresses(&self) -> BTreeMap<String, String> {
        let machines = self.survey().await.machines.into_iter();
        machines.filter_map(|(name, machine)| Some((name.to_string(), machine.private?.to_string()))).collect()
    }

    pub fn requests(&self) -> usize {
        self.world.requests().iter().filter(|request| request.service == "hetzner").count()
    }

    pub fn writes(&self) -> usize {
        self.world.requests().iter().filter(|request| request.write).count()
    }

    /// The sorted names of what exists of a kind.
    pub fn names(&self, kind: &str) -> Vec<String> {
        let mut names: Vec<_> =
            self.cloud.inventory().into_iter().filter(|item| item.kind == kind).map(|item| item.name).collect();
        names.sort();
        names
    }

    /// A request by someone else with the project's token.
    pub async fn call(&self, method: Method, path: &str, body: Value) -> Value {
        let request =
            self.http.request(method, format!("{}/{path}", self.cloud.endpoint())).bearer_auth(self.cloud.token());
        let reply = if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
        let (status, text) = (reply.status(), reply.text().await.unwrap());
        assert!(status.is_success(), "{path}: {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }

    pub async fn get(&self, collection: &str, name: &str) -> Value {
        self.call(Method::GET, &format!("{collection}?name={name}"), Value::Null).await[collection][0].clone()
    }

    pub async fn act(&self, collection: &str, name: &str, command: &str, body: Value) {
        let id = self.get(collection, name).await["id"].clone();
        self.call(Method::POST, &format!("{collection}/{id}/actions/{command}"), body).await;
    }

    pub async fn delete(&self, collection: &str, name: &str) {
        let id = self.get(collection, name).await["id"].clone();
        self.call(Method::DELETE, &format!("{collection}/{id}"), Value::Null).await;
    }

    pub async fn add_stranger(&self, name: &str) {
        let server = json!({"name": name, "server_type": "cpx22", "image": "debian-13", "location": "fsn1"});
        self.call(Method::POST, "servers", server).await;
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.world.shut_down();
    }
}
