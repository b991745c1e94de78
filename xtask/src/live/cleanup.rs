//! Deleting what the run made, and nothing that the account had before.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::cli::{Cli, items, title};

/// Data volumes go by the cluster's name, which no other has had.
pub const DOWN: &str = "down --yes --volumes";
/// Without `--yes`, it refuses to delete anything. With no state, it also refuses while anything has the cluster's name.
const LOOK: &str = "down --volumes";
const ROUNDS: usize = 3;
/// For a request that was under way when its run was stopped, and for lists that lag.
const SETTLING: Duration = Duration::from_secs(3);

pub struct Cleanup {
    /// The account's cached images, which `down` lists as staying.
    before: BTreeSet<String>,
    /// Such as an empty storage pool, which is not listed as one while it holds our image, and would go with that.
    had_images: bool,
    planned: BTreeSet<String>,
}

/// Everything is gone, after this many rounds of `down`.
pub struct Cleaned(usize);

impl Cleanup {
    pub async fn prepare(cli: &Cli, plan: &Value) -> Result<Self> {
        Ok(Self::new(items(&cli.run(LOOK).await?["kept"]), items(&plan["changes"])))
    }

    fn new(kept: &[Value], changes: &[Value]) -> Self {
        let [before, planned] = [kept, changes].map(|things| things.iter().map(title).collect());
        Self { before, had_images: kept.iter().any(is_image), planned }
    }

    /// An error has the command that finishes the job.
    pub async fn run(&self, cli: &Cli) -> Result<Cleaned> {
        let (mut down, mut round) = (DOWN.to_owned(), 1);
        loop {
            say!("\ndown leaves nothing");
            match self.round(cli, &mut down).await {
                Ok(()) => return Ok(Cleaned(round)),
                Err(error) if round < ROUNDS => say!("Trying again: {error:#}"),
                Err(error) => bail!(
                    "{error:#}\nWhat is left may be billed. The cluster's folder is kept, and this finishes the job:\n  {}",
                    cli.command_line(&down)
                ),
            }
            round += 1;
            tokio::time::sleep(SETTLING).await;
        }
    }

    /// `down` becomes what the next round would need.
    async fn round(&self, cli: &Cli, down: &mut String) -> Result<()> {
        if let Some(retired) = cli.run(down).await?["retiredState"].as_str() {
            let id = retired.rsplit_once("deleted-").and_then(|(_, file)| file.strip_suffix(".json"));
            *down = format!("{DOWN} --cluster-id {}", id.context("the retired state's name has no id")?);
        }
        tokio::time::sleep(SETTLING).await;
        let mut result = cli.run(LOOK).await?;
        if self.made_every_image(&result) {
            let images = format!("{DOWN} --images");
            result = cli.run(&images).await.with_context(|| format!("only its image is left, for `{images}`"))?;
        }
        let new = items(&result["kept"]).iter().filter(|thing| !self.before.contains(&title(thing)));
        let (images, others): (Vec<_>, Vec<_>) = new.partition(|thing| is_image(thing));
        ensure!(others.is_empty(), "`down` kept {}", serde_json::to_string_pretty(&others)?);
        for image in images {
            say!("  stays in the account's cache, beside images that this run did not make: {}", title(image));
        }
        Ok(())
    }

    /// `--images` deletes them all or none.
    fn made_every_image(&self, result: &Value) -> bool {
        let images: BTreeSet<_> = items(&result["kept"]).iter().filter(|thing| is_image(thing)).map(title).collect();
        !self.had_images && !images.is_empty() && images.is_disjoint(&self.before) && images.is_subset(&self.planned)
    }
}

impl Cleaned {
    pub fn at_first_try(self) -> Result<()> {
        ensure!(self.0 == 1, "`down` had to be run {} times", self.0);
        Ok(())
    }
}

fn is_image(kept: &Value) -> bool {
    kept["deletedWith"] == "images"
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_storage_pool_that_was_there_before_does_not_go_with_our_image() {
        let image = json!({"kind": "image", "name": "nocloud", "deletedWith": "images"});
        let pool = |option: Option<&str>| json!({"kind": "storage-pool", "name": "talos-cloud", "deletedWith": option});
        let (result, changes) = (json!({"kept": [image, pool(None)]}), [image, pool(None)]);
        assert!(Cleanup::new(&[], &changes).made_every_image(&result));
        assert!(!Cleanup::new(&[pool(Some("images"))], &changes).made_every_image(&result));
    }
}
