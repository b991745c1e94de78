//! Finds the calls of our programs in a shell script, without running it.

use anyhow::{Context, Result, bail};

use crate::program::NAME;

/// Other people's programs, whose arguments are not checked. A name that is not here may be a misspelling of ours.
const OTHERS: &[&str] = &[
    "$TALOS_CLOUD_VIRSH",
    "apt",
    "apt-get",
    "base64",
    "cargo",
    "cat",
    "cd",
    "cp",
    "eval",
    "export",
    "git",
    "helm",
    "install",
    "jq",
    "kubectl",
    "man",
    "mkdir",
    "sha256sum",
    "ssh",
    "sudo",
    "talosctl",
    "tar",
    "terraform",
];
const OPERATORS: [&str; 5] = ["|", "||", "&", "&&", ";"];

pub enum Call {
    Cli {
        arguments: Vec<String>,
        /// The file after `>`.
        output: Option<String>,
    },
    /// Our command line with another crate's providers.
    OtherCli(Vec<String>),
    Xtask(Vec<String>),
}

pub fn calls(script: &str) -> Result<Vec<Call>> {
    let mut calls = Vec::new();
    for line in script.replace("\\\n", " ").lines() {
        let substitutions = line.split("$(").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for part in substitutions.chain([line]) {
            let words = shlex::split(part).with_context(|| format!("a quote is left open: {part}"))?;
            for command in words.split(|word| OPERATORS.contains(&word.as_str())) {
                calls.extend(call(&Vec::from_iter(command.iter().map(String::as_str)))?);
            }
        }
    }
    Ok(calls)
}

fn call(words: &[&str]) -> Result<Option<Call>> {
    let (words, output) = match words {
        [words @ .., ">" | ">>", file] => (words, Some(file.to_string())),
        _ => (words, None),
    };
    let owned = |words: &[&str]| words.iter().map(|word| word.to_string()).collect();
    let assignments = words.iter().take_while(|word| word.contains('=')).count();
    Ok(match &words[assignments..] {
        [] => None,
        [NAME, rest @ ..] | ["cargo", "run", "--", rest @ ..] | ["cargo", "run", "--release", "--", rest @ ..] => {
            Some(Call::Cli { arguments: owned(rest), output })
        }
        ["cargo", "run", "-p", "talos-cloud-acme", "--", rest @ ..] => Some(Call::OtherCli(owned(rest))),
        ["cargo", "xtask", rest @ ..] | ["target/debug/xtask", rest @ ..] => Some(Call::Xtask(owned(rest))),
        [program, ..] if OTHERS.contains(program) => None,
        [program, ..] => bail!("`{program}` is no program that {} knows", file!()),
    })
}
