//! The volumes that carry each node's first config. Only root on the host and the node's QEMU can read them.

use std::sync::Arc;

use async_trait::async_trait;
use talos_cloud_core::{Diff, Found, Progress, Resource, Result};

use crate::cidata::{BYTES, Cidata};
use crate::host::{Host, Volume};
use crate::marks::Part;

pub struct CidataVolumes(pub Arc<Host>);

#[derive(Clone)]
pub struct CidataSpec {
    pub content: Cidata,
    /// Until a node has a domain, its address and its config may still change.
    pub has_domain: bool,
}

#[derive(Clone)]
pub struct CidataVolume {
    pub volume: Volume,
    is_from_this_run: bool,
}

#[async_trait]
impl Resource for CidataVolumes {
    const KIND: &'static str = "cidata";
    type Spec = CidataSpec;
    type State = CidataVolume;

    async fn list(&self) -> Result<Vec<Found<CidataVolume>>> {
        let select = |name: &str| match Part::of_volume(&self.0.owner.name, name)? {
            (node, Part::Cidata(id)) => Some((node.to_owned(), Some(id))),
            _ => None,
        };
        let volumes = self.0.volumes(&self.0.volume_names().await?, select).await?;
        let earlier = |volume| CidataVolume { volume, is_from_this_run: false };
        Ok(volumes
            .into_iter()
            .map(|Found { name, owner, state, .. }| Found::new(name, owner, earlier(state)))
            .collect())
    }

    fn diff(&self, spec: &CidataSpec, state: &CidataVolume) -> Diff {
        if state.volume.physical.value < BYTES as u64 {
            Diff::Update("its upload was cut off".to_owned())
        } else if !spec.has_domain && !state.is_from_this_run {
            Diff::Update("it is written afresh for the new domain".to_owned())
        } else {
            Diff::Same
        }
    }

    async fn create(&self, node: &str, spec: &CidataSpec, _: &Progress) -> Result<CidataVolume> {
        let name = Part::Cidata(self.0.owner.id.clone()).volume_name(&self.0.owner.name, node);
        self.0.create_empty_volume(&name).await?;
        self.upload(&name, spec).await
    }

    async fn update(&self, spec: &CidataSpec, state: &CidataVolume, _: &Progress) -> Result<CidataVolume> {
        self.upload(&state.volume.name, spec).await
    }

    async fn delete(&self, state: &CidataVolume, _: &Progress) -> Result<()> {
        self.0.delete_volume(&state.volume.name).await
    }
}

impl CidataVolumes {
    async fn upload(&self, name: &str, spec: &CidataSpec) -> Result<CidataVolume> {
        let volume = self.0.upload(name, &spec.content.to_bytes()?[..]).await?;
        Ok(CidataVolume { volume, is_from_this_run: true })
    }
}
