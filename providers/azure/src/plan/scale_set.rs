//! An autoscaled pool's scale set.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::Value;
use talos_cloud_core::spec::Autoscale;
use talos_cloud_core::{Error, Handle, Result, Secret};

use super::Planner;
use super::nodes::Batch;
use super::sku::Offer;
use crate::resources::part::Wanted;
use crate::resources::scale_set::{Model, ScaleSets, TEMPLATE_TAG};
use crate::tags::{self, Tags};

impl Planner<'_> {
    pub(super) fn scale_set(&mut self, batch: &Batch<'_>, bounds: &Autoscale) -> Result<()> {
        let (offer, boot) = self.boot(batch, &bounds.template)?;
        let tags = self.autoscaler_tags(batch, bounds, &offer)?;
        let (name, region, count) = (bounds.template.name.clone(), batch.site.region.name.clone(), bounds.min);
        let interface: Value = batch.plug.properties(None);
        let fits = |other: &&Offer| offer.zones.iter().all(|zone| other.zones.contains(zone));
        let in_same_zones = |other: &Offer| Offer { zones: offer.zones.clone(), ..other.clone() };
        let offers: Vec<_> = batch.offers.iter().filter(fits).map(in_same_zones).collect();
        let model = boot.zip(&Handle::all(batch.needs.clone())).map(move |(boot, _)| {
            let config = digest(&SHA256, boot.user_data.as_ref().map_or("", Secret::expose).as_bytes());
            let tags = tags.clone().with(tags::CONFIG, hex::encode(&config.as_ref()[..8]));
            let wanted =
                |offer| Wanted { region: region.clone(), body: boot.scale_set(&name, offer, count, &interface) };
            let tags = tags.with(tags::IMAGE, boot.image.parent().name().to_lowercase());
            Model { wanted: wanted(&offer), launches: offers.iter().map(wanted).collect(), tags }
        });
        self.graph.declare(&Arc::new(ScaleSets(self.account.clone())), bounds.template.name.as_str(), model);
        Ok(())
    }

    /// The autoscaler finds a set by its tags, and learns from them what a node of an empty one would be like.
    fn autoscaler_tags(&self, batch: &Batch<'_>, bounds: &Autoscale, offer: &Offer) -> Result<Tags> {
        let pool = &batch.pool.spec;
        let key = |what: &str, key: &str| format!("{TEMPLATE_TAG}{what}_{}", key.replace('_', "~2").replace('/', "_"));
        let mut tags = Tags::default()
            .with("cluster-autoscaler-enabled", true)
            .with("cluster-autoscaler-name", &self.account.owner.id)
            .with("min", bounds.min)
            .with("max", bounds.max)
            .with(&key("label", "kubernetes.io/arch"), offer.architecture);
        for (label, value) in &pool.labels {
            tags = tags.with(&key("label", label.as_str()), value.as_str());
        }
        for taint in &pool.taints {
            tags = tags.with(&key("taint", taint.key.as_str()), format!("{}:{}", taint.value.as_str(), taint.effect));
        }
        // The image and the config have one each.
        if tags.0.len() + self.account.tags().0.len() + 2 > tags::LIMIT {
            let error = Error::input("a scale set has a tag for each label and taint, and Azure allows 50 tags in all");
            return Err(error.at(&pool.place));
        }
        Ok(tags)
    }
}
