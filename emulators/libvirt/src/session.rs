//! One command, from its arguments to its exit code.

use std::io;

use talos_cloud_emulator_world::{Outcome, Request};

use crate::call::{Call, Reply, Result};
use crate::host::Host;
use crate::program::Program;
use crate::{Libvirt, Outage, PROVIDER};

const SOCKET: &str = "/var/run/libvirt/libvirt-sock";

pub async fn serve(libvirt: Libvirt, mut program: Program) -> io::Result<()> {
    if matches!(&program.arguments[..], [only] if only == "--version" || only == "-v") {
        return program.exit(&format!("{}\n", crate::node::VERSION), None).await;
    }
    let mut call = match Call::parse(&program.arguments, &program.default_uri) {
        Ok(call) => call,
        Err(error) => return program.exit("", Some(&error)).await,
    };
    if let Some(path) = call.input_path() {
        call.input = program.read_file(path).await?;
    }

    let (quiet, blank_line) = (call.quiet, if call.quiet { "" } else { "\n" });
    let disconnected = format!("Disconnected from {} due to end of file", call.uri);
    let request = Request {
        service: PROVIDER.into(),
        method: call.command.name.into(),
        path: call.path(),
        write: call.command.write,
    };
    let world = libvirt.host().world.clone();
    let handler = async move {
        let mut host = libvirt.host();
        connect(&host, &call).map(|()| run(&mut host, &call))
    };
    let reply = match world.intercept(request, handler).await {
        Outcome::Reply(Ok(reply)) => reply,
        Outcome::Reply(Err(cause)) => return refuse_connection(program, &cause).await,
        Outcome::Status(_) => return refuse_connection(program, "Cannot recv data: Connection reset by peer").await,
        Outcome::Cut | Outcome::BadGateway => {
            Err(format!("{disconnected}\nerror: End of file while reading data: Input/output error"))
        }
    };
    match reply {
        Ok(Reply::Notice(_)) if quiet => program.exit("", None).await,
        Ok(Reply::Notice(text) | Reply::Text(text)) => program.exit(&(text + blank_line), None).await,
        Ok(Reply::Download { path, bytes }) => {
            let error = (!program.write_file(&path, &bytes).await?).then(|| format!("cannot create {path}"));
            program.exit(blank_line, error.as_deref()).await
        }
        Err(error) => program.exit(blank_line, Some(&error)).await,
    }
}

fn connect(host: &Host, call: &Call) -> Result<()> {
    let path = call.uri_path();
    match host.outage {
        _ if call.uri.split(['+', ':']).next() != Some("qemu") => {
            Err(format!("no connection driver available for {}", call.uri))
        }
        Some(Outage::Stopped) => Err(format!("Failed to connect socket to '{SOCKET}': No such file or directory")),
        Some(Outage::Forbidden) => Err(format!("Failed to connect socket to '{SOCKET}': Permission denied")),
        _ if path == "system" || path == "session" => Ok(()),
        _ => Err(format!("internal error: unexpected qemu URI path '/{path}', try qemu:///system")),
    }
}

fn run(host: &mut Host, call: &Call) -> Result<Reply> {
    let reply = reach_driver(host, call).and_then(|()| (call.command.run)(host, call));
    if call.command.write {
        host.settle();
    }
    reply.map_err(|error| match error.split_once("\nerror: ") {
        Some((of_virsh, _)) if host.is_translated => {
            format!("{of_virsh}\nerror: Angeforderte Operation ist nicht gültig")
        }
        _ => error,
    })
}

fn reach_driver(host: &Host, call: &Call) -> Result<()> {
    let (daemon, subject) = match (host.outage, call.command.name.split_once('-')) {
        (Some(Outage::NoStorage), Some(("pool" | "vol", _))) => ("virtstoraged", "pool"),
        (Some(Outage::NoNetworks), Some(("net", _))) => ("virtnetworkd", "network"),
        _ => return Ok(()),
    };
    let failed = match call.get(subject) {
        Some(name) => format!("failed to get {subject} '{name}'"),
        None => format!("Failed to list {subject}s"),
    };
    Err(format!(
        "{failed}\nerror: Failed to connect socket to '/var/run/libvirt/{daemon}-sock': No such file or directory"
    ))
}

async fn refuse_connection(program: Program, cause: &str) -> io::Result<()> {
    program.exit("", Some(&format!("failed to connect to the hypervisor\nerror: {cause}"))).await
}
