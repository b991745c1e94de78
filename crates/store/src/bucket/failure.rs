//! What went wrong with a request. Of a reply only the status and the code are kept: the rest may repeat a token.

use std::error::Error as StdError;

use object_store::RetryError;
use object_store::client::{HttpError, HttpErrorKind};
use reqwest::StatusCode;
use talos_cloud_core::{Error, ErrorClass};

use crate::location::Service;

pub(super) enum Failure {
    Answered {
        status: StatusCode,
        code: String,
    },
    Unanswered(String),
    /// The settings make no valid request, or name another region than the bucket's.
    Misconfigured(String),
    /// Anything else, such as a reply that cannot be used.
    Unusable(String),
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        let text = |cause: &(dyn StdError + 'static)| Error::from_cause(ErrorClass::Permanent, cause).to_string();
        let chain = || std::iter::successors(Some(&error as &(dyn StdError + 'static)), |&cause| cause.source());
        let request = chain().find_map(|cause| cause.downcast_ref::<RetryError>());
        let transport = chain().find_map(|cause| cause.downcast_ref::<HttpError>());
        match (request.and_then(|request| Some((request.status()?, request.body()))), transport) {
            (Some((status, body)), _) => Self::Answered { status, code: body.and_then(code_in).unwrap_or_default() },
            (None, Some(cause)) if cause.kind() == HttpErrorKind::InvalidRequest => Self::Misconfigured(text(cause)),
            (None, Some(cause)) => Self::Unanswered(text(cause)),
            (None, None) if request.is_some() => Self::Misconfigured("the server points elsewhere".to_owned()),
            (None, None) => Self::Unusable(text(&error)),
        }
    }
}

fn code_in(body: &str) -> Option<String> {
    let code = body.split_once("<Code>")?.1.split_once("</Code>")?.0.trim();
    code.chars().all(|it| it.is_ascii_alphanumeric()).then(|| code.to_owned())
}

impl Failure {
    pub fn no_etag() -> Self {
        Self::Unusable("the server gives no ETag".to_owned())
    }

    /// A bare 404 will not do. It also comes for a missing bucket, from a wrong endpoint, and from a failed login.
    pub fn is_absence(&self) -> bool {
        matches!(self, Self::Answered { code, .. } if code == "NoSuchKey" || code == "BlobNotFound")
    }

    /// Any other 409 only says that two writes met, and that this one may be sent again.
    pub fn is_unmet_condition(&self) -> bool {
        self.is_absence()
            || matches!(self, Self::Answered { status, code }
                if matches!(status.as_u16(), 304 | 412) || code == "BlobAlreadyExists")
    }

    pub fn explain(self, service: &Service) -> Error {
        let is_unmet = self.is_unmet_condition();
        let (status, code) = match self {
            Self::Answered { status, code } => (status, code),
            Self::Unanswered(reason) => return Error::transient(reason),
            Self::Misconfigured(reason) => return Error::input(reason).with_hint(settings(service)),
            Self::Unusable(reason) => return Error::permanent(reason),
        };
        let message = match code.as_str() {
            "" => format!("the server answers {status}"),
            code => format!("the server answers {status} ({code})"),
        };
        match status.as_u16() {
            _ if is_unmet => Error::transient(message),
            _ if code == "NoSuchBucket" || code == "ContainerNotFound" => {
                Error::input(message).with_hint("check the bucket's name, or create it: talos-cloud does not")
            }
            _ if code == "RequestTimeout" => Error::transient(message),
            501 => Error::permanent(message).with_hint("the lock needs a server that has conditional writes"),
            408 | 409 | 429 | 500.. => Error::transient(message),
            401 | 403 => {
                Error::input(message).with_hint("the credentials must be valid, and allow reading, writing and listing")
            }
            _ => Error::input(message).with_hint(settings(service)),
        }
    }
}

fn settings(service: &Service) -> &'static str {
    match service {
        Service::S3 => "check AWS_REGION, AWS_ENDPOINT_URL and the credentials",
        Service::Azure(_) => "check the storage account, its endpoint and the credentials",
    }
}
