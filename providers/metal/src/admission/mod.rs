//! Checks a machine in maintenance mode against the file, while nothing has been written to it.

mod disks;

use std::net::IpAddr;

use serde_json::Value;
use talos_cloud_core::{Error, Image, Problems, Request, Result};
use talos_cloud_talos_api::Inventory;

pub use self::disks::Disks;
use crate::patches;
use crate::settings::{Member, Settings};

/// The schematic that adds nothing, which is also what Talos's own releases amount to.
const PLAIN_SCHEMATIC: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";

pub struct Admission<'a> {
    pub settings: &'a Settings,
    pub member: &'a Member,
    pub inventory: &'a Inventory,
    /// It was this node before, and has been wiped to be built again.
    pub is_returning: bool,
}

impl Admission<'_> {
    /// Returns the machine's patches, and adds what will happen to it to `notes`. The error holds every objection.
    pub fn check(&self, request: &Request<'_>, notes: &mut Vec<String>) -> Result<Vec<Value>> {
        let mut problems = Problems::default();
        problems.check(match self.inventory.system_disk {
            Some(_) if !self.is_returning => self.check_installed(request.image),
            // One that returns joins with the Talos that it has, and is upgraded like any other node.
            _ => self.check_booted(request),
        });
        problems.check(self.check_listed_once());
        let link = problems.check(self.link(notes));
        let found = link.zip(self.check_disks(notes, &mut problems));
        problems.finish_with(found.map(|(link, disks)| patches::of_machine(self.settings, self.member, link, &disks)))
    }

    fn check_installed(&self, image: &Image) -> Result<()> {
        let Inventory { version, schematic, .. } = self.inventory;
        let schematic = schematic.as_deref().unwrap_or(PLAIN_SCHEMATIC);
        let wanted = match &self.settings.installer {
            Some((installer, _)) => schematic_in(installer),
            None => Some(image.schematic.as_str()),
        };
        let mut differences = Vec::new();
        if *version != image.version {
            differences.push(format!("it is {version}, and the file asks for {}", image.version));
        }
        if let Some(wanted) = wanted.filter(|wanted| *wanted != schematic) {
            differences.push(format!("its schematic is {schematic}, and the file's is {wanted}"));
        }
        if differences.is_empty() {
            return Ok(());
        }
        let differences = differences.join("; ");
        let error = self.refusal(format!("Talos is installed already, so the installer will not run: {differences}"));
        Err(error.with_hint(format!("make `talos.version` and `talos.extensions` match it, or {REINSTALL}")))
    }

    /// The Talos that has booted judges the config, before it installs the file's.
    fn check_booted(&self, request: &Request<'_>) -> Result<()> {
        let (booted, wanted) = (&self.inventory.version, &request.image.version);
        if booted.release() == wanted.release() {
            return Ok(());
        }
        request.user_data.check_booted(self.member.name(), booted).map_err(|cause| {
            let error = self.refusal(format!("it has booted Talos {booted}, which cannot take its config"));
            let error = cause.problems().fold(error, |error, cause| error.followed_by(cause.message()));
            error.with_hint(format!("boot it from an image of Talos {wanted}"))
        })
    }

    fn check_listed_once(&self) -> Result<()> {
        let others = self.settings.addresses().filter(|(_, address)| *address != self.member.address());
        let mut held =
            others.filter(|(_, other)| self.inventory.addresses.iter().any(|own| own.prefix.addr() == *other));
        match held.next() {
            Some((what, address)) => Err(self.refusal(format!("this machine also has {address}, which is {what}"))),
            None => Ok(()),
        }
    }

    fn link(&self, notes: &mut Vec<String>) -> Result<&str> {
        let (member, addresses) = (self.member, &self.inventory.addresses);
        let Some(own) = addresses.iter().find(|address| address.prefix.addr() == member.address()) else {
            let all: Vec<_> = addresses.iter().map(|each| format!("{} on {}", each.prefix, each.link)).collect();
            let error = self.refusal(format!("the machine that answers there has only {}", all.join(", ")));
            return Err(error.with_hint("`ip` is the machine's own address, not one that is forwarded to it"));
        };
        let has_network = own.prefix.prefix_len() < own.prefix.max_prefix_len();
        if let Some(vip) = self.settings.vip_of(member).filter(|vip| has_network && !own.prefix.contains(vip)) {
            let network = own.prefix.trunc();
            notes.push(format!("{member}: the VIP {vip} is outside its network {network}, and may be unreachable"));
        }
        let is_of_other_family = |address: IpAddr| match address {
            IpAddr::V4(address) => member.address().is_ipv6() && !address.is_link_local(),
            IpAddr::V6(address) => member.address().is_ipv4() && !address.is_unicast_link_local(),
        };
        let has_both = addresses.iter().any(|other| other.link == own.link && is_of_other_family(other.prefix.addr()));
        if self.settings.is_dual_stack && !has_both {
            notes.push(format!("{member}: dual-stack pods need an IPv4 and an IPv6 address on {}", own.link));
        }
        Ok(&own.link)
    }

    fn refusal(&self, message: String) -> Error {
        Error::refused(message).context(self.member).at(&self.member.node.place)
    }
}

const REINSTALL: &str = "wipe the disk that has Talos (the kernel argument talos.experimental.wipe=system does) and \
                         boot the ISO again";

/// An Image Factory's installers have the schematic in their name. Of any other image it is not known.
fn schematic_in(installer: &str) -> Option<&str> {
    let name = installer.split('@').next()?.rsplit('/').next()?.split(':').next()?;
    (name.len() == PLAIN_SCHEMATIC.len() && name.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(name)
}
