//! Declares the images that the missing nodes boot, or checks those that the file names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use talos_cloud_core::{Architecture, Error, Graph, Handle, Result};

use super::Planner;
use super::orders::Orders;
use crate::client::{Life, Ocid};
use crate::image::{self, Boot, Image, ImageSpec, Images};
use crate::pools::architecture;
use crate::settings::ImageRoute;

pub type Boots = BTreeMap<Architecture, Handle<Boot>>;

impl Planner<'_> {
    pub(super) async fn images(
        &self,
        orders: &Orders<'_>,
        graph: &mut Graph,
        notes: &mut Vec<String>,
    ) -> Result<Boots> {
        let mut shapes = BTreeMap::<_, BTreeSet<_>>::new();
        for (offer, _) in orders.offers.values().flatten() {
            shapes.entry(architecture(&offer.shape)).or_default().insert(offer.shape.clone());
        }
        let driver = Arc::new(Images::new(self.account));
        let mut boots = Boots::new();
        for (architecture, shapes) in shapes {
            if let Some(id) = self.settings.images.get(&architecture) {
                let place = self.spec.place_in_block(&["images", &architecture.to_string()]);
                let boot = self.existing_image(id, &shapes).await;
                let boot = boot.map_err(|error| error.context(format_args!("image {id}")).at(place))?;
                boots.insert(architecture, Handle::known(boot));
                continue;
            }
            let route = self.settings.image_route;
            let spec = ImageSpec { source: self.request.image.clone(), architecture, route, shapes };
            if self.observed.get::<Images>(&spec.name()).is_none() {
                if route == ImageRoute::Vmdk {
                    image::check_converter()
                        .await
                        .map_err(|error| error.at(self.spec.place_in_block(&["imageRoute"])))?;
                }
                notes.push(format!(
                    "The {architecture} image passes through this machine and a temporary bucket, and its import can \
                     take half an hour. It is kept for later clusters and billed by size."
                ));
            }
            let firmware = Some(spec.firmware());
            let image = graph.declare(&driver, spec.name(), Handle::known(spec));
            boots.insert(architecture, image.map(move |image| Boot { image: image.record.id, firmware }));
        }
        Ok(boots)
    }

    async fn existing_image(&self, id: &Ocid, shapes: &BTreeSet<String>) -> Result<Boot> {
        let client = &self.account.client;
        let unseen = || Error::input(format!("it is not in {}, or the user may not see it", client.region()));
        let image = client.look::<Image>(id).await?.ok_or_else(unseen)?;
        if image.life() != Life::Ready {
            return Err(Error::input(image.status()));
        }
        if let Some(shape) = shapes.difference(&image::shapes(self.account, id).await?).next() {
            return Err(Error::input(format!("{shape} is not among its compatible shapes")).with_hint(
                "if the architecture is right, add it with `oci compute image-shape-compatibility-entry add`",
            ));
        }
        Ok(Boot { image: id.clone(), firmware: None })
    }
}
