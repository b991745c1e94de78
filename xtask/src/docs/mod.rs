//! Checks every example and link of the manual. A block that nothing here can check is a failure.

mod commands;
mod folder;
mod page;
mod rust;
mod shell;
mod yaml;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

use self::page::{Block, Page};
use self::shell::Call;
use crate::program::{NAME, debug_build};
use crate::report::Report;

#[derive(clap::Args)]
pub struct Arguments {
    /// [default: every Markdown file of the workspace's top, docs and examples]
    pages: Vec<PathBuf>,
    /// Use this talos-cloud, instead of building one
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
}

pub async fn run(Arguments { pages, program }: Arguments) -> Result<ExitCode> {
    let program = match program {
        Some(program) => std::path::absolute(program)?,
        None => debug_build(&[NAME]).await?.join(NAME),
    };
    let mut report = Report::default();
    for path in if pages.is_empty() { manual()? } else { pages } {
        let (page, name) = (Page::read(&path)?, path.strip_prefix(crate::workspace()).unwrap_or(&path).display());
        for block in &page.blocks {
            let outcome = check(block, &path, &program).await;
            report.add(&format!("{name}:{}: {}", block.line, outcome.as_ref().unwrap_or(&block.kind)), outcome);
        }
        let links = page.links.iter().map(|link| page::follow(link, &path));
        let faults = links.chain(page.code.iter().map(|code| commands::check_mention(code))).filter_map(Result::err);
        let faults: Vec<_> = faults.map(|fault| format!("{fault:#}")).collect();
        let outcome = if faults.is_empty() { Ok(()) } else { Err(anyhow::anyhow!(faults.join("\n"))) };
        report.add(&format!("{name}: {} links, and the commands in its text", page.links.len()), outcome);
    }
    Ok(report.finish())
}

/// Says how it was checked.
async fn check(block: &Block, page: &Path, program: &Path) -> Result<String> {
    let text = &block.text;
    match block.kind.as_str() {
        "sh" => commands::check(text, program).await,
        "console" => {
            let typed: String = text.split_inclusive('\n').filter_map(|line| line.strip_prefix("$ ")).collect();
            commands::check(&typed, program).await
        }
        "yaml" => yaml::check(text, page, program).await,
        "rust" => rust::check(text),
        "hcl" => Ok(hcl_edit::parser::parse_body(text).map(|_| "HCL, parsed".to_owned())?),
        "json" => Ok(serde_json::from_str(text).map(|_: serde_json::Value| "JSON, parsed".to_owned())?),
        "text" => Ok("text, which is only for reading".to_owned()),
        other => bail!("nothing checks a block of the kind {other:?}"),
    }
}

fn manual() -> Result<Vec<PathBuf>> {
    let mut pages = Vec::new();
    for (folder, depth) in [("", 1), ("docs", usize::MAX), ("examples", usize::MAX)] {
        pages.extend(files(WalkDir::new(crate::workspace().join(folder)).max_depth(depth), "md")?);
    }
    Ok(pages)
}

fn files(walk: WalkDir, extension: &str) -> Result<Vec<PathBuf>> {
    let paths = walk.sort_by_file_name().into_iter().map(|entry| Ok(entry?.into_path()));
    let mut paths = paths.collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|it| it == extension));
    Ok(paths)
}

/// The arguments of the README's first call of the CLI, which must be a rehearsal.
pub fn first_command() -> Result<Vec<String>> {
    let readme = Page::read(&crate::workspace().join("README.md"))?;
    let block = readme.blocks.first().context("the README has no example")?;
    let Some(Call::Cli { arguments, .. }) = shell::calls(&block.text)?.into_iter().next() else {
        bail!("the README does not begin by running {NAME}");
    };
    ensure!(arguments.iter().any(|word| word == "--sandbox"), "the README's first command lacks --sandbox");
    Ok(arguments)
}
