//! Proof that a checker checks: it passes a recorded exchange, and fails it once one thing is spoiled.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Report, expect_none};

/// What is planted, the method and the end of the path of the exchange, and how.
pub type Case<E> = (&'static str, (&'static str, &'static str), fn(&mut E));

/// `sample` finds a successful exchange by its method and the end of its path.
pub fn check<'a, E: Clone + 'a>(
    cloud: &str,
    cases: &[Case<E>],
    sample: impl Fn(&str, &str) -> Option<&'a E>,
    problems: impl Fn(&E) -> Vec<String>,
    report: &mut Report,
) {
    let is_caught = |(_, (method, path), spoil): &Case<E>| -> Result<()> {
        let mut sample = sample(method, path).with_context(|| format!("no {method} {path} was recorded"))?.clone();
        expect_none(problems(&sample)).context("the unspoiled exchange fails")?;
        spoil(&mut sample);
        ensure!(!problems(&sample).is_empty(), "the spoiled exchange passes");
        Ok(())
    };
    for case in cases {
        report.add(&format!("{cloud}: the checker catches {}", case.0), is_caught(case));
    }
}

pub fn edit(bytes: &mut Vec<u8>, change: impl FnOnce(&mut Value)) {
    if let Ok(mut body) = serde_json::from_slice(bytes) {
        change(&mut body);
        *bytes = body.to_string().into();
    }
}
