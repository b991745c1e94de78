//! The checks between the plan and `down`. The first that fails ends them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::cli::{Cli, items};
use super::files::Files;

/// Each node's machine, by the node's name.
type Machines = BTreeMap<String, String>;

pub async fn live(cli: &Cli, files: &Files) -> Result<()> {
    say!("\nup gives a healthy cluster");
    cli.write(&files.smaller)?;
    let first = up(cli).await?;

    say!("\nA second up changes nothing");
    up_changes_nothing(cli).await?;

    say!("\nup adds a worker");
    cli.write(&files.larger)?;
    let grown = up(cli).await?;
    let has_one_more = grown.len() == first.len() + 1 && first.iter().all(|(node, id)| grown.get(node) == Some(id));
    ensure!(has_one_more, "the nodes were {first:?}, and with one more they are {grown:?}");

    say!("\nup removes it");
    cli.write(&files.smaller)?;
    let shrunk = up(cli).await?;
    ensure!(shrunk == first, "the nodes were {first:?}, and now they are {shrunk:?}");
    up_changes_nothing(cli).await
}

/// `status` fails unless the cluster is healthy.
async fn up(cli: &Cli) -> Result<Machines> {
    cli.run("up --yes").await?;
    let status = cli.run("status").await?;
    let nodes = items(&status["nodes"]).iter();
    let machines = nodes.map(|node| Some((node["name"].as_str()?.to_owned(), node["machineId"].to_string())));
    machines.collect::<Option<_>>().context("a node has no name")
}

/// Without `--yes`, it refuses a plan that is not empty.
async fn up_changes_nothing(cli: &Cli) -> Result<()> {
    cli.run("plan --check").await?;
    match cli.events("up").await?.iter().find(|event| event["event"] == "step" && event["action"] != "wait") {
        Some(step) => bail!("with nothing planned, it took the step {step}"),
        None => Ok(()),
    }
}
