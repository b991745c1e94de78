use serde_json::json;

use super::*;

fn environment(variables: &[(&str, &str)]) -> Environment {
    Environment::new(variables.iter().map(|(name, value)| (name.to_string(), value.to_string())))
}

/// Stands in for the whole transport, so no request leaves the process.
#[derive(Debug)]
struct Issuer {
    life: i64,
    asked: Mutex<Vec<Url>>,
}

#[async_trait]
impl HttpClient for Issuer {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let mut asked = self.asked.lock().await;
        asked.push(request.url().clone());
        let body = json!({
            "access_token": format!("token-{}", asked.len()),
            "token_type": "Bearer",
            "resource": "",
            "expires_in": self.life,
            "ext_expires_in": self.life,
            "expires_on": (OffsetDateTime::now_utc().unix_timestamp() + self.life).to_string(),
        });
        Ok(AsyncRawResponse::from_bytes(200.into(), Headers::new(), body.to_string()))
    }
}

fn login(variables: &[(&str, &str)], life: i64) -> (Login, Arc<Issuer>) {
    let environment = environment(variables);
    let (dialer, cloud) = (Dialer::new(&environment).unwrap(), Cloud::of(&environment).unwrap());
    let mut login = Login::new(&environment, &dialer, &cloud, None).unwrap();
    let issuer = Arc::new(Issuer { life, asked: Mutex::default() });
    login.options.transport = Some(azure_core::http::Transport::new(issuer.clone()));
    (login, issuer)
}

#[test]
fn managed_identity_is_never_a_fallback() {
    let way = |variables: &[(&str, &str)]| Way::of(&environment(variables), None);
    assert!(matches!(way(&[]), Ok(Way::Cli(_))));
    assert!(matches!(way(&[(CLIENT, "c"), ("IDENTITY_ENDPOINT", "http://localhost")]), Ok(Way::Cli(_))));
    assert_eq!(way(&[(SECRET, "s"), (CLIENT, "c")]).unwrap_err().message(), "AZURE_TENANT_ID is not set");
    assert!(matches!(way(&[(CHOICE, "ManagedIdentityCredential"), (SECRET, "s")]), Ok(Way::Managed { .. })));
    assert!(way(&[(CHOICE, "prod")]).is_err());
}

#[tokio::test]
async fn managed_identity_asks_for_the_chosen_identity() {
    let (login, issuer) = login(&[(CHOICE, "ManagedIdentityCredential"), (CLIENT, "chosen")], 3600);
    assert_eq!(login.token().await.unwrap().expose(), "token-1");
    let query = issuer.asked.lock().await[0].query().unwrap().to_owned();
    assert!(query.ends_with("resource=https%3A%2F%2Fmanagement.azure.com&client_id=chosen"), "{query}");
}

#[tokio::test]
async fn a_token_comes_from_its_own_cloud_and_is_kept_until_it_runs_out() {
    let china = ("AZURE_AUTHORITY_HOST", "https://login.chinacloudapi.cn");
    for (life, second) in [(3600, "token-1"), (0, "token-2")] {
        let (login, issuer) = login(&[(TENANT, "t"), (CLIENT, "c"), (SECRET, "s"), china], life);
        login.token().await.unwrap();
        assert_eq!(login.token().await.unwrap().expose(), second);
        assert_eq!(issuer.asked.lock().await[0].as_str(), "https://login.chinacloudapi.cn/t/oauth2/v2.0/token");
    }
}
