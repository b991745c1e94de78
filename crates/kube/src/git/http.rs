use reqwest::StatusCode;
use reqwest::header::CONTENT_TYPE;
use talos_cloud_core::{Error, ErrorClass, Result};
use talos_cloud_http::Dialer;
use url::Url;

use super::{Credentials, Verdict};

/// Asks for the repository's references, which is the first request of every fetch.
pub(super) async fn try_password(repository: &Url, credentials: &Credentials, dialer: &Dialer) -> Result<Verdict> {
    let mut url = repository.clone();
    // reqwest would send a user name in the URL as a second set of credentials.
    url.set_username("").ok();
    url.set_path(&format!("{}/info/refs", repository.path().trim_end_matches('/')));
    url.set_query(Some("service=git-upload-pack"));

    let unreachable = |cause: reqwest::Error| Error::from_cause(ErrorClass::Transient, &cause.without_url());
    let mut request = dialer.http()?.build().map_err(unreachable)?.get(url);
    if let Credentials::Password { username, password } = credentials {
        request = request.basic_auth(username, Some(password.expose()));
    }
    let reply = request.send().await.map_err(unreachable)?;
    let is_git =
        reply.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/x-git"));
    let is_anonymous = matches!(credentials, Credentials::None);
    match reply.status() {
        StatusCode::OK if is_git => Ok(Verdict::Readable),
        StatusCode::OK => Ok(Verdict::Unknown("the server's answer is not Git's".to_owned())),
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) if is_anonymous => {
            Err(Error::input(format!("the server wants credentials ({status})"))
                .with_hint("check the URL, and for a private repository give `username` and `password`"))
        }
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            Err(Error::input(format!("the server refused the credentials ({status})"))
                .with_hint("check `username` and `password`; a token needs the right to read the repository"))
        }
        StatusCode::NOT_FOUND => Err(Error::input("the server has no such repository, or hides it from this user")),
        status => Ok(Verdict::Unknown(format!("the server answered {status}"))),
    }
}
