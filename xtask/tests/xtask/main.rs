//! The tasks that CI can afford, run as a maintainer runs them. They need the CLI that `cargo test --workspace` builds.
#![cfg(test)]

mod dist;
mod docs;
mod live;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const XTASK: &str = env!("CARGO_BIN_EXE_xtask");

fn program() -> PathBuf {
    let program = Path::new(XTASK).with_file_name("talos-cloud");
    assert!(program.exists(), "{} is not built: test with --workspace", program.display());
    program
}

/// Writes a program that runs `first`, and then the CLI.
fn script(path: &Path, first: &str) {
    fs::write(path, format!("#!/bin/sh\n{first}\nexec '{}' \"$@\"\n", program().display())).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o700)).unwrap();
}

fn xtask(words: &str, folder: &Path) -> Command {
    let mut command = Command::new(XTASK);
    command.args(words.split(' ')).arg("--program").arg(program()).current_dir(folder);
    command
}

/// All that the command prints.
#[track_caller]
fn exits(code: i32, command: &mut Command) -> String {
    let output = command.output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{printed}");
    printed
}

#[track_caller]
fn assert_says(printed: &str, words: &str) {
    assert!(printed.contains(words), "no {words:?} in:\n{printed}");
}
