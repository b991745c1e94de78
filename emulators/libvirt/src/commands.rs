//! The commands and options that are emulated. Any other is refused.

use crate::call::{Call, Reply, Result};
use crate::domains::Domain;
use crate::host::Host;
use crate::networks::Network;
use crate::object::{autostart, define};
use crate::pools::Pool;
use crate::{dhcp, domains, networks, node, pools, power, volumes};

type Run = fn(&mut Host, &Call) -> Result<Reply>;

pub struct Command {
    pub name: &'static str,
    pub write: bool,
    pub run: Run,
    /// `<required> [optional] --flag`, in virsh's order.
    usage: &'static str,
}

#[rustfmt::skip]
pub static COMMANDS: &[Command] = &[
    read("version", "--daemon", node::version),
    read("uri", "", node::uri),
    read("nodeinfo", "", node::info),
    read("capabilities", "", node::capabilities),
    read("domcapabilities", "[virttype] [emulatorbin] [arch] [machine]", node::domain_capabilities),

    read("pool-list", "--all --inactive --autostart --name --uuid", pools::list),
    read("pool-info", "<pool> --bytes", pools::info),
    read("pool-dumpxml", "<pool> --inactive", pools::dump),
    read("pool-refresh", "<pool>", pools::refresh),
    write("pool-define", "<file>", define::<Pool>),
    write("pool-create", "<file>", pools::create),
    write("pool-build", "<pool>", pools::build),
    write("pool-start", "<pool> --build", pools::start),
    write("pool-autostart", "<pool> --disable", autostart::<Pool>),
    write("pool-destroy", "<pool>", pools::destroy),
    write("pool-delete", "<pool>", pools::delete),
    write("pool-undefine", "<pool>", pools::undefine),

    read("vol-list", "<pool>", volumes::list),
    read("vol-path", "<vol> [pool]", volumes::path),
    read("vol-dumpxml", "<vol> [pool]", volumes::dump),
    read("vol-download", "<vol> <file> [pool] [offset] [length] --sparse", volumes::download),
    write("vol-create", "<pool> <file>", volumes::create),
    write("vol-create-as", "<pool> <name> <capacity> [allocation] [format] [backing-vol] [backing-vol-format]", volumes::create_as),
    write("vol-upload", "<vol> <file> [pool] --sparse", volumes::upload),
    write("vol-resize", "<vol> <capacity> [pool]", volumes::resize),
    write("vol-delete", "<vol> [pool]", volumes::delete),

    read("net-list", "--all --inactive --autostart --name --uuid", networks::list),
    read("net-info", "<network>", networks::info),
    read("net-dumpxml", "<network> --inactive", networks::dump),
    read("net-dhcp-leases", "<network> [mac]", dhcp::leases),
    write("net-define", "<file> --validate", define::<Network>),
    write("net-start", "<network>", networks::start),
    write("net-autostart", "<network> --disable", autostart::<Network>),
    write("net-update", "<network> <command> <section> <xml> [parent-index] --config --live --current", dhcp::update),
    write("net-destroy", "<network>", networks::destroy),
    write("net-undefine", "<network>", networks::undefine),

    read("list", "--all --inactive --autostart --name --uuid", domains::list),
    read("dominfo", "<domain>", domains::info),
    read("domstate", "<domain>", domains::state),
    read("dumpxml", "<domain> --inactive", domains::dump),
    write("define", "<file> --validate", define::<Domain>),
    write("autostart", "<domain> --disable", autostart::<Domain>),
    write("undefine", "<domain> --nvram --managed-save --snapshots-metadata --checkpoints-metadata", domains::undefine),
    write("start", "<domain>", power::start),
    write("suspend", "<domain>", power::suspend),
    write("resume", "<domain>", power::resume),
    write("shutdown", "<domain>", power::shutdown),
    write("destroy", "<domain> --graceful", power::destroy),
];

impl Command {
    /// Each option's name, and its word in the usage.
    pub fn options(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        self.usage.split_whitespace().map(|usage| (usage.trim_matches(['<', '>', '[', ']', '-']), usage))
    }
}

const fn read(name: &'static str, usage: &'static str, run: Run) -> Command {
    Command { name, write: false, run, usage }
}

const fn write(name: &'static str, usage: &'static str, run: Run) -> Command {
    Command { name, write: true, run, usage }
}
