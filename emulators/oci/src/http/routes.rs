//! Which endpoint answers which path.

use axum::http::Method;

use super::{Call, Reply};
use crate::error::Result;
use crate::store::{Create, Kind, Update, endpoints};
use crate::tenancy::Tenancy;
use crate::{balancer, compute, identity, network, storage, work};

pub type Endpoint = fn(&mut Tenancy, &Call) -> Result<Reply>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Api {
    /// The first label of its real host name.
    pub host: &'static str,
    base_path: &'static str,
}

impl Api {
    const CORE: Self = Self { host: "iaas", base_path: "/20160918" };
    pub const IDENTITY: Self = Self { host: "identity", base_path: "/20160918" };
    pub const BALANCER: Self = Self { host: "network-load-balancer-api", base_path: "/20200501" };
    const CLASSIC_BALANCER: Self = Self { host: "iaas", base_path: "/20170115" };
    const STORAGE: Self = Self { host: "objectstorage", base_path: "" };
}

#[derive(Clone)]
pub struct Route {
    pub api: Api,
    pub method: Method,
    pub path: String,
    pub endpoint: Endpoint,
    pub takes_retry_token: bool,
}

pub fn all() -> Vec<Route> {
    let services = [
        identity::routes(Routes::of(Api::IDENTITY)),
        network::routes(Routes::of(Api::CORE)),
        compute::routes(Routes::of(Api::CORE)),
        work::routes(Routes::of(Api::CORE)),
        balancer::routes(Routes::of(Api::BALANCER)),
        balancer::classic::routes(Routes::of(Api::CLASSIC_BALANCER)),
        storage::routes(Routes::of(Api::STORAGE)),
    ];
    services.into_iter().flat_map(|service| service.routes).collect()
}

/// Every operation that is emulated, such as `["GET", "iaas", "/20160918/vcns/{id}"]`.
pub fn operations() -> Vec<[String; 3]> {
    all().into_iter().map(|route| [route.method.to_string(), route.api.host.to_owned(), route.path]).collect()
}

impl Route {
    /// Such a body is not signed.
    pub fn streams_body(&self) -> bool {
        self.api == Api::STORAGE && self.method == Method::PUT
    }

    pub fn is_launch(&self) -> bool {
        self.method == Method::POST && self.path.ends_with("/instances")
    }
}

pub struct Routes {
    api: Api,
    routes: Vec<Route>,
}

impl Routes {
    fn of(api: Api) -> Self {
        Self { api, routes: Vec::new() }
    }

    pub fn readable<K: Kind>(self, path: &str) -> Self {
        self.get(path, endpoints::list::<K>).get(&format!("{path}/{{id}}"), endpoints::get::<K>)
    }

    pub fn managed<K: Create + Update>(self, path: &str) -> Self {
        let item = &format!("{path}/{{id}}");
        self.readable::<K>(path)
            .post_once(path, endpoints::create::<K>)
            .put(item, endpoints::update::<K>)
            .delete(item, endpoints::delete::<K>)
    }

    pub fn get(self, path: &str, endpoint: Endpoint) -> Self {
        self.add(Method::GET, path, endpoint, false)
    }

    pub fn head(self, path: &str, endpoint: Endpoint) -> Self {
        self.add(Method::HEAD, path, endpoint, false)
    }

    /// Ignores a retry token.
    pub fn post(self, path: &str, endpoint: Endpoint) -> Self {
        self.add(Method::POST, path, endpoint, false)
    }

    pub fn post_once(self, path: &str, endpoint: Endpoint) -> Self {
        self.add(Method::POST, path, endpoint, true)
    }

    pub fn put(self, path: &str, endpoint: Endpoint) -> Self {
        self.add(Method::PUT, path, endpoint, false)
    }

    pub fn put_once(self, path: &str, endpoint: Endpoint) -> Self {
        self.add(Method::PUT, path, endpoint, true)
    }

    pub fn delete(self, path: &str, endpoint: Endpoint) -> Self {
        self.add(Method::DELETE, path, endpoint, false)
    }

    fn add(mut self, method: Method, path: &str, endpoint: Endpoint, takes_retry_token: bool) -> Self {
        let path = format!("{}{path}", self.api.base_path);
        self.routes.push(Route { api: self.api, method, path, endpoint, takes_retry_token });
        self
    }
}
