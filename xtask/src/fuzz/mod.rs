//! Feeds mutated files to everything that reads a user's, and watches what comes of it.

mod corpus;
mod mutate;
mod readers;
mod tree;

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;

use self::corpus::Corpus;
use self::mutate::Mutator;
use self::readers::{Desk, Outcome, Reader};
use crate::report::Report;

/// Far beyond what any file within the limits needs, even in a debug build on a busy machine.
const MOST_TIME: Duration = Duration::from_mins(2);
const MOST_MEMORY_KIB: u64 = 1 << 20;
/// A program's main thread has as much.
const STACK_BYTES: usize = 8 << 20;
const MOST_FINDINGS: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// [default: all]
    readers: Vec<Reader>,
    /// The same seed gives the same cases
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// For each reader
    #[arg(long, default_value_t = 5000)]
    cases: usize,
}

#[derive(Debug, Default)]
struct Tally {
    accepted: usize,
    refused: usize,
    slowest: Duration,
    findings: Vec<String>,
}

pub fn run(Arguments { readers, seed, cases }: Arguments) -> Result<ExitCode> {
    let desk = Arc::new(Desk::in_folder(&crate::target().join("fuzz"))?);
    println!("A case that ends the process stays in {}", desk.case().display());
    let mut report = Report::default();
    for &reader in if readers.is_empty() { Reader::value_variants() } else { &readers } {
        let Tally { accepted, refused, slowest, findings } = campaign(&desk, reader, seed, cases)?;
        let name = format!("{reader:?}: {accepted} accepted, {refused} refused, the slowest in {slowest:.1?}");
        report.add(&name, if findings.is_empty() { Ok(()) } else { Err(anyhow!(findings.join("\n"))) });
    }
    Ok(report.finish())
}

fn campaign(desk: &Arc<Desk>, reader: Reader, seed: u64, cases: usize) -> Result<Tally> {
    let corpus = Corpus::of(reader, desk)?;
    let (mut mutator, mut tally) = (Mutator::new(&corpus, seed), Tally::default());
    for number in 1..=cases {
        let (text, sample) = mutator.case();
        std::fs::write(desk.case(), text)?;
        let start = Instant::now();
        match watch(desk, reader).with_context(|| format!("{reader:?} on {}", desk.case().display()))? {
            Ok(Outcome::Accepted) => {
                tally.accepted += 1;
                mutator.build_on(sample);
            }
            Ok(Outcome::Refused) => tally.refused += 1,
            Ok(Outcome::Untried) => {}
            Err(fault) => {
                let kept = desk.case().with_file_name(format!("{reader:?}-{seed}-{number}"));
                std::fs::copy(desk.case(), &kept)?;
                tally.findings.push(format!("{}: {:.300}", kept.display(), format!("{fault:#}")));
            }
        }
        tally.slowest = tally.slowest.max(start.elapsed());
        if tally.findings.len() == MOST_FINDINGS {
            break;
        }
    }
    Ok(tally)
}

/// The outer error is a reader that runs away. Nothing can stop its thread, so the process has to end.
fn watch(desk: &Arc<Desk>, reader: Reader) -> Result<Result<Outcome>> {
    let (desk, start, (sender, outcome)) = (desk.clone(), Instant::now(), mpsc::channel());
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || drop(sender.send(desk.judge(reader))))?;
    loop {
        match outcome.recv_timeout(Duration::from_millis(50)) {
            Ok(outcome) => return Ok(outcome),
            Err(RecvTimeoutError::Disconnected) => return Ok(Err(anyhow!("it panicked"))),
            Err(RecvTimeoutError::Timeout) if start.elapsed() > MOST_TIME => bail!("no end after {MOST_TIME:?}"),
            Err(RecvTimeoutError::Timeout) => ensure!(resident_kib() < Some(MOST_MEMORY_KIB), "it takes over 1 GiB"),
        }
    }
}

/// Only Linux tells.
fn resident_kib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mutated_files_are_read_or_refused_with_a_place() {
        let folder = tempfile::tempdir().unwrap();
        let desk = Arc::new(Desk::in_folder(folder.path()).unwrap());
        for &reader in Reader::value_variants() {
            let tally = campaign(&desk, reader, 1, 50).unwrap();
            assert!(tally.findings.is_empty() && tally.accepted > 0 && tally.refused > 0, "{reader:?}: {tally:#?}");
        }
    }
}
