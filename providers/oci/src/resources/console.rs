//! An instance that never boots still reports that it runs, so only its serial console shows why.

use serde::Deserialize;
use serde_json::json;
use talos_cloud_core::{Action, Events, NodeName, Result};

use super::instance::Instance;
use crate::account::Account;
use crate::client::{Entity, Record, Service};

const LINES: usize = 30;
/// All that OCI keeps. It is read from the start, and only its end matters.
const MOST_BYTES: usize = 1024 * 1024;
const CAPTURE_PATIENCE: u32 = 3;
const ELSEWHERE: &str = "the OCI Console has it on the instance's page";
const NOT_BOOTED: &str = "If that shows a UEFI shell or nothing, the image has not booted. Terminate that instance, and \
                          try an image of your own in `oci.images`, or on x86 the other `oci.imageRoute`.";

#[derive(Clone, Deserialize)]
struct History {}

impl Entity for History {
    const COLLECTION: &'static str = "instanceConsoleHistories";
}

/// The advice is given even if the console cannot be read in the time that the caller waits.
pub async fn report(account: &Account, node: &NodeName) -> Option<String> {
    let patience = account.client.pace.answer.saturating_mul(CAPTURE_PATIENCE);
    let log = match tokio::time::timeout(patience, tail(account, node)).await {
        Ok(Ok(log)) => log?,
        Ok(Err(error)) => format!("(not captured: {error}; {ELSEWHERE})"),
        Err(_) => format!("(not captured in time; {ELSEWHERE})"),
    };
    Some(format!("{log}\n{NOT_BOOTED}"))
}

async fn tail(account: &Account, node: &NodeName) -> Result<Option<String>> {
    let (client, instances) = (&account.client, account.list::<Instance>().await?);
    let Some(found) = instances.iter().find(|found| found.name == node.as_str()) else { return Ok(None) };
    let capture = client.post(Service::Core, &[History::COLLECTION]).json(json!({"instanceId": found.state.id}));
    let history: Record<History> = capture.read().await?;
    let path = [History::COLLECTION, history.id.as_str(), "data"];
    let read = async {
        client.settle(history.clone(), &Events::default().start(Action::Wait, "console", node)).await?;
        Ok(client.get(Service::Core, &path).query("length", MOST_BYTES).send().await?.text())
    };
    let text: Result<String> = read.await;
    client.delete(Service::Core, &path[..2]).ensure_gone().await.ok();
    Ok(Some(last_lines(&text?)))
}

/// Without the escape sequences that firmware draws with, which would act on the user's terminal.
fn last_lines(text: &str) -> String {
    let mut in_escape = false;
    let is_text = |letter: &char| {
        let was_in_escape = in_escape;
        in_escape = *letter == '\x1b' || in_escape && *letter != '\n' && !letter.is_ascii_alphabetic();
        *letter == '\n' || !was_in_escape && !letter.is_control()
    };
    let plain: String = text.chars().filter(is_text).collect();
    let lines: Vec<_> = plain.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(LINES)..].join("\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn escape_sequences_and_empty_lines_are_dropped() {
        assert_eq!(super::last_lines("\x1b[2J\x1b[01;01HUEFI\r\n\r\n\x1b[1mShell> \x07"), "UEFI\nShell> ");
    }
}
