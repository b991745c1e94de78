//! For a provider with a firewall.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, ensure};
use talos_cloud_sandbox::world::{DEFAULT_OPERATOR, Protocol, Source, Verdict};
use talos_cloud_sdk::Stage;

use crate::{Lab, Subject, up};

const DEVELOPER: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 250));

/// Each of a control plane's two APIs admits its own list and not the other's, also after the lists are swapped.
pub async fn each_api_has_its_own_list(subject: &Subject) -> Result<()> {
    let lab = Lab::start(subject).await?;
    for (kubernetes, talos) in [(DEVELOPER, DEFAULT_OPERATOR), (DEFAULT_OPERATOR, DEVELOPER)] {
        let lists = format!("network: {{kubernetesApiCidrs: [{kubernetes}], talosApiCidrs: [{talos}]}}");
        let cluster = lab.cluster("lab", &format!("controlPlane: {{count: 1}}\nworkers: {{}}\n{lists}"))?;
        up(&cluster, Stage::Infrastructure).await?;
        let hosts = cluster.access().await?.hosts();
        let node: IpAddr = hosts.last().context("it has no control plane")?.to_string().parse()?;
        for (port, admitted) in [(6443, kubernetes), (50000, talos)] {
            for caller in [kubernetes, talos] {
                let verdict =
                    lab.sandbox.world().route(Source::Operator(caller), SocketAddr::new(node, port), Protocol::Tcp);
                ensure!(
                    matches!(verdict, Verdict::Delivered { .. }) == (caller == admitted),
                    "{caller} to {port}: {verdict:?}"
                );
            }
        }
    }
    Ok(())
}
