//! The image for each architecture that new machines have, in each region where they are made.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use talos_cloud_core::{Architecture, Error, Handle, Resource, Result};

use super::Planner;
use super::catalogue::Stock;
use super::existing::must_exist;
use crate::arm::{Id, Life};
use crate::image::{Galleries, Gallery, Images, Publication, Uploads, architecture_name, is_in};
use crate::settings::{RegionName, RegionSettings};

impl Planner<'_> {
    pub(super) async fn images(
        &mut self,
        stocks: &[(&RegionSettings, Stock)],
    ) -> Result<BTreeMap<Architecture, Handle<Id>>> {
        let mut needed = BTreeMap::<_, BTreeSet<_>>::new();
        for (region, stock) in stocks {
            for offer in stock.offers.values().flatten() {
                needed.entry(offer.architecture).or_default().insert(region.name.clone());
            }
        }
        let (mut images, mut gallery) = (BTreeMap::new(), None);
        for (architecture, regions) in needed {
            let image = match self.account.settings.images.get(&architecture) {
                Some(id) => {
                    let place = self.spec.place_in_block(&["images", &architecture.to_string()]);
                    self.check_image(id, architecture, &regions).await.map_err(|error| error.at(place))?;
                    Handle::known(id.clone())
                }
                None => {
                    let gallery = match &gallery {
                        Some(gallery) => gallery,
                        None => gallery.insert(self.gallery().await?),
                    };
                    self.publish(gallery, architecture, regions)
                }
            };
            images.insert(architecture, image);
        }
        Ok(images)
    }

    async fn gallery(&mut self) -> Result<Handle<Gallery>> {
        let settings = &self.account.settings;
        if let Some(id) = &settings.gallery {
            let record =
                must_exist(self.account, id).await.map_err(|error| error.at(self.spec.place_in_block(&["gallery"])))?;
            return Ok(Handle::known(Gallery { id: id.clone(), region: record.location }));
        }
        let driver = Arc::new(Galleries(self.account.clone()));
        Ok(self
            .graph
            .declare(&driver, Galleries::NAME, Handle::known(settings.home.clone()))
            .map(|cache| cache.gallery))
    }

    fn publish(
        &mut self,
        gallery: &Handle<Gallery>,
        architecture: Architecture,
        regions: BTreeSet<RegionName>,
    ) -> Handle<Id> {
        let name = Images::name(self.request.image, architecture);
        let version = self.request.observed.get::<Images>(&name).and_then(|image| image.version.as_ref());
        // An interrupted run's version is still being copied from that disk.
        let upload = Uploads(self.account.clone()).name(architecture);
        let is_copying = version.is_some_and(|version| version.life() == Life::Creating);
        let has_old_upload = is_copying && self.request.observed.get::<Uploads>(&upload).is_some();
        if is_copying {
            self.graph.spare(Uploads::KIND, upload);
        }
        let url = self.request.image.url(&format!("azure-{architecture}.vhd.xz"));
        let sizes = self.account.settings.regions.iter().map(|region| region.nodes(|_| true).len());
        let machines = sizes.max().unwrap_or_default();
        let spec = gallery.zip(&self.group).map(move |(gallery, ())| Publication {
            gallery,
            architecture,
            url: url.clone(),
            regions: regions.clone(),
            machines,
            has_old_upload,
        });
        self.graph.declare(&Arc::new(Images(self.account.clone())), name, spec).map(|image| image.version_id())
    }

    async fn check_image(&self, id: &Id, architecture: Architecture, regions: &BTreeSet<RegionName>) -> Result<()> {
        let (version, definition) =
            (must_exist(self.account, id).await?, must_exist(self.account, &id.parent()).await?);
        let actual = Some(definition.text("/architecture")).filter(|it| !it.is_empty()).unwrap_or("x64");
        let problem = if !actual.eq_ignore_ascii_case(architecture_name(architecture)) {
            format!("the image is for {actual}")
        } else if definition.text("/osState") != "Generalized" {
            "the image is not Generalized, so it takes no user data".to_owned()
        } else if let Some(region) = regions.iter().find(|region| !is_in(&version, region)) {
            format!("the image is not replicated to {region}")
        } else {
            return Ok(());
        };
        Err(Error::input(problem))
    }
}
