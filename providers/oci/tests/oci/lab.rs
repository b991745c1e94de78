//! An emulated tenancy, and runs of the infrastructure stage against it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use aws_lc_rs::signature::RsaKeyPair;
use ipnet::IpNet;
use reqwest::Method;
use serde_json::{Value, json};
use talos_cloud_core::{
    Action, ClusterId, ClusterSpec, Declared, Environment, Error, Events, Graph, Handle, Image, NodeName, Observed,
    Owner, Plugin, Problems, Provider, Request, Result, Secret, TalosVersion, UserData, Values, yaml,
};
use talos_cloud_emulator_oci::{Oci as Emulator, Options};
use talos_cloud_emulator_world::{DEFAULT_OPERATOR, World};
use talos_cloud_engine::{Change, Engine, Extras};
use talos_cloud_http::Dialer;
use talos_cloud_oci::{Oci, signing};
use tempfile::TempDir;

pub const ONE_NODE: &str = "controlPlane: {count: 1}\nworkers: {}";
pub const TWO_NODES: &str = "controlPlane: {count: 1}\nworkers: {general: {count: 1}}";

/// A cluster file whose own keys start on line 4.
pub fn spec(keys: &str) -> ClusterSpec {
    let root = yaml::parse("test.yaml", &format!("apiVersion: talos-cloud/v1\nname: lab\nprovider: oci\n{keys}\n"));
    let mut problems = Problems::default();
    let spec = ClusterSpec::read(root.unwrap().remove(0), None, &["oci"], None, &mut problems);
    problems.finish_with(spec).unwrap()
}

#[track_caller]
pub fn assert_says(error: &Error, words: &[&str]) {
    let text = error.problems().filter_map(Error::hint).fold(error.to_string(), |text, hint| text + "\n" + hint);
    assert!(words.iter().all(|word| text.contains(word)), "expected {words:?} in: {text}");
}

pub struct Lab {
    pub world: World,
    pub cloud: Emulator,
    pub folder: TempDir,
    pub variables: BTreeMap<&'static str, String>,
    pub id: &'static str,
    pub admin_cidrs: Vec<IpNet>,
    pub image: Image,
    pub addresses: BTreeMap<NodeName, IpAddr>,
    pub events: Events,
    pub poll: Duration,
    http: reqwest::Client,
}

pub struct Run {
    pub provider: Box<dyn Provider>,
    pub observed: Observed,
    pub engine: Engine,
}

struct ForWorkers;

impl UserData for ForWorkers {
    fn of(&self, node: &NodeName, nodes: &Handle<IpAddr>, _: &Handle<Vec<IpAddr>>) -> Handle<Option<Secret>> {
        let config = (!node.as_str().contains("-cp-")).then_some("endpoint: ");
        nodes.map(move |endpoint| config.map(|start| Secret::new(format!("{start}{endpoint}"))))
    }
}

impl Lab {
    pub async fn start() -> Self {
        let (world, folder) = (World::start().await.unwrap(), tempfile::tempdir().unwrap());
        let cloud = Emulator::start(&world, folder.path(), Options::INSTANT).await.unwrap();
        cloud.record_exchanges();
        let http = Dialer::new(&Environment::default()).unwrap().http().unwrap().no_proxy().build().unwrap();
        let factory = world.factory_url().to_string();
        let registered = http.post(format!("{factory}/schematics")).body("customization: {}\n").send().await.unwrap();
        let schematic = text(&registered.json::<Value>().await.unwrap()["id"]);
        Self {
            variables: cloud.variables().unwrap().into_iter().collect(),
            id: "first",
            admin_cidrs: vec![DEFAULT_OPERATOR.into()],
            image: Image::new(TalosVersion::new(1, 14, 0), schematic, factory.parse().unwrap()),
            addresses: BTreeMap::new(),
            events: Events::default(),
            poll: Duration::from_millis(5),
            world,
            cloud,
            folder,
            http,
        }
    }

    pub async fn observe(&self, keys: &str) -> Result<Run> {
        let spec = spec(keys);
        let owner = Owner::new(spec.name.clone(), ClusterId::new(self.id)?);
        let mut environment = Environment::new(self.variables.clone().into_iter().map(|(k, v)| (k.to_owned(), v)));
        (environment.pace.poll, environment.pace.deadline) = (self.poll, Duration::from_mins(1));
        let provider = Oci.connect(&spec, &owner, &environment).await?;
        let engine = Engine::new(provider.kinds(), owner.id, self.events.clone(), environment.pace);
        Ok(Run { observed: engine.observe().await?.ours, provider, engine })
    }

    async fn prepare(&self, keys: &str) -> Result<(Run, Graph, Declared, Vec<Change>)> {
        let (run, mut graph) = (self.observe(keys).await?, Graph::default());
        let (observed, admins) = (&run.observed, &talos_cloud_core::Admins::alike(&self.admin_cidrs));
        let kubernetes = &talos_cloud_core::KubernetesVersion::new(1, 36, 3);
        let request = Request::new(observed, admins, &self.image, kubernetes, &ForWorkers, &self.addresses);
        let declared = run.provider.declare(&request, &mut graph).await?;
        let plan = run.engine.plan(&graph, observed)?;
        plan.refusals.first().cloned().map_or(Ok((run, graph, declared, plan.changes)), Err)
    }

    pub async fn plan(&self, keys: &str) -> Vec<String> {
        let describe = |change: Change| format!("{:?} {} {}", change.action, change.kind, change.name);
        self.prepare(keys).await.unwrap().3.into_iter().map(describe).collect()
    }

    /// The error with which `up` stops before its first write.
    pub async fn refusal(&self, keys: &str) -> Error {
        let before = self.writes();
        let error = self.up(keys).await.err().unwrap_or_else(|| panic!("accepted: {keys}"));
        assert_eq!(self.writes(), before, "{error}");
        error
    }

    pub async fn up(&self, keys: &str) -> Result<(Declared, Values)> {
        let (run, graph, declared, _) = self.prepare(keys).await?;
        let values = Values::new(&graph);
        run.engine.apply(&graph, &run.observed, &values).await.map(|()| (declared, values))
    }

    /// `up`, after which the plan is empty.
    pub async fn converge(&self, keys: &str) -> (Declared, Values) {
        let outcome = self.up(keys).await.unwrap();
        assert_eq!(self.plan(keys).await, [""; 0]);
        outcome
    }

    /// Deletes a node's machine, and remembers its address as the SDK does.
    pub async fn remove(&mut self, node: &str) {
        let (Run { provider, observed, engine }, node) =
            (self.observe("").await.unwrap(), NodeName::new(node).unwrap());
        self.addresses.insert(node.clone(), provider.survey(&observed).machines[&node].private.unwrap());
        provider.withdraw(&node, &observed, &self.events.start(Action::Delete, "node", &node)).await.unwrap();
        engine.delete_parts(&provider.parts_of(&node), &observed).await.unwrap();
    }

    pub async fn down(&self, keys: &str, extras: bool) -> Result<()> {
        let run = self.observe(keys).await?;
        run.engine.destroy(&run.observed, Extras { cached: extras, data: extras }).await.map(drop)
    }

    pub fn writes(&self) -> usize {
        self.world.requests().iter().filter(|request| request.write).count()
    }

    /// The bodies of the successful POSTs since the last call, by path and then by display name.
    pub fn created(&self) -> Value {
        let mut all = json!({});
        for exchange in self.cloud.take_exchanges().iter().filter(|each| each.method == "POST" && each.status < 300) {
            let body: Value = serde_json::from_slice(&exchange.request).unwrap_or_default();
            let name = text(body.get("displayName").unwrap_or(&json!("")));
            all[exchange.path.rsplit('/').next().unwrap()][name] = body;
        }
        all
    }

    pub fn kinds(&self) -> Vec<String> {
        self.cloud.inventory().into_iter().map(|item| item.kind).collect()
    }

    /// A request by somebody else with the same key. The path starts after the version.
    pub async fn call(&self, method: Method, path: &str, body: Value) -> Value {
        let variables: BTreeMap<_, _> = self.cloud.variables().unwrap().into_iter().collect();
        let (service, version) = match path.starts_with("networkLoadBalancers") {
            true => ("network-load-balancer-api", "20200501"),
            false if path.starts_with("loadBalancers") => ("iaas", "20170115"),
            false => ("iaas", "20160918"),
        };
        let origin = self.cloud.endpoint().replace("{service}", service).replace("{region}", "eu-frankfurt-1");
        let request = self.http.request(method, format!("{origin}/{version}/{path}"));
        let mut request = if body.is_null() { request } else { request.json(&body) }.build().unwrap();
        let pem = pem::parse(std::fs::read(&variables["OCI_CLI_KEY_FILE"]).unwrap()).unwrap();
        let key = RsaKeyPair::from_pkcs8(pem.contents()).unwrap();
        let id = ["TENANCY", "USER", "FINGERPRINT"].map(|name| variables[&*format!("OCI_CLI_{name}")].as_str());
        signing::sign(&mut request, &id.join("/"), &key, SystemTime::now()).unwrap();
        let reply = self.http.execute(request).await.unwrap();
        let (status, reply) = (reply.status(), reply.text().await.unwrap());
        assert!(status.is_success(), "{path}: {reply}");
        serde_json::from_str(&reply).unwrap_or_default()
    }

    /// The living one of that display name.
    pub async fn get(&self, collection: &str, name: &str) -> Value {
        let path = format!("{collection}?compartmentId={}&displayName={name}", self.cloud.tenancy());
        let list = self.call(Method::GET, &path, Value::Null).await;
        let mut items = list.get("items").unwrap_or(&list).as_array().unwrap().iter();
        items.find(|item| item["lifecycleState"] != "TERMINATED").unwrap().clone()
    }

    /// A request about the living one of that display name.
    pub async fn act(&self, method: Method, (collection, name): (&str, &str), rest: &str, body: Value) -> Value {
        let id = text(&self.get(collection, name).await["id"]);
        self.call(method, &format!("{collection}/{id}{rest}"), body).await
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.world.shut_down();
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).to_owned()
}
