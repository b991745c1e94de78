//! The services of system extensions that start only once they have a config, and hold up the boot until then.

use std::convert::Infallible;

use super::{Node, Service};

/// The extension, the name of its `ExtensionServiceConfig`, and its service.
const NEEDS_CONFIG: [(&str, &str, &str); 1] = [("siderolabs/tailscale", "tailscale", "ext-tailscale")];

impl Node {
    pub(super) async fn run_extensions(&self) -> Infallible {
        let installed = self.world().schematic_extensions(&self.schematic).unwrap_or_default();
        for (_, name, service) in NEEDS_CONFIG.into_iter().filter(|it| installed.iter().any(|own| own == it.0)) {
            self.until_ready(service, || {
                let config = self.config();
                let found = config.filter(|it| it.documents("ExtensionServiceConfig").any(|it| it["name"] == name));
                found.ok_or_else(|| Service::waiting("Waiting for extension service config"))
            })
            .await;
            self.report(
                service,
                Service { state: "Running", healthy: None, message: format!("Started task {service}") },
            );
        }
        std::future::pending().await
    }
}
