//! Seeded sequences of edits, kills and faults, played against the real binary. See docs/testing.md.

mod checks;
mod draw;
mod file;
mod judge;
mod keys;
mod lab;
mod play;
mod steps;
mod tally;
mod telltales;
mod trouble;

use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use futures::{Stream, StreamExt, stream};

use self::file::Provider;
use self::steps::{Depth, Sequence};
use self::tally::Tally;
use crate::program::Program;
use crate::report::Report;

/// Of the jobs, one in this many runs Kubernetes, which computes where the rest waits.
const JOBS_PER_KUBERNETES: usize = 4;

#[derive(clap::Args)]
pub struct Arguments {
    /// Play just these. A seed alone decides the provider and every step
    #[arg(conflicts_with_all = ["provider", "infrastructure", "kubernetes", "from"])]
    seeds: Vec<u32>,
    /// Pass over the seeds of other providers [default: all]
    #[arg(long, value_delimiter = ',')]
    provider: Vec<Provider>,
    /// How many sequences stop at the machines. Metal has none
    #[arg(long, value_name = "COUNT", default_value_t = 180)]
    infrastructure: usize,
    /// How many go through Kubernetes
    #[arg(long, value_name = "COUNT", default_value_t = 20)]
    kubernetes: usize,
    /// The first seed
    #[arg(long, value_name = "SEED", default_value_t = 0)]
    from: u32,
    /// How many sequences run at once
    #[arg(long, value_name = "COUNT", default_value = "8")]
    jobs: NonZeroUsize,
    #[command(flatten)]
    program: Program,
    /// Print the steps, and play nothing
    #[arg(long)]
    list: bool,
}

struct Played {
    sequence: Sequence,
    time: Duration,
    outcome: Result<Tally>,
}

pub async fn run(arguments: Arguments) -> Result<ExitCode> {
    let sequences = arguments.sequences();
    ensure!(!sequences.is_empty(), "no sequence fits these options");
    if arguments.list {
        sequences.iter().for_each(|sequence| println!("{}\n{sequence}", sequence.title()));
        return Ok(ExitCode::SUCCESS);
    }
    let (program, jobs) = (arguments.program.path().await?, arguments.jobs.get());
    let (deep, shallow): (Vec<_>, Vec<_>) = sequences.into_iter().partition(|it| it.depth == Depth::Kubernetes);
    let deep_jobs = jobs.div_ceil(JOBS_PER_KUBERNETES).min(deep.len());
    let mut plays = match jobs - deep_jobs {
        0 => play_all(&program, deep.into_iter().chain(shallow).collect(), jobs).boxed_local(),
        rest => {
            stream::select(play_all(&program, deep, deep_jobs.max(1)), play_all(&program, shallow, rest)).boxed_local()
        }
    };

    let (mut report, mut tally) = (Report::default(), Tally::default());
    while let Some(Played { sequence, time, outcome }) = plays.next().await {
        let again = format!("cargo xtask chaos {} --program {}", sequence.seed, program.display());
        let outcome = outcome.map_err(|error| anyhow!("{error:#}\n{sequence}again: {again}"));
        report.add_timed(&sequence.title(), time, outcome).into_iter().for_each(|own| tally.add(own));
    }
    print!("\n{tally}\n");
    if let Err(idle) = tally.check() {
        report.add::<()>("the faults strike", Err(idle));
    }
    Ok(report.finish())
}

fn play_all(program: &Path, sequences: Vec<Sequence>, jobs: usize) -> impl Stream<Item = Played> {
    let play = |sequence: Sequence| async {
        let (start, task) = (Instant::now(), tokio::spawn(play::play(program.to_owned(), sequence.clone())));
        let outcome = task.await.unwrap_or_else(|cause| Err(cause.into()));
        Played { sequence, time: start.elapsed(), outcome }
    };
    stream::iter(sequences).map(play).buffer_unordered(jobs)
}

impl Arguments {
    fn sequences(&self) -> Vec<Sequence> {
        if !self.seeds.is_empty() {
            return self.seeds.iter().copied().map(draw::sequence).collect();
        }
        let first = |(depth, count): (Depth, usize)| {
            let fits = move |(provider, its_depth): (Provider, Depth)| {
                its_depth == depth && (self.provider.is_empty() || self.provider.contains(&provider))
            };
            let seeds = (self.from..=u32::MAX).take(count.saturating_mul(draw::CYCLE));
            seeds.filter(move |seed| fits(draw::setting(*seed))).take(count).map(draw::sequence)
        };
        let counts = [(Depth::Kubernetes, self.kubernetes), (Depth::Infrastructure, self.infrastructure)];
        counts.into_iter().flat_map(first).collect()
    }
}
