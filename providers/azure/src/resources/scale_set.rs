//! The scale sets of autoscaled pools. Their counts are the autoscaler's, so after the first PUT they are only patched.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use serde_json::{Value, json};
use talos_cloud_core::{Diff, Error, Found, Lifetime, Machine, NodeName, Progress, Resource, Result};

use super::launch::{Launches, Remains};
use super::part::Wanted;
use crate::account::Account;
use crate::arm::{Id, Life, Record, covers, types};
use crate::tags::{self, Tags};

/// Starts the tags that tell the autoscaler what a node of an empty set would be like.
pub const TEMPLATE_TAG: &str = "k8s.io_cluster-autoscaler_node-template_";
const IMAGE: &str = "/virtualMachineProfile/storageProfile/imageReference";
const INTERFACE: &str = "/virtualMachineProfile/networkProfile/networkInterfaceConfigurations/0/properties";

#[derive(Clone)]
pub struct Model {
    pub wanted: Wanted,
    /// That one, and then the same in each size that can stand in for it.
    pub launches: Launches,
    /// Beside those that everything has.
    pub tags: Tags,
}

#[derive(Clone)]
pub struct ScaleSet {
    pub record: Record,
    /// By hostname.
    pub machines: BTreeMap<NodeName, Machine>,
}

pub struct ScaleSets(pub Arc<Account>);

#[async_trait]
impl Resource for ScaleSets {
    const KIND: &'static str = "scale set";
    const LIFETIME: Lifetime = Lifetime::Machine;
    const PATIENCE: u32 = 3;
    type Spec = Model;
    type State = ScaleSet;

    async fn list(&self) -> Result<Vec<Found<ScaleSet>>> {
        let sets = self.0.settings.pools().filter_map(|pool| pool.spec.autoscale.as_ref());
        let names = sets.map(|set| set.template.name.to_string()).collect();
        let listed = self.0.observe(Self::KIND, types::SCALE_SET, names).await?;
        try_join_all(listed.into_iter().map(|record| self.found(record))).await
    }

    async fn find(&self, name: &str) -> Result<Option<Found<ScaleSet>>> {
        let Some(record) = self.0.arm.get(&self.0.id(types::SCALE_SET, name)).await? else { return Ok(None) };
        self.found(record).await.map(Some)
    }

    /// A set is Updating whenever it scales, and Failed after one machine has failed. Both are the autoscaler's care.
    fn diff(&self, model: &Model, ScaleSet { record, .. }: &ScaleSet) -> Diff {
        if matches!(record.life(), Life::Creating | Life::Deleting) {
            return Diff::Update(record.activity());
        }
        let is_same = |pointer: &str| covers(at(&record.properties, pointer), at(model.wanted.properties(), pointer));
        if !is_same(&format!("{INTERFACE}/networkSecurityGroup")) || !is_same(&format!("{INTERFACE}/ipConfigurations"))
        {
            let error = Error::refused("the file gives it another subnet, security group or load balancer than it has");
            return Diff::Refuse(error.with_hint("`subnets` and `ingress` are fixed on a scale set: add a new pool"));
        }
        let changes = [
            ("size", model.allows_size(record)),
            ("image", is_same(IMAGE)),
            ("config", record.tags.get(tags::CONFIG) == model.tags.get(tags::CONFIG)),
        ];
        let changes: Vec<_> = changes.into_iter().filter(|(_, is_same)| !is_same).map(|(what, _)| what).collect();
        let tags = self.tags(model, record);
        if !changes.is_empty() {
            Diff::Update(format!("the {} of its future machines", changes.join(" and ")))
        } else if !record.tags.include(&tags) || !tags.include(&record.tags) {
            Diff::Update("its bounds or tags".to_owned())
        } else {
            Diff::Same
        }
    }

    async fn create(&self, name: &str, model: &Model, progress: &Progress) -> Result<ScaleSet> {
        let (account, id) = (&self.0, self.0.id(types::SCALE_SET, name));
        let tags = account.tags().with_all(&model.tags);
        let record = match account.claim(Self::KIND, &id, progress).await? {
            Some(record) => record,
            None => model.launches.run(account, &id, &tags, || self.remains(&id), progress).await?,
        };
        Ok(self.found(record).await?.state)
    }

    async fn update(&self, model: &Model, ScaleSet { record, .. }: &ScaleSet, progress: &Progress) -> Result<ScaleSet> {
        if matches!(record.life(), Life::Creating | Life::Deleting) {
            return self.create(&record.name(), model, progress).await;
        }
        let (properties, size) = (model.wanted.properties(), &model.wanted.body["sku"]["name"]);
        let mut patch = json!({"tags": self.tags(model, record), "properties": {"virtualMachineProfile": {
            "storageProfile": {"imageReference": at(properties, IMAGE)},
            "osProfile": {"customData": at(properties, "/virtualMachineProfile/osProfile/customData")},
        }}});
        if !model.allows_size(record) {
            patch["sku"] = json!({"name": size});
        }
        Ok(self.found(self.0.arm.patch(&record.id, &patch, progress).await?).await?.state)
    }

    fn loss(&self, set: &ScaleSet) -> String {
        format!("with its machines: {}", set.machines.len())
    }

    async fn delete(&self, set: &ScaleSet, progress: &Progress) -> Result<()> {
        self.0.remove(&set.record, progress).await
    }
}

impl ScaleSets {
    /// Others' tags stay, but not those of labels and taints that the pool has lost.
    fn tags(&self, model: &Model, record: &Record) -> Tags {
        let mut tags = record.tags.clone();
        let is_derived = |rest: &str| rest.starts_with("label_") || rest.starts_with("taint_");
        tags.0.retain(|key, _| !key.strip_prefix(TEMPLATE_TAG).is_some_and(is_derived));
        tags.with_all(&self.0.tags()).with_all(&model.tags)
    }

    /// A set that got some of its machines stays, as they may have joined the cluster.
    async fn remains(&self, id: &Id) -> Result<Remains> {
        let Some(set) = self.0.arm.get(id).await? else { return Ok(Remains::Nothing) };
        let instances = self.0.arm.records(&id.join("virtualMachines")).await?;
        let have_all_failed = instances.iter().chain([&set]).all(|it| it.life() == Life::Failed);
        Ok(if self.0.owns(&set) && have_all_failed { Remains::Wreck } else { Remains::Running })
    }

    async fn found(&self, record: Record) -> Result<Found<ScaleSet>> {
        let (instances, interfaces) = (record.id.join("virtualMachines"), record.id.join("networkInterfaces"));
        let (instances, interfaces) =
            futures::try_join!(self.0.arm.records(&instances), self.0.arm.records(&interfaces))?;
        let address =
            |nic: &Record| Some((Id::referred_by(&nic.properties["virtualMachine"])?, nic.private_address()?));
        let addresses: HashMap<_, _> = interfaces.iter().filter_map(address).collect();
        let machine = |instance: &Record| {
            let private = addresses.get(&instance.id).copied();
            let name = NodeName::new(instance.text("/osProfile/computerName").to_lowercase()).ok()?;
            Some((name, Machine::new(instance.text("/vmId"), Vec::new(), private)))
        };
        let machines =
            instances.iter().filter(|instance| instance.life() != Life::Deleting).filter_map(machine).collect();
        Ok(Found::new(record.name(), record.tags.owner(), ScaleSet { record, machines }))
    }
}

impl Model {
    fn allows_size(&self, set: &Record) -> bool {
        self.launches.bodies.iter().any(|launch| covers(&set.sku["name"], &launch.body["sku"]["name"]))
    }
}

fn at<'a>(value: &'a Value, pointer: &str) -> &'a Value {
    value.pointer(pointer).unwrap_or(&Value::Null)
}
