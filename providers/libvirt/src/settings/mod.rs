//! The `libvirt` block with its defaults, and all that can be checked offline.

mod block;
mod lan;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use block::{Accelerator, Block, Size, Uri};
pub use lan::{Addresses, Lan};
use talos_cloud_core::spec::{Pool, Role};
use talos_cloud_core::{ClusterSpec, Error, Problems, Result};

use self::block::DataDiskKeys;
use crate::{NAME, marks, patches};

const DEFAULT_DISK_BYTES: u64 = 20 << 30;
const MAX_DATA_DISKS: usize = 16;

pub struct Settings {
    pub uri: Uri,
    pub accelerator: Accelerator,
    pub image: Option<PathBuf>,
    pub pool: String,
    pub lan: Lan,
    pub disk_bytes: u64,
    data_disks: Vec<DataDisk>,
    /// The machine types that each pool lists, in order.
    sizes: BTreeMap<String, Vec<Size>>,
}

pub struct DataDisk {
    pub name: String,
    pub bytes: u64,
    pools: Option<Vec<String>>,
}

impl Settings {
    pub fn read(spec: &ClusterSpec) -> Result<Self> {
        let mut problems = Problems::default();
        problems.check(check_link_names(spec));
        let sizes = spec.pools.iter().map(|pool| (pool.name.clone(), sizes(pool, &mut problems))).collect();
        let settings = spec.provider_block(&mut problems).and_then(|mut block: Block| {
            problems.check(check_route(&block, spec));
            let data_disks = data_disks(std::mem::take(&mut block.data_disks), spec, &mut problems);
            let folder = Path::new(&*spec.place_in_block(&["image"]).file).parent().unwrap_or(Path::new(""));
            Some(Self {
                lan: problems.check(Lan::new(&block, spec))?,
                uri: block.uri.unwrap_or_default(),
                accelerator: block.accelerator.unwrap_or(Accelerator::Kvm),
                image: block.image.map(|image| folder.join(image)),
                pool: block.pool.map_or_else(|| marks::TOOL.to_owned(), |name| name.0),
                disk_bytes: block.disk_gb.map_or(DEFAULT_DISK_BYTES, |size| size.bytes()),
                data_disks,
                sizes,
            })
        });
        problems.finish_with(settings)
    }

    /// A machine keeps the size that it has for as long as its pool lists it.
    pub fn size(&self, pool: &Pool, current: Option<Size>) -> Size {
        let listed = self.sizes.get(&pool.name).map_or(&[][..], Vec::as_slice);
        let chosen = current.filter(|size| listed.contains(size)).or(listed.first().copied());
        chosen.unwrap_or(Size { cpus: 2, memory_mib: 2 * least_memory_mib(pool.role) })
    }

    pub fn data_disks_of<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a DataDisk> {
        self.data_disks.iter().filter(|disk| disk.pools.as_ref().is_none_or(|pools| pools.contains(&pool.name)))
    }

    /// What is allowed but unwise.
    pub fn doubts(&self, spec: &ClusterSpec) -> Vec<String> {
        let mut doubts = Vec::new();
        for pool in &spec.pools {
            let (size, least) = (self.size(pool, None), least_memory_mib(pool.role));
            if size.memory_mib < least {
                doubts.push(format!("the pool {} is {size}, and Talos needs {least}mb on a {}", pool.name, pool.role));
            }
        }
        if self.image.is_some() && !spec.has_plain_image() {
            doubts.push("nodes boot `libvirt.image` as it is: it must hold the extensions and kernel arguments".into());
        }
        doubts
    }
}

fn least_memory_mib(role: Role) -> u64 {
    match role {
        Role::ControlPlane => 2048,
        Role::Worker => 1024,
    }
}

fn sizes(pool: &Pool, problems: &mut Problems) -> Vec<Size> {
    let parse = |text: &String| Size::parse(text).map_err(|error| error.at(&pool.type_place));
    pool.types.iter().filter_map(|text| problems.check(parse(text))).collect()
}

/// libvirt rejects every connection into a NAT network, unless it starts on the host itself.
fn check_route(block: &Block, spec: &ClusterSpec) -> Result<()> {
    let remote_host = block.uri.as_ref().and_then(|uri| uri.remote_host.as_ref());
    let is_bridged = spec.file().get(NAME).is_some_and(|written| written.get("bridge").is_some());
    let Some(host) = remote_host.filter(|_| !is_bridged && !block.tunnel) else { return Ok(()) };
    let error = Error::input(format!("nodes on a NAT network of {host} cannot be reached from here"));
    Err(error.at(spec.place_in_block(&["uri"])).with_hint(format!(
        "set `bridge`; or set `tunnel: true`, run `ssh -N -D 1080 {host}` and export \
         TALOS_CLOUD_PROXY=socks5://127.0.0.1:1080"
    )))
}

fn check_link_names(spec: &ClusterSpec) -> Result<()> {
    let renames = |argument: &&String| argument.contains("net.ifnames") && *argument != "net.ifnames=0";
    spec.kernel_args.iter().find(renames).map_or(Ok(()), |argument| {
        let message = format!("`{argument}` renames {}, on which the control planes hold the VIP", patches::LINK);
        Err(Error::input(message).at(spec.place_of(&["talos", "kernelArgs"])))
    })
}

fn data_disks(written: Vec<DataDiskKeys>, spec: &ClusterSpec, problems: &mut Problems) -> Vec<DataDisk> {
    let mut refuse = |error: Error| problems.add(error.at(spec.place_in_block(&["dataDisks"])));
    if written.len() > MAX_DATA_DISKS {
        refuse(Error::input(format!("{} data disks are past the limit of {MAX_DATA_DISKS}", written.len())));
    }
    let known: Vec<_> = spec.pools.iter().map(|pool| pool.name.as_str()).collect();
    let mut disks: Vec<DataDisk> = Vec::new();
    for DataDiskKeys { name, size_gb, pools } in written {
        let disk = DataDisk { name: name.0, bytes: size_gb.bytes(), pools };
        if let Some(unknown) = disk.pools.iter().flatten().find(|pool| !known.contains(&pool.as_str())) {
            let error =
                Error::input(format!("the disk {} is for the pool `{unknown}`, which the file lacks", disk.name));
            refuse(error.with_hint(format!("its pools are: {}", known.join(", "))));
        }
        // Pools may each have their own size of one disk.
        let shares_pool = |other: &DataDisk| match (&disk.pools, &other.pools) {
            (Some(these), Some(those)) => these.iter().any(|pool| those.contains(pool)),
            _ => true,
        };
        if disks.iter().any(|other| other.name == disk.name && shares_pool(other)) {
            refuse(Error::input(format!("a node would have two data disks named {}", disk.name)));
        }
        disks.push(disk);
    }
    // The order in the file means nothing.
    disks.sort_by(|a, b| a.name.cmp(&b.name));
    disks
}
