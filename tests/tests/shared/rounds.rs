//! A provider driven as the SDK drives it, on machines that need not run Kubernetes.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use talos_cloud_conformance::Lab;
use talos_cloud_core::{
    ClusterId, Declared, Events, Graph, Handle, Image, KubernetesVersion, NodeName, Observed, Owner, Plugin, Provider,
    Request, Secret, Survey, TalosVersion, UserData, Values,
};
use talos_cloud_engine::Engine;
use talos_cloud_sdk::{Definition, Registry};

const PLAIN_SCHEMATIC: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";

/// Acts on the cluster `lab`, which the SDK has made.
pub struct Rounds<'a, P> {
    pub owner: Owner,
    pub version: TalosVersion,
    lab: &'a Lab,
    plugin: P,
    addresses: BTreeMap<NodeName, IpAddr>,
}

struct AnyConfig;

impl UserData for AnyConfig {
    fn of(&self, _: &NodeName, _: &Handle<IpAddr>, _: &Handle<Vec<IpAddr>>) -> Handle<Option<Secret>> {
        Handle::known(Some(Secret::new("#cloud-config")))
    }
}

impl<'a, P: Plugin + Copy + 'static> Rounds<'a, P> {
    pub fn new(lab: &'a Lab, plugin: P, cluster: &talos_cloud_sdk::Cluster) -> Result<Self> {
        let state: serde_json::Value = serde_json::from_slice(&std::fs::read(cluster.state_path())?)?;
        let id = ClusterId::new(state["id"].as_str().context("the state has no id")?)?;
        let owner = Owner::new(serde_json::from_value(state["name"].clone())?, id);
        Ok(Self { owner, version: TalosVersion::new(1, 14, 0), lab, plugin, addresses: BTreeMap::new() })
    }

    pub async fn survey(&self, keys: &str) -> Result<Survey> {
        let (provider, _, observed) = self.observe(keys).await?;
        Ok(provider.survey(&observed))
    }

    /// Returns the changes that it made, and what was declared.
    pub async fn run(&self, keys: &str) -> Result<(Vec<String>, Declared)> {
        let ((provider, engine, observed), mut graph) = (self.observe(keys).await?, Graph::default());
        let factory = self.lab.sandbox.world().factory_url().parse()?;
        let admins = talos_cloud_core::Admins::alike(&[talos_cloud_sandbox::world::DEFAULT_OPERATOR.into()]);
        let image = Image::new(self.version.clone(), PLAIN_SCHEMATIC.to_owned(), factory);
        let kubernetes = KubernetesVersion::new(1, 36, 3);
        let request = Request::new(&observed, &admins, &image, &kubernetes, &AnyConfig, &self.addresses);
        let declared = provider.declare(&request, &mut graph).await?;
        let plan = engine.plan(&graph, &observed)?;
        ensure!(plan.refusals.is_empty(), "{:?}", plan.refusals);
        engine.apply(&graph, &observed, &Values::new(&graph)).await?;
        Ok((plan.changes.iter().map(|it| format!("{:?} {} {}", it.action, it.kind, it.name)).collect(), declared))
    }

    /// Deletes a node's machine, and remembers its address.
    pub async fn remove(&mut self, keys: &str, node: &str) -> Result<()> {
        let ((provider, engine, observed), node) = (self.observe(keys).await?, NodeName::new(node)?);
        let address = provider.survey(&observed).machines.get(&node).and_then(|machine| machine.private);
        self.addresses.insert(node.clone(), address.context("it has no machine")?);
        Ok(engine.delete_parts(&provider.parts_of(&node), &observed).await?)
    }

    async fn observe(&self, keys: &str) -> Result<(Box<dyn Provider>, Engine, Observed)> {
        let (lab, owner) = (self.lab, &self.owner);
        lab.cluster("lab", keys)?;
        let definition = Definition::load(lab.path("lab.yaml"), &Registry::default().with(self.plugin), None)?;
        let provider = self.plugin.connect(definition.spec(), owner, &lab.environment).await?;
        let engine = Engine::new(provider.kinds(), owner.id.clone(), Events::default(), lab.environment.pace);
        let observed = engine.observe().await?.ours;
        Ok((provider, engine, observed))
    }
}
