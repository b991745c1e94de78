//! Who holds a lock, for the person who finds it taken.

use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use talos_cloud_core::Environment;

/// GitLab, Buildkite, CircleCI, Woodpecker and Jenkins.
const RUN_URLS: [&str; 5] = ["CI_JOB_URL", "BUILDKITE_BUILD_URL", "CIRCLE_BUILD_URL", "CI_PIPELINE_URL", "BUILD_URL"];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Holder {
    user: Option<String>,
    host: Option<String>,
    process: Option<u32>,
    /// The URL of the CI run.
    run: Option<String>,
    /// By the holder's clock, so it is only ever shown.
    since: Option<String>,
}

impl Holder {
    pub fn this_run(environment: &Environment) -> Self {
        let first_of = |names: &[&str]| names.iter().find_map(|name| environment.get(name)).map(str::to_owned);
        let github = || {
            let [server, repository, run] =
                ["GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID"].map(|name| environment.get(name));
            Some(format!("{}/{}/actions/runs/{}", server?, repository?, run?))
        };
        let kernel = || Some(std::fs::read_to_string("/proc/sys/kernel/hostname").ok()?.trim().to_owned());
        Self {
            user: first_of(&["GITHUB_ACTOR", "GITLAB_USER_LOGIN", "USER", "USERNAME"]),
            host: first_of(&["HOSTNAME", "COMPUTERNAME"]).or_else(kernel),
            process: Some(std::process::id()),
            run: github().or_else(|| first_of(&RUN_URLS)),
            since: Some(humantime::format_rfc3339_seconds(SystemTime::now()).to_string()),
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let facts = [
            self.user.as_ref().map(|user| format!("user {user}")),
            self.host.as_ref().map(|host| format!("host {host}")),
            self.process.map(|process| format!("process {process}")),
            self.since.as_ref().map(|time| format!("since {time}")),
            self.run.clone(),
        ];
        // The text is from the bucket, and goes to a terminal.
        match Vec::from_iter(facts.into_iter().flatten()).join(", ").replace(char::is_control, " ").as_str() {
            "" => f.write_str("another run"),
            facts => write!(f, "another run ({facts})"),
        }
    }
}
