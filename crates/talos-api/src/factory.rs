use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use talos_cloud_core::{Environment, Error, ErrorClass, Pace, Result, TalosVersion};
use talos_cloud_http::{Commons, Dialer};
use url::{Position, Url};

const URL_VARIABLE: &str = "TALOS_CLOUD_FACTORY_URL";
const ATTEMPTS: u32 = 4;

/// The Image Factory, which builds Talos images and installers from a schematic.
#[derive(Clone, Debug)]
pub struct Factory {
    url: Url,
    pace: Pace,
    commons: Commons,
}

impl Factory {
    pub fn new(environment: &Environment) -> Result<Self> {
        let url = environment.url_or(URL_VARIABLE, "https://factory.talos.dev")?;
        Ok(Self { commons: Commons::new(environment, &[url.as_str()]), url, pace: environment.pace })
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Its host and port, as they start an installer image's name.
    pub fn registry(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    /// The versions that it builds, with the `v`.
    pub async fn versions(&self, dialer: &Dialer) -> Result<Vec<String>> {
        self.commons.ask("versions", self.send(client(dialer)?.get(self.path("versions")))).await
    }

    /// The names of the official extensions for a version.
    pub async fn extensions(&self, dialer: &Dialer, version: &TalosVersion) -> Result<Vec<String>> {
        #[derive(Clone, Deserialize)]
        struct Extension {
            name: String,
        }

        let path = format!("version/{version}/extensions/official");
        let asking = self.send::<Option<Vec<Extension>>>(client(dialer)?.get(self.path(&path)));
        let extensions = self.commons.ask(&path, asking).await?;
        Ok(extensions.into_iter().flatten().map(|extension| extension.name).collect())
    }

    /// Makes a schematic known, which it must be before its images can be fetched, and returns its id.
    pub async fn register(&self, dialer: &Dialer, schematic: String) -> Result<String> {
        #[derive(Clone, Deserialize)]
        struct Registered {
            id: String,
        }

        let request = client(dialer)?.post(self.path("schematics")).header("content-type", "application/yaml");
        let asking = self.send::<Registered>(request.body(schematic.clone()));
        // Kernel arguments can hold a secret, so the schematic is no fit key as it is.
        Ok(self.commons.within(&schematic).ask("id", asking).await?.id)
    }

    /// The YAML of the schematic with this id, if the factory knows it.
    pub async fn schematic(&self, dialer: &Dialer, id: &str) -> Result<Option<String>> {
        let broken = |cause: reqwest::Error| self.blame(Error::from_cause(ErrorClass::Transient, &cause.without_url()));
        let reply = client(dialer)?.get(self.path(&format!("schematics/{id}"))).send().await.map_err(broken)?;
        if reply.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        reply.error_for_status().map_err(broken)?.text().await.map(Some).map_err(broken)
    }

    fn path(&self, path: &str) -> String {
        format!("{}/{path}", self.url.as_str().trim_end_matches('/'))
    }

    /// Every call here can be repeated safely: a schematic is stored under its own hash.
    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        for attempt in 1..ATTEMPTS {
            let Some(copy) = request.try_clone() else { break };
            match send_once(copy).await {
                Err(error) if error.class().may_pass() => tokio::time::sleep(self.pace.poll * attempt).await,
                outcome => return outcome.map_err(|error| self.blame(error)),
            }
        }
        send_once(request).await.map_err(|error| self.blame(error))
    }

    fn blame(&self, error: Error) -> Error {
        error.context(format_args!("the Image Factory at {}", self.registry()))
    }
}

fn client(dialer: &Dialer) -> Result<reqwest::Client> {
    dialer.http()?.build().map_err(|cause| Error::from_cause(ErrorClass::Permanent, &cause))
}

async fn send_once<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    let broken = |cause: reqwest::Error| Error::from_cause(ErrorClass::Transient, &cause.without_url());
    let reply = request.send().await.map_err(broken)?;
    let status = reply.status();
    tracing::debug!(path = reply.url().path(), %status, "factory");
    if status.is_success() {
        return reply.json().await.map_err(broken);
    }
    let words: String = reply.text().await.unwrap_or_default().trim().chars().take(200).collect();
    let may_pass = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
    Err(Error::new(if may_pass { ErrorClass::Transient } else { ErrorClass::Permanent }, format!("{status}: {words}")))
}
