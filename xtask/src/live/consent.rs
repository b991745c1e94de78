//! What the run will make and cost, and the question whether it may.

use std::io::{IsTerminal, stdin};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::cli::{items, title};

const HOURS_A_MONTH: f64 = 730.0;

pub fn statement(plan: &Value) -> Result<String> {
    let line = |change| format!("  {}  {}", title(change), change["detail"].as_str().unwrap_or_default());
    let changes: String = items(&plan["changes"]).iter().map(|it| format!("{}\n", line(it).trim_end())).collect();
    let Some(currency) = plan["cost"]["currency"].as_str() else {
        return Ok(format!("{changes}\nCost: unknown. This provider gives no prices for the above."));
    };
    let price = |item: &Value| Some(item["monthlyEach"].as_f64()? * item["count"].as_f64()?);
    let monthly: Option<f64> = items(&plan["cost"]["items"]).iter().map(price).sum();
    let monthly = monthly.context("the plan has a cost without a price")?;
    Ok(format!(
        "{changes}\nCost: about {:.3} {currency} an hour, or {monthly:.2} {currency} a month, before tax and traffic.\n\
         A cloud may bill each hour that has begun, and the machine that builds the image.",
        monthly / HOURS_A_MONTH
    ))
}

pub async fn ask() -> Result<()> {
    ensure!(stdin().is_terminal(), "this needs approval, and there is no one to ask: add --yes");
    say!("\nMake all of this, test it and delete it again? [y/N]");
    // The runtime would wait for a blocking task of its own, and no line may ever come.
    let (sender, answer) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || sender.send(stdin().lines().next()));
    let answer = answer.await?.transpose()?.unwrap_or_default();
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "it was not approved");
    Ok(())
}
