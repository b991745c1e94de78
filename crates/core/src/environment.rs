use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use url::Url;

use crate::{Error, ErrorClass, Progress, Result};

/// The variables that name endpoints and credentials, and the pace of waits.
///
/// Nothing below the CLI reads these from the process, so a caller can aim a whole run elsewhere.
///
/// Clusters that are given clones of one environment share each account's rate limit and image builds.
#[derive(Clone, Default)]
pub struct Environment {
    variables: BTreeMap<String, String>,
    /// How often to look, and how long to wait.
    pub pace: Pace,
    shared: Arc<Mutex<Shared>>,
}

type Shared = BTreeMap<(TypeId, String), Arc<dyn Any + Send + Sync>>;

impl Environment {
    /// Holds these variables and no others. For the process's own, pass [`std::env::vars`].
    pub fn new(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { variables: variables.into_iter().collect(), ..Self::default() }
    }

    /// A clone with other variables in place of its own.
    #[must_use]
    pub fn with_variables(&self, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { variables: variables.into_iter().collect(), ..self.clone() }
    }

    /// The one `T` that all clones of this environment have for `key`, such as an account. `make` makes the first.
    #[doc(hidden)]
    pub fn shared<T: Any + Send + Sync>(&self, key: &str, make: impl FnOnce() -> T) -> Arc<T> {
        let mut all = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (TypeId::of::<T>(), key.to_owned());
        let known = all.get(&key).and_then(|value| value.clone().downcast().ok());
        known.unwrap_or_else(|| {
            let made = Arc::new(make());
            all.insert(key, made.clone());
            made
        })
    }

    /// The variable without surrounding white space. An empty one counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// The variable as a URL with a host, if it is set.
    pub fn url(&self, name: &str) -> Result<Option<Url>> {
        self.get(name).map(|text| parse_url(name, text)).transpose()
    }

    /// The same, with a default.
    pub fn url_or(&self, name: &str, default: &str) -> Result<Url> {
        parse_url(name, self.get(name).unwrap_or(default))
    }
}

fn parse_url(name: &str, text: &str) -> Result<Url> {
    match Url::parse(text) {
        // Such URLs reach errors and other programs' command lines. A SOCKS proxy's never does.
        Ok(url) if url.authority().contains('@') && !url.scheme().starts_with("socks") => {
            Err(Error::input(format!("{name} has a user name or a password, which only a SOCKS5 proxy's URL may")))
        }
        Ok(url) if url.has_host() => Ok(url),
        Ok(_) => Err(Error::input(format!("{name} is not a URL: it needs a scheme and a host"))),
        Err(cause) => Err(Error::input(format!("{name} is not a URL: {cause}"))),
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment").field("variables", &self.variables.keys()).field("pace", &self.pace).finish()
    }
}

/// How often to look, and how long to wait.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Pace {
    /// The shortest pause between two looks at something that is not ready.
    pub poll: Duration,
    /// How long a machine may take to accept a connection and answer one call.
    pub answer: Duration,
    /// How long any one step may take.
    pub deadline: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self { poll: Duration::from_millis(500), answer: Duration::from_secs(5), deadline: Duration::from_mins(15) }
    }
}

impl Pace {
    /// Runs a step to its end or to the deadline, where the error repeats the step's last note.
    #[doc(hidden)]
    pub async fn within<T>(&self, progress: &Progress, step: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = tokio::time::timeout(self.deadline, step).await;
        progress.finish(outcome.unwrap_or_else(|_| Err(self.timed_out(progress))))
    }

    /// The error of a step that has reached the deadline.
    #[doc(hidden)]
    pub fn timed_out(&self, progress: &Progress) -> Error {
        let waited = format!("not done after {} s", self.deadline.as_secs());
        let message = match progress.last_note() {
            note if note.is_empty() => waited,
            note => format!("{waited}; last seen: {note}"),
        };
        Error::new(ErrorClass::TimedOut, message)
            .with_hint("run the same command to carry on from here; `--timeout` allows each step longer")
    }
}
