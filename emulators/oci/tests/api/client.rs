//! A signing client.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::rsa::KeyPair;
use aws_lc_rs::signature::RSA_PKCS1_SHA256;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, Request};
use serde_json::{Value, json};
use talos_cloud_emulator_oci::{Oci, Options};
use talos_cloud_emulator_world::World;
use tempfile::TempDir;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc2822;

use crate::{id, with};

pub const SIGNED: &str = "date (request-target) host content-length content-type x-content-sha256";
pub const SIGNED_WITHOUT_BODY: &str = "date (request-target) host";

pub struct Api {
    pub world: World,
    pub oci: Oci,
    pub client: Client,
    pub key_id: String,
    key: KeyPair,
    _folder: TempDir,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// What is not JSON is a string.
    pub body: Value,
}

impl Api {
    pub async fn start() -> Self {
        let (world, folder) = (World::start().await.unwrap(), TempDir::new().unwrap());
        let oci = Oci::start(&world, folder.path(), Options::INSTANT).await.unwrap();
        let variables = oci.variables().unwrap();
        let variable = |name| variables.iter().find(|(known, _)| known.ends_with(name)).unwrap().1.clone();
        let key = pem::parse(std::fs::read(variable("KEY_FILE")).unwrap()).unwrap();
        Self {
            key: KeyPair::from_pkcs8(key.contents()).unwrap(),
            key_id: ["TENANCY", "USER", "FINGERPRINT"].map(variable).join("/"),
            client: Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
            world,
            oci,
            _folder: folder,
        }
    }

    /// A path with no `SERVICE/REGION` in front goes where its first segment belongs.
    pub fn request(&self, method: Method, path: &str, body: Vec<u8>) -> Request {
        let (service, region, base) = match path.split(['/', '?']).collect::<Vec<_>>()[..] {
            ["", "n", ..] => ("objectstorage", "eu-frankfurt-1", ""),
            ["", "networkLoadBalancers", ..] => ("network-load-balancer-api", "eu-frankfurt-1", "/20200501"),
            ["", "dynamicGroups" | "policies" | "tagNamespaces", ..] => ("identity", "us-ashburn-1", "/20160918"),
            ["", ..] => ("iaas", "eu-frankfurt-1", "/20160918"),
            _ => ("", "", ""),
        };
        let endpoint = self.oci.endpoint().replace("{service}", service).replace("{region}", region);
        let url = if service.is_empty() {
            format!("{}/{path}", endpoint.trim_end_matches('/'))
        } else {
            endpoint + base + path
        };
        let request = self.client.request(method, &url);
        let date = OffsetDateTime::now_utc().format(&Rfc2822).unwrap().replace("+0000", "GMT");
        let request = request.header("date", date).header("host", url.split('/').nth(2).unwrap());
        let request = request.header("content-type", "application/json").header("content-length", body.len());
        request.header("x-content-sha256", BASE64_STANDARD.encode(digest(&SHA256, &body))).body(body).build().unwrap()
    }

    pub fn signed(&self, mut request: Request, headers: &str) -> Request {
        let target = &request.url()[url::Position::BeforePath..];
        let line = |name| match name {
            "(request-target)" => format!("{name}: {} {target}", request.method().as_str().to_lowercase()),
            _ => format!("{name}: {}", request.headers()[name].to_str().unwrap()),
        };
        let text = headers.split(' ').map(line).collect::<Vec<_>>().join("\n");
        let mut signature = vec![0; self.key.public_modulus_len()];
        self.key
            .sign(&RSA_PKCS1_SHA256, &aws_lc_rs::rand::SystemRandom::new(), text.as_bytes(), &mut signature)
            .unwrap();
        let (key_id, signature) = (&self.key_id, BASE64_STANDARD.encode(signature));
        let value = format!(
            r#"Signature version="1",keyId="{key_id}",algorithm="rsa-sha256",headers="{headers}",signature="{signature}""#
        );
        request.headers_mut().insert("authorization", value.parse().unwrap());
        request
    }

    pub async fn execute(&self, request: Request) -> Reply {
        let response = self.client.execute(request).await.unwrap();
        let (status, headers, text) =
            (response.status().as_u16(), response.headers().clone(), response.text().await.unwrap());
        Reply { status, headers, body: serde_json::from_str(&text).unwrap_or(json!(text)) }
    }

    pub async fn send(&self, method: Method, path: &str, body: &Value, headers: &[(&'static str, &str)]) -> Reply {
        let mut request = self.request(method, path, if body.is_null() { Vec::new() } else { body.to_string().into() });
        request.headers_mut().extend(
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect::<HeaderMap>(),
        );
        self.execute(self.signed(request, SIGNED)).await
    }

    pub async fn upload(&self, path: &str, bytes: Vec<u8>) -> Reply {
        self.execute(self.signed(self.request(Method::PUT, path, bytes), SIGNED_WITHOUT_BODY)).await
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send(Method::GET, path, &Value::Null, &[]).await
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(&format!("{path}?compartmentId={}", self.oci.compartment())).await.ok())
            .unwrap()
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.send(Method::POST, path, &body, &[]).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        self.send(Method::PUT, path, &body, &[]).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        self.send(Method::DELETE, path, &Value::Null, &[]).await
    }

    pub fn in_compartment(&self, body: Value) -> Value {
        with(json!({"compartmentId": self.oci.compartment()}), body)
    }

    pub async fn try_create(&self, path: &str, body: Value) -> Reply {
        self.post(path, self.in_compartment(body)).await
    }

    pub async fn create(&self, path: &str, body: Value) -> String {
        id(&self.try_create(path, body).await.ok())
    }

    pub async fn state(&self, path: &str) -> Value {
        self.get(path).await.ok()["lifecycleState"].take()
    }

    /// Sorted.
    pub fn inventory(&self) -> Vec<String> {
        let mut kinds: Vec<_> = self.oci.inventory().into_iter().map(|item| item.kind).collect();
        kinds.sort();
        kinds
    }
}

impl Drop for Api {
    fn drop(&mut self) {
        self.world.shut_down();
    }
}

impl Reply {
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.status < 300, "{}: {}", self.status, self.body);
        self.body
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    #[track_caller]
    pub fn refused(&self, status: u16, code: &str) {
        assert_eq!((self.status, self.body["code"].as_str()), (status, Some(code)), "{}", self.body);
    }

    #[track_caller]
    pub fn says(&self, status: u16, words: &str) {
        let message = self.body["message"].as_str().unwrap_or_default();
        assert!(self.status == status && message.contains(words), "{}: {}", self.status, self.body);
    }

    #[track_caller]
    pub fn hidden(&self) {
        self.refused(404, "NotAuthorizedOrNotFound");
    }
}
