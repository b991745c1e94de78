use std::path::PathBuf;

use talos_cloud_sdk::{Error, Export, Result, write_private};

use super::Context;
use crate::{Exit, rehearsal};

const SECRETS: &str = "secrets.yaml";

#[derive(clap::Args)]
pub struct ExportOptions {
    /// The folder for secrets.yaml, talosconfig and NODE.yaml
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Context<'_> {
    pub(super) async fn export(&self, ExportOptions { out }: &ExportOptions) -> Result<Exit> {
        let definition = self.definition()?;
        let name = definition.spec().name.clone();
        let cluster = self.cluster(definition).await?;
        let Export { secrets, configs, access, .. } =
            self.terminal.while_busy("Asking the nodes", cluster.export()).await?;
        let is_repeated = std::fs::read(out.join(SECRETS)).is_ok_and(|present| present == secrets.expose().as_bytes());

        let mut contents = vec![(SECRETS.to_owned(), secrets)];
        for (node, config) in configs {
            let file = format!("{node}.yaml");
            contents.push((if file == SECRETS { format!("{node}.node.yaml") } else { file }, config));
        }
        let access = match access {
            Some(access) if self.options.sandbox => Some(rehearsal::on_loopback(self.options, access, &name).await),
            access => access.map(Ok),
        };
        match access.map(|access| access?.talosconfig()) {
            Some(Ok(talosconfig)) => contents.push(("talosconfig".to_owned(), talosconfig)),
            Some(Err(error)) => self.terminal.warn(&format!("there is no talosconfig: {}", error.message())),
            None => {}
        }

        // It may be the only copy of another cluster's keys, or a patch that is named after its node.
        if let Some(path) = contents.iter().map(|(file, _)| out.join(file)).find(|it| !is_repeated && it.exists()) {
            let error = Error::refused(format!("{} exists, and is no export of this cluster", path.display()));
            return Err(error.with_hint("choose another folder"));
        }
        self.write_out(out, &contents, write_private)?;
        Ok(Exit::Done)
    }
}
