use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use rustls_platform_verifier::ConfigVerifierExt;
use talos_cloud_core::{Environment, Error, ErrorClass, Result};
use tokio::net::TcpStream;
use tokio_socks::tcp::Socks5Stream;
use url::Url;

const PROXY_VARIABLE: &str = "TALOS_CLOUD_PROXY";
const SOCKS_PORT: u16 = 1080;
const USER_AGENT: &str = concat!("talos-cloud/", env!("CARGO_PKG_VERSION"));

/// Opens connections, directly or through the SOCKS5 proxy in `TALOS_CLOUD_PROXY`, which then resolves names too.
// No `Debug`: the proxy's URL may hold a password.
#[derive(Clone)]
pub struct Dialer {
    proxy: Option<Url>,
    answer: Duration,
}

impl Dialer {
    /// Fails if the proxy's variable is malformed.
    pub fn new(environment: &Environment) -> Result<Self> {
        let proxy = environment.url(PROXY_VARIABLE)?.map(socks_url).transpose()?;
        Ok(Self { proxy, answer: environment.pace.answer })
    }

    /// Connects to a name or an address. Every error is transient.
    pub async fn connect(&self, host: &str, port: u16) -> Result<TcpStream> {
        let host = without_brackets(host);
        let attempt = async {
            match &self.proxy {
                Some(proxy) => connect_through(proxy, host, port).await,
                None => TcpStream::connect((host, port)).await.map_err(|cause| describe(&cause)),
            }
        };
        let outcome = tokio::time::timeout(self.answer, attempt).await.unwrap_or_else(|_| Err("no answer".to_owned()));
        let stream = outcome.map_err(|reason| Error::transient(format!("{host} port {port}: {reason}")))?;
        stream.set_nodelay(true).ok();
        Ok(stream)
    }

    /// The proxy as `socks5://HOST:PORT`, for clients that dial by themselves.
    pub fn proxy(&self) -> Option<&Url> {
        self.proxy.as_ref()
    }

    /// An HTTP client's settings: our user agent, timeouts, and this proxy or else the system's.
    pub fn http(&self) -> Result<reqwest::ClientBuilder> {
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls_settings()?)
            .user_agent(USER_AGENT)
            .connect_timeout(self.answer.saturating_mul(2))
            .read_timeout(self.answer.saturating_mul(12));
        let Some(mut proxy) = self.proxy.clone() else { return Ok(builder) };
        // With plain `socks5`, reqwest resolves names itself.
        proxy.set_scheme("socks5h").ok();
        let proxy = reqwest::Proxy::all(proxy)
            .map_err(|cause| Error::from_cause(ErrorClass::Input, &cause.without_url()).context(PROXY_VARIABLE))?;
        Ok(builder.proxy(proxy))
    }
}

/// Makes aws-lc-rs the process's TLS provider, unless it has one. Call it before building any TLS client.
pub fn install_crypto() {
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
}

/// Made once, since each client would otherwise read and parse all of the system's root certificates.
fn tls_settings() -> Result<ClientConfig> {
    static SETTINGS: LazyLock<Result<ClientConfig>> = LazyLock::new(|| {
        install_crypto();
        let mut settings =
            ClientConfig::with_platform_verifier().map_err(|cause| Error::from_cause(ErrorClass::Permanent, &cause))?;
        settings.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(settings)
    });
    SETTINGS.clone()
}

fn socks_url(mut url: Url) -> Result<Url> {
    if !matches!(url.scheme(), "socks5" | "socks5h") {
        let error = Error::input(format!("{PROXY_VARIABLE} is not a SOCKS5 proxy"));
        return Err(error.with_hint("write socks5://HOST:PORT; `ssh -D PORT` makes one"));
    }
    // Neither can fail on a SOCKS URL that has a host.
    url.set_scheme("socks5").ok();
    url.set_port(url.port().or(Some(SOCKS_PORT))).ok();
    Ok(url)
}

async fn connect_through(proxy: &Url, host: &str, port: u16) -> Result<TcpStream, String> {
    let address = (without_brackets(proxy.host_str().unwrap_or_default()), proxy.port().unwrap_or(SOCKS_PORT));
    let socket = TcpStream::connect(address)
        .await
        .map_err(|cause| format!("cannot reach the proxy in {PROXY_VARIABLE}: {}", describe(&cause)))?;
    let stream = match proxy.password() {
        None => Socks5Stream::connect_with_socket(socket, (host, port)).await,
        Some(password) => {
            let [user, password] =
                [proxy.username(), password].map(|text| percent_decode_str(text).decode_utf8_lossy());
            Socks5Stream::connect_with_password_and_socket(socket, (host, port), &user, &password).await
        }
    };
    stream.map(Socks5Stream::into_inner).map_err(|cause| match cause {
        tokio_socks::Error::ConnectionRefused => "connection refused".to_owned(),
        tokio_socks::Error::TtlExpired | tokio_socks::Error::HostUnreachable => "no answer".to_owned(),
        tokio_socks::Error::NetworkUnreachable => "no route from the proxy".to_owned(),
        other => format!("the proxy in {PROXY_VARIABLE} failed: {other}"),
    })
}

fn describe(cause: &io::Error) -> String {
    match cause.kind() {
        io::ErrorKind::ConnectionRefused => "connection refused".to_owned(),
        io::ErrorKind::TimedOut | io::ErrorKind::HostUnreachable => "no answer".to_owned(),
        io::ErrorKind::NetworkUnreachable => "no route from this machine".to_owned(),
        _ => cause.to_string(),
    }
}

/// URLs write IPv6 addresses in brackets.
fn without_brackets(host: &str) -> &str {
    host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host)
}
