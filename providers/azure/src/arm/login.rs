//! Tokens for Resource Manager, from Microsoft's `azure_identity`.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use async_trait::async_trait;
use azure_core::cloud::CustomConfiguration;
use azure_core::credentials::TokenCredential;
use azure_core::error::ErrorKind;
use azure_core::http::headers::Headers;
use azure_core::http::{AsyncRawResponse, ClientOptions, HttpClient, Request, RetryOptions};
use azure_identity::{
    AzureCliCredential, AzureCliCredentialOptions, ClientAssertionCredentialOptions, ClientSecretCredential,
    ClientSecretCredentialOptions, Executor, ManagedIdentityCredential, ManagedIdentityCredentialOptions,
    UserAssignedId, WorkloadIdentityCredential, WorkloadIdentityCredentialOptions,
};
use talos_cloud_core::{Environment, Error, ErrorClass, Result, Secret};
use talos_cloud_http::{Commons, Dialer, Transport};
use time::OffsetDateTime;
use tokio::sync::Mutex;
use url::Url;

use super::dialect::Entra;
use super::{Cloud, Guid};

const CHOICE: &str = "AZURE_TOKEN_CREDENTIALS";
const TENANT: &str = "AZURE_TENANT_ID";
const CLIENT: &str = "AZURE_CLIENT_ID";
const SECRET: &str = "AZURE_CLIENT_SECRET";
const TOKEN_FILE: &str = "AZURE_FEDERATED_TOKEN_FILE";
/// All that decide who logs in.
const VARIABLES: [&str; 6] = [CHOICE, TENANT, CLIENT, SECRET, TOKEN_FILE, "PATH"];
const RENEWAL_MARGIN: Duration = Duration::from_mins(5);

pub struct Login {
    way: Way,
    scope: String,
    options: ClientOptions,
    /// With the time at which to renew it. That is by the calendar, as a laptop's other clock stops while it sleeps.
    /// Clusters that log in alike share it.
    token: Arc<Mutex<Option<(Secret, OffsetDateTime)>>>,
}

#[derive(Debug)]
enum Way {
    ClientSecret { tenant: String, client: String, secret: Secret },
    Workload { tenant: String, client: String, file: PathBuf },
    Cli(AzureCliCredentialOptions),
    Managed { client: Option<String> },
}

impl Login {
    pub fn new(environment: &Environment, dialer: &Dialer, cloud: &Cloud, subscription: Option<&Guid>) -> Result<Self> {
        let mut custom = CustomConfiguration::default();
        custom.authority_host = format!("https://{}", cloud.authority.authority());
        let courier =
            Courier { transport: Transport::new(dialer, environment.pace, Entra)?, authority: cloud.authority.clone() };
        let options = ClientOptions {
            cloud: Some(Arc::new(custom.into())),
            transport: Some(azure_core::http::Transport::new(Arc::new(courier))),
            retry: RetryOptions::none(),
            ..ClientOptions::default()
        };
        let way = Way::of(environment, subscription)?;
        // The subscription counts, since `az` picks its account, and so the tenant, by it.
        let subscription = subscription.map(Guid::to_string).unwrap_or_default();
        let mut identity = vec![cloud.authority.as_str(), &cloud.scope, &subscription];
        identity.extend(VARIABLES.map(|name| environment.get(name).unwrap_or_default()));
        let commons = Commons::new(environment, &identity);
        Ok(Self { way, scope: cloud.scope.clone(), options, token: commons.get("token", Mutex::default) })
    }

    /// Who logs in, as far as that is known beforehand.
    pub fn principal(&self) -> &str {
        match &self.way {
            Way::ClientSecret { client, .. } | Way::Workload { client, .. } => client,
            Way::Managed { client } => client.as_deref().unwrap_or("this machine"),
            Way::Cli(_) => "az",
        }
    }

    pub async fn token(&self) -> Result<Secret> {
        let mut cached = self.token.lock().await;
        if let Some((token, _)) = cached.as_ref().filter(|(_, renewal)| OffsetDateTime::now_utc() < *renewal) {
            return Ok(token.clone());
        }
        let fresh = async { self.credential()?.get_token(&[&self.scope], None).await };
        let fresh = fresh.await.map_err(|cause| self.way.explain(&cause))?;
        let half_life = (fresh.expires_on - OffsetDateTime::now_utc()).unsigned_abs() / 2;
        let renewal = fresh.expires_on - RENEWAL_MARGIN.min(half_life);
        Ok(cached.insert((Secret::new(fresh.token.secret()), renewal)).0.clone())
    }

    /// Another request may have renewed it already.
    pub async fn forget(&self, rejected: &Secret) {
        self.token.lock().await.take_if(|(token, _)| token.expose() == rejected.expose());
    }

    /// A new one each time, since a credential would answer from its own cache, and a token file rotates.
    fn credential(&self) -> azure_core::Result<Arc<dyn TokenCredential>> {
        let client_options = self.options.clone();
        Ok(match &self.way {
            Way::ClientSecret { tenant, client, secret } => {
                let options = ClientSecretCredentialOptions { client_options };
                ClientSecretCredential::new(tenant, client.clone(), secret.expose().to_owned().into(), Some(options))?
            }
            Way::Workload { tenant, client, file } => {
                WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
                    credential_options: ClientAssertionCredentialOptions { client_options },
                    client_id: Some(client.clone()),
                    tenant_id: Some(tenant.clone()),
                    token_file_path: Some(file.clone()),
                }))?
            }
            Way::Cli(options) => AzureCliCredential::new(Some(options.clone()))?,
            Way::Managed { client } => ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
                user_assigned_id: client.clone().map(UserAssignedId::ClientId),
                client_options,
            }))?,
        })
    }
}

impl Way {
    /// There is no chain of attempts: one way is chosen, and its failure is the error.
    fn of(environment: &Environment, subscription: Option<&Guid>) -> Result<Self> {
        let optional = |name| environment.get(name).map(str::to_owned);
        let choice = match environment.get(CHOICE) {
            Some(choice) => choice,
            None if environment.get(SECRET).is_some() => "EnvironmentCredential",
            None if environment.get(TOKEN_FILE).is_some() => "WorkloadIdentityCredential",
            None => "AzureCliCredential",
        };
        let required = |name| {
            let hint = format!("a service principal needs {TENANT}, {CLIENT}, and {SECRET} or {TOKEN_FILE}");
            optional(name).ok_or_else(|| Error::input(format!("{name} is not set")).with_hint(hint))
        };
        Ok(match choice.to_ascii_lowercase().as_str() {
            "environmentcredential" => Self::ClientSecret {
                tenant: required(TENANT)?,
                client: required(CLIENT)?,
                secret: Secret::new(required(SECRET)?),
            },
            "workloadidentitycredential" => Self::Workload {
                tenant: required(TENANT)?,
                client: required(CLIENT)?,
                file: required(TOKEN_FILE)?.into(),
            },
            "azureclicredential" => Self::Cli(AzureCliCredentialOptions {
                subscription: subscription.map(Guid::to_string),
                // `az` refuses to be given both.
                tenant_id: optional(TENANT).filter(|_| subscription.is_none()),
                executor: Some(Arc::new(Shell { path: optional("PATH") })),
            }),
            "managedidentitycredential" => Self::Managed { client: optional(CLIENT) },
            _ => {
                return Err(Error::input(format!("{CHOICE} is `{choice}`, which is no way to log in here")).with_hint(
                    "use EnvironmentCredential, WorkloadIdentityCredential, AzureCliCredential or \
                     ManagedIdentityCredential",
                ));
            }
        })
    }

    fn explain(&self, cause: &azure_core::Error) -> Error {
        let (way, hint) = match self {
            Self::ClientSecret { .. } => ("a client secret", format!("check {TENANT}, {CLIENT} and {SECRET}")),
            Self::Workload { .. } => ("workload identity", format!("check {TENANT}, {CLIENT} and {TOKEN_FILE}")),
            Self::Cli(_) => ("the az CLI", format!("run `az login`, or set {TENANT}, {CLIENT} and {SECRET}")),
            Self::Managed { .. } => ("managed identity", format!("it works only inside Azure; {CLIENT} picks one")),
        };
        let causes = || std::iter::successors(Some(cause as &dyn std::error::Error), |cause| cause.source());
        let error = causes().find_map(|cause| cause.downcast_ref::<Error>()).cloned().unwrap_or_else(|| {
            let text = cause.to_string();
            Error::input(text.split("\nTo troubleshoot").next().unwrap_or_default().trim())
        });
        let error = error.context(format_args!("cannot log in to Azure with {way}"));
        if error.class() == ErrorClass::Input { error.with_hint(hint) } else { error }
    }
}

/// Carries `azure_identity`'s requests, so that they get our proxy, retries and errors.
struct Courier {
    transport: Transport<Entra>,
    authority: Url,
}

#[async_trait]
impl HttpClient for Courier {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let mut url = request.url().clone();
        // The crate takes only HTTPS, while an authority on this machine may do without.
        if url.authority() == self.authority.authority() {
            url.set_scheme(self.authority.scheme()).ok();
        }
        let is_post = request.method() == azure_core::http::Method::Post;
        let ours = self.transport.request(if is_post { reqwest::Method::POST } else { reqwest::Method::GET }, url);
        let ours =
            request.headers().iter().fold(ours, |ours, (name, value)| ours.header(name.as_str(), value.as_str()));
        let reply = self.transport.exchange(ours.body(azure_core::Bytes::from(request.body()))).await;
        let reply = reply.map_err(|failure| azure_core::Error::new(ErrorKind::Credential, failure.error))?;
        Ok(AsyncRawResponse::from_bytes(reply.status.as_u16().into(), Headers::new(), reply.body))
    }
}

impl fmt::Debug for Courier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Courier").finish_non_exhaustive()
    }
}

/// Looks for `az` only on the `PATH` that this run was given.
#[derive(Debug)]
struct Shell {
    path: Option<String>,
}

#[async_trait]
impl Executor for Shell {
    async fn run(&self, program: &OsStr, arguments: &[&OsStr]) -> io::Result<Output> {
        let path = self.path.as_ref().ok_or_else(|| io::Error::other("PATH is not set"))?;
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).env("PATH", path).stdin(Stdio::null()).kill_on_drop(true).output().await
    }
}

#[cfg(test)]
mod tests;
