//! A bare client. Paths are relative to one resource group, with `N/` and `C/` for Network and Compute.

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use talos_cloud_emulator_azure::{Azure, Options};
use talos_cloud_emulator_world::World;

pub struct Client {
    pub world: World,
    pub azure: Azure,
    pub http: reqwest::Client,
    token: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Client {
    pub async fn start() -> Self {
        let world = World::start().await.unwrap();
        let azure = Azure::start(&world, Options::INSTANT).await.unwrap();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let client = Self { token: azure.token(), world, azure, http };
        client.make("", json!({"location": "uksouth"})).await;
        client
    }

    pub fn id(&self, path: &str) -> String {
        let rest = match path.split_once('/') {
            Some(("N", rest)) => format!("/providers/Microsoft.Network/{rest}"),
            Some(("C", rest)) => format!("/providers/Microsoft.Compute/{rest}"),
            _ => path.to_owned(),
        };
        format!("/subscriptions/{}/resourceGroups/test{rest}", self.azure.subscription())
    }

    pub fn to(&self, path: &str) -> Value {
        json!({"id": self.id(path)})
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let versions = [
            ("/tags/", "2022-09-01"),
            ("Authorization", "2022-04-01"),
            ("ManagedIdentity", "2023-01-31"),
            ("N/", "2024-03-01"),
            ("C/disks", "2024-03-02"),
            ("C/galleries", "2023-07-03"),
            ("C/", "2024-07-01"),
        ];
        let version = versions.iter().find(|(part, _)| path.contains(part)).map_or("2022-09-01", |(_, it)| it);
        let url = format!("{}{}?api-version={version}", self.azure.endpoint(), self.id(path));
        self.http.request(method, url).bearer_auth(&self.token)
    }

    pub async fn follow(&self, url: &str) -> Reply {
        send(self.http.get(url).bearer_auth(&self.token)).await
    }

    pub async fn get(&self, path: &str) -> Reply {
        send(self.request(Method::GET, path)).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        send(self.request(Method::PUT, path).json(&body)).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Reply {
        send(self.request(Method::PATCH, path).json(&body)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        send(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        send(self.request(Method::DELETE, path)).await
    }

    /// Puts a resource, and gives it as it then is.
    pub async fn make(&self, path: &str, body: Value) -> Value {
        assert_eq!(self.put(path, body).await.code(), "", "{path}");
        let made = self.get(path).await.body;
        assert_ne!(made["properties"]["provisioningState"], "Failed", "{path}");
        made
    }

    /// What the status URL of a first reply says.
    pub async fn outcome(&self, first: &Reply) -> Reply {
        self.follow(first.header("azure-asyncoperation")).await
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.world.shut_down();
    }
}

pub async fn send(request: RequestBuilder) -> Reply {
    let reply = request.send().await.unwrap();
    let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
    Reply { status, headers, body: reply.json().await.unwrap_or_default() }
}

impl Reply {
    /// Empty unless it is an error.
    pub fn code(&self) -> &str {
        self.body["error"]["code"].as_str().unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}
