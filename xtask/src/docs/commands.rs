//! Command lines: each goes through its real parser, and those that need no Kubernetes are run in the sandbox.

use std::path::Path;

use anyhow::{Context, Result};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory};
use tokio::process::Command;

use super::folder::Folder;
use super::shell::{self, Call};
use crate::Task;
use crate::program::NAME;

const EARLY_END: &str = "--until=infrastructure";

pub async fn check(script: &str, program: &Path) -> Result<String> {
    crate::process::run(Command::new("bash").args(["-n", "-c", script])).await?;
    let (calls, folder, mut ran) = (shell::calls(script)?, Folder::new(program)?, 0);
    for call in &calls {
        let (Call::Cli { arguments, output }, Some(matches)) = (call, parse(call)?) else { continue };
        let Some(additions) = cheap_rehearsal(&matches) else { continue };
        let writes_file = matches!(matches.subcommand_name(), Some("init" | "up")) && matches.contains_id("provider");
        if !writes_file {
            folder.furnish_cluster()?;
        }
        let mut words = Vec::from_iter(arguments.iter().map(|word| word.trim_start_matches("~/")));
        words.extend(additions);
        let printed = folder.run(&words).await.with_context(|| words.join(" "))?;
        output.iter().try_for_each(|file| folder.write(file.trim_start_matches("~/"), &printed))?;
        ran += 1;
    }
    Ok(format!("commands: {ran} run, {} only parsed", calls.len() - ran))
}

/// A command in the text may be cut short or hold placeholders, but its subcommands and flags must exist.
pub fn check_mention(code: &str) -> Result<()> {
    if !code.starts_with("talos-cloud ") && !code.starts_with("cargo xtask ") {
        return Ok(());
    }
    for call in shell::calls(&code.replace(['[', ']'], "").replace("...", ""))? {
        match parse(&call) {
            Err(error) if matches!(error.kind(), ErrorKind::InvalidSubcommand | ErrorKind::UnknownArgument) => {
                return Err(error).context(code.to_owned());
            }
            _ => {}
        }
    }
    Ok(())
}

/// `--help` and `--version` are right, and have no matches.
fn parse(call: &Call) -> Result<Option<ArgMatches>, clap::Error> {
    let (parser, arguments) = match call {
        Call::Cli { arguments, .. } | Call::OtherCli(arguments) => (talos_cloud::command(), arguments),
        Call::Xtask(arguments) => (Task::command(), arguments),
    };
    match parser.try_get_matches_from([NAME].into_iter().chain(arguments.iter().map(String::as_str))) {
        Err(error) if !error.use_stderr() => Ok(None),
        parsed => parsed.map(Some),
    }
}

/// The flags that make the command a quick rehearsal, if any do.
fn cheap_rehearsal(matches: &ArgMatches) -> Option<Vec<&'static str>> {
    let (command, options) = matches.subcommand()?;
    let is_given = |flag: &str| options.value_source(flag) == Some(ValueSource::CommandLine);
    let flags: &[_] = match (command, options.subcommand_name()) {
        ("init" | "validate" | "render" | "import" | "schema" | "completions" | "sandbox", _) => &[],
        ("state", Some("keygen")) | ("kubeconfig" | "talosconfig", _) => &[],
        ("plan" | "up" | "rollout", _) if is_given("until") => return None,
        ("plan", _) if !is_given("check") => &[EARLY_END],
        ("up" | "rollout", _) => &["--yes", EARLY_END],
        ("down", _) => &["--yes"],
        _ => return None,
    };
    let mut flags = [flags, &["--sandbox"]].concat();
    flags.retain(|flag| *flag == EARLY_END || !is_given(&flag[2..]));
    Some(flags)
}
