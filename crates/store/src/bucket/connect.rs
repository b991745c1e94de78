//! `object_store`'s clients, set up from the environment alone.
//!
//! Left without credentials, both would ask the machine's metadata address. So each login is chosen here.

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3};
use object_store::azure::{AzureConfigKey as Azure, MicrosoftAzureBuilder};
use object_store::client::{HttpClient, HttpConnector};
use object_store::{ClientOptions, ObjectStore, RetryConfig};
use talos_cloud_core::{Environment, Error, ErrorClass, Result};
use talos_cloud_http::Dialer;

use crate::location::{Address, Service};

/// Where two variables give the same setting, the later one wins.
const S3_SETTINGS: &[(&str, S3)] = &[
    ("AWS_ACCESS_KEY_ID", S3::AccessKeyId),
    ("AWS_SECRET_ACCESS_KEY", S3::SecretAccessKey),
    ("AWS_SESSION_TOKEN", S3::Token),
    ("AWS_DEFAULT_REGION", S3::Region),
    ("AWS_REGION", S3::Region),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", S3::WebIdentityTokenFile),
    ("AWS_ROLE_ARN", S3::RoleArn),
    ("AWS_ROLE_SESSION_NAME", S3::RoleSessionName),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", S3::ContainerCredentialsRelativeUri),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", S3::ContainerCredentialsFullUri),
    ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", S3::ContainerAuthorizationTokenFile),
];
const S3_ENDPOINTS: &[(&str, S3)] = &[
    ("AWS_ENDPOINT", S3::Endpoint),
    ("AWS_ENDPOINT_URL", S3::Endpoint),
    ("AWS_ENDPOINT_URL_S3", S3::S3Endpoint),
    ("AWS_ENDPOINT_URL_STS", S3::StsEndpoint),
    ("AWS_EC2_METADATA_SERVICE_ENDPOINT", S3::MetadataEndpoint),
];
const S3_LOGINS: &[&[&str]] = &[
    &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
    &["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"],
    &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"],
    &["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"],
];

const AZURE_CONNECTION_FIELDS: &[(&str, Azure)] = &[
    ("AccountName", Azure::AccountName),
    ("AccountKey", Azure::AccessKey),
    ("SharedAccessSignature", Azure::SasKey),
    ("BlobEndpoint", Azure::Endpoint),
];
const AZURE_SETTINGS: &[(&str, Azure)] = &[
    ("AZURE_STORAGE_ACCOUNT", Azure::AccountName),
    ("AZURE_STORAGE_ACCOUNT_NAME", Azure::AccountName),
    ("AZURE_STORAGE_KEY", Azure::AccessKey),
    ("AZURE_STORAGE_ACCOUNT_KEY", Azure::AccessKey),
    ("AZURE_STORAGE_SAS_TOKEN", Azure::SasKey),
    ("AZURE_TENANT_ID", Azure::AuthorityId),
    ("AZURE_CLIENT_ID", Azure::ClientId),
    ("AZURE_CLIENT_SECRET", Azure::ClientSecret),
    ("AZURE_FEDERATED_TOKEN_FILE", Azure::FederatedTokenFile),
];
const AZURE_ENDPOINTS: &[(&str, Azure)] = &[
    ("AZURE_STORAGE_ENDPOINT", Azure::Endpoint),
    ("AZURE_STORAGE_SERVICE_ENDPOINT", Azure::Endpoint),
    ("AZURE_AUTHORITY_HOST", Azure::AuthorityHost),
    ("IDENTITY_ENDPOINT", Azure::MsiEndpoint),
];

pub(super) fn client(address: &Address, environment: &Environment) -> Result<Box<dyn ObjectStore>> {
    let http = Dialer::new(environment)?.http()?.redirect(reqwest::redirect::Policy::none());
    // A compressed reply has no length, and a weak ETag that no write would match.
    let http = http.no_gzip().no_deflate().timeout(environment.pace.answer * 2).build();
    let http = Connector(http.map_err(|cause| Error::from_cause(ErrorClass::Permanent, &cause))?);
    // It would resend a write whose reply was lost, and report that as a conflict.
    let retry = RetryConfig { max_retries: 0, ..RetryConfig::default() };
    let client: object_store::Result<Box<dyn ObjectStore>> = match &address.service {
        Service::S3 => {
            let builder = s3(environment)?.with_bucket_name(&address.bucket);
            builder.with_retry(retry).with_http_connector(http).build().map(|it| Box::new(it) as _)
        }
        Service::Azure(account) => {
            let builder = azure(environment, account.as_deref())?.with_container_name(&address.bucket);
            builder.with_retry(retry).with_http_connector(http).build().map(|it| Box::new(it) as _)
        }
    };
    let context = format!("the credentials for {}", address.location);
    client.map_err(|cause| Error::from_cause(ErrorClass::Input, &cause).context(context))
}

fn s3(environment: &Environment) -> Result<AmazonS3Builder> {
    let has_login = S3_LOGINS.iter().any(|names| names.iter().all(|name| environment.get(name).is_some()));
    if !has_login && !environment.get("AWS_EC2_METADATA_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("false")) {
        return Err(Error::input("there are no credentials for S3").with_hint(
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_ROLE_ARN and AWS_WEB_IDENTITY_TOKEN_FILE. \
             `aws configure export-credentials --format env` prints those of a profile",
        ));
    }
    let settings = settings(environment, S3_SETTINGS, S3_ENDPOINTS)?;
    Ok(settings.into_iter().fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value)))
}

fn azure(environment: &Environment, account: Option<&str>) -> Result<MicrosoftAzureBuilder> {
    let connection = environment.get("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let field = |name: &str| connection.split(';').find_map(|it| it.trim().strip_prefix(name)?.strip_prefix('='));
    let in_account = |account: &str, suffix: &str| {
        [(Azure::AccountName, account.to_owned()), (Azure::Endpoint, format!("https://{account}.blob.{suffix}"))]
    };
    let mut all = Vec::new();
    all.extend(field("AccountName").zip(field("EndpointSuffix")).into_iter().flat_map(|(a, b)| in_account(a, b)));
    all.extend(AZURE_CONNECTION_FIELDS.iter().filter_map(|(name, key)| Some((*key, field(name)?.to_owned()))));
    all.extend(settings(environment, AZURE_SETTINGS, AZURE_ENDPOINTS)?);
    all.extend(account.into_iter().flat_map(|account| in_account(account, "core.windows.net")));

    let has = |wanted| all.iter().any(|(key, _)| *key == wanted);
    if !has(Azure::AccountName) {
        return Err(Error::input("no storage account is named")
            .with_hint("set AZURE_STORAGE_ACCOUNT, or write https://ACCOUNT.blob.core.windows.net/CONTAINER/PREFIX"));
    }
    let login = match environment.get("AZURE_TOKEN_CREDENTIALS").map(str::to_ascii_lowercase).as_deref() {
        _ if has(Azure::AccessKey) => "access_key",
        _ if has(Azure::SasKey) => "sas_token",
        Some("azureclicredential") => "azure_cli",
        Some("managedidentitycredential") => "managed_identity",
        Some("environmentcredential") | None if has(Azure::ClientSecret) => "client_secret",
        Some("workloadidentitycredential") | None if has(Azure::FederatedTokenFile) => "workload_identity",
        _ => {
            return Err(Error::input("there are no credentials for Azure Blob Storage").with_hint(
                "set AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN or a service principal's variables. After `az login`, \
                 set AZURE_TOKEN_CREDENTIALS=AzureCliCredential",
            ));
        }
    };
    let builder = MicrosoftAzureBuilder::new().with_credential_type(login);
    Ok(all.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value)))
}

fn settings<K: Copy>(environment: &Environment, texts: &[(&str, K)], urls: &[(&str, K)]) -> Result<Vec<(K, String)>> {
    let given = |(name, key): &(&str, K)| Some((*key, environment.get(name)?.to_owned()));
    let mut settings: Vec<_> = texts.iter().filter_map(given).collect();
    for (name, key) in urls {
        settings.extend(environment.url(name)?.map(|url| (*key, url.as_str().trim_end_matches('/').to_owned())));
    }
    Ok(settings)
}

/// Sends logins and requests alike through our client, with its proxy, roots and timeouts.
#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}
