//! The stand-in's UEFI disk: systemd-boot, Debian's kernel and an initramfs on one partition, and on another busybox,
//! the guest's program, etcd and Kubernetes. Making it needs no root and no loop device.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use talos_cloud_tools::Tool;
use tempfile::TempDir;
use tokio::process::Command;

use crate::process::{output, run};

const BUSYBOX: &str = "/bin/busybox";
const BOOT_LOADER: &str = "/usr/lib/systemd/boot/efi/systemd-bootx64.efi";
const TOOLS: [Tool; 4] = [Tool::Etcd, Tool::KubeApiserver, Tool::KubeControllerManager, Tool::KubeScheduler];

/// In the order of their dependencies.
const MODULES: &str = "virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci virtio_blk failover \
    net_failover virtio_net cdrom isofs fat vfat nls_cp437 nls_ascii";

/// The second line is for software emulation. There the checks of timers fail by chance, and every other clock, a fifth
/// level of page tables, the string instructions and the mitigations are dear. Without precise timers, Go's monitor
/// thread wakes once a tick, and not every 20 µs.
const KERNEL_ARGUMENTS: &str = "console=ttyS0 net.ifnames=0 quiet \
    no_timer_check tsc=reliable no5lvl clearcpuid=erms,fsrm,smap,pku mitigations=off init_on_alloc=0 highres=off";

const MIB: u32 = 1 << 20;
const SECTOR: u32 = 512;
const BOOT: Partition = Partition { kind: 0xef, start: MIB, size: 63 * MIB };
const ROOT: Partition = Partition { kind: 0x83, start: 64 * MIB, size: 1984 * MIB };

struct Partition {
    kind: u8,
    start: u32,
    size: u32,
}

/// A file to copy, and its path in the guest.
type Placed = (PathBuf, PathBuf);

/// The qcow2 file, which is made again only when something in it has changed.
pub async fn stand_in(guest: &Path, talos_version: &str) -> Result<PathBuf> {
    let cache = crate::target().join("e2e");
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;

    let kernel = kernel(&cache).await.context("cannot get Debian's kernel")?;
    let options = format!("{KERNEL_ARGUMENTS} TALOS_VERSION={talos_version}");
    let (initramfs, root) = (initramfs_files(&kernel)?, root_files(guest).await?);
    let boot = vec![placed(BOOT_LOADER, "EFI/BOOT/BOOTX64.EFI"), placed(find(&kernel, "vmlinuz-")?, "linux")];
    let stamp = stamp([&boot, &initramfs, &root].into_iter().flatten(), &options)?;
    let (image, stamp_file) = (cache.join("stand-in.qcow2"), cache.join("stand-in.stamp"));
    if image.exists() && fs::read_to_string(&stamp_file).is_ok_and(|last| last == stamp) {
        return Ok(image);
    }

    eprintln!("Assembling {}", image.display());
    let scratch = scratch(&cache)?;
    for (folder, files) in [("boot", &boot), ("initramfs", &initramfs), ("root", &root)] {
        copy(files, &scratch.path().join(folder))?;
    }
    assemble(scratch.path(), &options).await?;
    fs::rename(scratch.path().join("disk.qcow2"), &image)?;
    fs::write(stamp_file, stamp)?;
    Ok(image)
}

/// The folder of the unpacked package. Installing it instead would change how this machine boots.
async fn kernel(cache: &Path) -> Result<PathBuf> {
    let depends = output(Command::new("apt-cache").args(["depends", "linux-image-cloud-amd64"])).await?;
    let package =
        depends.lines().find_map(|line| line.split_whitespace().skip(1).find(|word| word.starts_with("linux-image-")));
    let package = package.context("apt does not know linux-image-cloud-amd64; run `apt-get update`")?;
    let folder = cache.join(package);
    if !folder.exists() {
        let scratch = scratch(cache)?;
        run(Command::new("apt-get").args(["download", package]).current_dir(&scratch)).await?;
        let unpacked = scratch.path().join("unpacked");
        run(Command::new("dpkg-deb").arg("--extract").arg(find(scratch.path(), package)?).arg(&unpacked)).await?;
        fs::rename(unpacked, &folder)?;
    }
    Ok(folder)
}

/// Its name is fixed, so that the next run removes what a killed one has left.
fn scratch(cache: &Path) -> Result<TempDir> {
    fs::remove_dir_all(cache.join("scratch")).ok();
    Ok(tempfile::Builder::new().prefix("scratch").rand_bytes(0).tempdir_in(cache)?)
}

fn initramfs_files(kernel: &Path) -> Result<Vec<Placed>> {
    let mut files = vec![placed(BUSYBOX, "bin/busybox"), placed(script("initramfs.sh"), "init")];
    for (index, module) in MODULES.split_whitespace().enumerate() {
        files.push(placed(find(kernel, &format!("{module}.ko"))?, format!("modules/{index:02}-{module}.ko")));
    }
    Ok(files)
}

async fn root_files(guest: &Path) -> Result<Vec<Placed>> {
    let mut files = vec![
        placed(BUSYBOX, "bin/busybox"),
        placed(script("init.sh"), "init"),
        placed(script("lease.sh"), "etc/lease.sh"),
        placed(guest, "bin/talos-cloud-guest"),
    ];
    for tool in TOOLS {
        files.push(placed(talos_cloud_tools::pinned(tool).await?, format!("bin/{tool}")));
        files.push(placed(script("go.sh"), format!("opt/{tool}")));
    }
    // Kubernetes needs the loader that comes with these, although ldd calls it static.
    let libraries = output(Command::new("ldd").arg(guest)).await?;
    let libraries = libraries.split_whitespace().filter_map(|word| Some((word, word.strip_prefix('/')?)));
    files.extend(libraries.map(|(library, relative)| placed(library, relative)));
    Ok(files)
}

/// Makes `disk.qcow2` in `folder`, from the folders there.
async fn assemble(folder: &Path, kernel_arguments: &str) -> Result<()> {
    let entries = folder.join("boot/loader/entries");
    fs::create_dir_all(&entries)?;
    fs::write(entries.join("stand-in.conf"), format!("linux /linux\ninitrd /initrd\noptions {kernel_arguments}\n"))?;
    let disk = File::create(folder.join("disk.raw"))?;
    disk.set_len((ROOT.start + ROOT.size).into())?;
    disk.write_all_at(&partition_table(), 446)?;

    let (boot, sectors) = (format!("disk.raw@@{}", BOOT.start), BOOT.size / SECTOR);
    let recipe = format!(
        "(cd initramfs && find . | {BUSYBOX} cpio -o -H newc) >boot/initrd
        mformat -i {boot} -T {sectors} -h 64 -s 32 ::
        mcopy -i {boot} -s boot/* ::
        PATH=$PATH:/usr/sbin mke2fs -q -F -t ext4 -L stand-in -d root -E offset={},nodiscard disk.raw {}k
        qemu-img convert -f raw -O qcow2 disk.raw disk.qcow2",
        ROOT.start,
        ROOT.size / 1024
    );
    run(Command::new("sh").args(["-ec", &recipe]).current_dir(folder)).await
}

/// The end of a master boot record. Firmware reads no cylinder, head or sector, so they stay zero.
fn partition_table() -> Vec<u8> {
    let entry = |Partition { kind, start, size }| {
        [[0; 4], [kind, 0, 0, 0], (start / SECTOR).to_le_bytes(), (size / SECTOR).to_le_bytes()].concat()
    };
    [entry(BOOT), entry(ROOT), vec![0; 32], vec![0x55, 0xaa]].concat()
}

fn stamp<'a>(files: impl Iterator<Item = &'a Placed>, kernel_arguments: &str) -> Result<String> {
    let mut hasher = DefaultHasher::new();
    (include_str!("image.rs"), kernel_arguments).hash(&mut hasher);
    for (source, path) in files {
        let missing = || format!("cannot read {}; docs/e2e.md lists the packages", source.display());
        let metadata = source.metadata().with_context(missing)?;
        (source, path, metadata.len(), metadata.modified()?).hash(&mut hasher);
    }
    Ok(hasher.finish().to_string())
}

fn copy(files: &[Placed], folder: &Path) -> Result<()> {
    for (source, path) in files {
        let path = folder.join(path);
        fs::create_dir_all(path.with_file_name(""))?;
        fs::copy(source, &path).with_context(|| format!("cannot copy {}", source.display()))?;
        fs::set_permissions(path, fs::Permissions::from_mode(0o755))?;
    }
    Ok(())
}

fn find(folder: &Path, prefix: &str) -> Result<PathBuf> {
    let mut entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    let found = entries.find(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    Ok(found.with_context(|| format!("{} has no {prefix}", folder.display()))?.into_path())
}

fn script(name: &str) -> PathBuf {
    crate::workspace().join("emulators/guest/system").join(name)
}

fn placed(source: impl Into<PathBuf>, path: impl Into<PathBuf>) -> Placed {
    (source.into(), path.into())
}
