//! Results, printed as they come.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;

#[derive(Default)]
pub struct Report {
    passed: usize,
    failed: usize,
}

impl Report {
    /// Counts and prints one result, and passes its value on to the checks that depend on it.
    pub fn add<T>(&mut self, name: &str, result: Result<T>) -> Option<T> {
        match &result {
            Ok(_) => {
                self.passed += 1;
                println!("ok      {name}");
            }
            Err(error) => {
                self.failed += 1;
                println!("FAILED  {name}");
                format!("{error:#}").lines().for_each(|line| println!("          {line}"));
            }
        }
        result.ok()
    }

    /// Runs a check, and adds it with the time that it took.
    pub async fn time<T>(&mut self, name: &str, check: impl Future<Output = Result<T>>) -> Option<T> {
        let start = Instant::now();
        let result = check.await;
        self.add_timed(name, start.elapsed(), result)
    }

    pub fn add_timed<T>(&mut self, name: &str, time: Duration, result: Result<T>) -> Option<T> {
        self.add(&format!("{:>6.1}s  {name}", time.as_secs_f64()), result)
    }

    pub fn has_failures(&self) -> bool {
        self.failed > 0
    }

    pub fn finish(self) -> ExitCode {
        println!("{} passed, {} failed", self.passed, self.failed);
        if self.has_failures() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}
