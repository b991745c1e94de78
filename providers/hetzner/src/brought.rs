//! What the file names and the user owns. It is used, and never deleted.

use futures::try_join;
use talos_cloud_core::{Error, Result};

use crate::api::{Api, Firewall, FloatingIp, Named, Network};
use crate::settings::{Settings, Switch, Written};

/// `None` also where the project lacks it, since `status` and `down` must work then too.
pub struct Brought {
    pub network: Option<Network>,
    pub firewall: Option<Firewall>,
    pub floating_ip: Option<FloatingIp>,
}

impl Brought {
    pub async fn find(api: &Api, settings: &Settings) -> Result<Self> {
        let (network, firewall, floating_ip) = try_join!(
            find(api, settings.network.as_ref()),
            find(api, settings.firewall.as_ref()),
            find(api, settings.floating_ip.chosen()),
        )?;
        Ok(Self { network, firewall, floating_ip })
    }
}

impl Switch {
    pub fn chosen(&self) -> Option<&Written> {
        if let Self::Chosen(written) = self { Some(written) } else { None }
    }
}

/// A number is an id first and then a name, as in Hetzner's own tools.
async fn find<T: Named>(api: &Api, wanted: Option<&Written>) -> Result<Option<T>> {
    let Some(Written { name, .. }) = wanted else { return Ok(None) };
    if let Ok(id @ 1..) = name.parse()
        && let Some(found) = api.get(id).await?
    {
        return Ok(Some(found));
    }
    Ok(api.list::<T>(&[("name", name)]).await?.into_iter().find(|entity| entity.name() == name))
}

/// The one that the file names, if it names one.
pub fn required<'a, T: Named>(wanted: Option<&Written>, found: &'a Option<T>) -> Result<Option<&'a T>> {
    match (wanted, found) {
        (Some(Written { name, place }), None) => {
            Err(Error::input(format!("the project has no {} with the name or id `{name}`", T::KEY.replace('_', " ")))
                .at(place))
        }
        _ => Ok(found.as_ref()),
    }
}
