use reqwest::Method;
use serde_json::{Value, json};

use crate::Api;

fn set(name: &str, kind: &str, values: &[&str]) -> Value {
    json!({"name": name, "type": kind, "records": values.iter().map(|it| json!({"value": it})).collect::<Value>()})
}

#[tokio::test]
async fn a_zones_address_records_resolve_in_the_world() {
    let api = Api::start().await;
    let zone = api.create("zone", json!({"name": "example.com", "mode": "primary"})).await;
    api.post("/zones/example.com/rrsets", set("api", "AAAA", &["2001:db8::1"])).await.ok();
    api.post(&format!("/zones/{zone}/rrsets"), set("api", "A", &["203.0.113.1"])).await.ok();
    let records = json!({"records": [{"value": "203.0.113.2"}, {"value": "203.0.113.3"}]});
    api.post("/zones/example.com/rrsets/api/A/actions/set_records", records).await.ok();
    let names = || Vec::from_iter(api.hetzner.inventory().into_iter().map(|item| item.name));
    assert_eq!(names(), ["api.example.com/AAAA", "api.example.com/A", "example.com"]);
    assert_eq!(json!(api.world.resolve_all("api.example.com")), json!(["203.0.113.2", "203.0.113.3", "2001:db8::1"]));

    api.delete("zone", zone).await.ok();
    assert!(names().is_empty() && api.world.resolve("api.example.com").is_none());
}

#[tokio::test]
async fn names_values_and_modes_are_checked() {
    let api = Api::start().await;
    assert_eq!(api.post("/zones", json!({"name": "k8s.example.com", "mode": "primary"})).await.invalid_field(), "name");
    api.create("zone", json!({"name": "example.com", "mode": "primary"})).await;
    let create = async |set| api.post("/zones/example.com/rrsets", set).await;
    create(set("www", "CNAME", &["example.com."])).await.ok();
    for (request, field) in [
        (set("api.example.com", "A", &["203.0.113.1"]), "name"),
        (set("API", "A", &["203.0.113.1"]), "name"),
        (set("api", "A", &["2001:db8::1"]), "records[0].value"),
        (set("api", "A", &["203.0.113.1"; 2]), "records"),
        (set("api", "A", &[]), "records"),
        (set("www", "A", &["203.0.113.1"]), "type"),
    ] {
        assert_eq!(create(request).await.invalid_field(), field);
    }
    assert_eq!(create(set("www", "CNAME", &["example.org."])).await.error(), (409, "uniqueness_error"));
    for ttl in [json!({}), json!({"ttl": 59})] {
        assert_eq!(
            api.post("/zones/example.com/rrsets/www/CNAME/actions/change_ttl", ttl).await.invalid_field(),
            "ttl"
        );
    }
    assert_eq!(api.send(Method::DELETE, "/zones/example.com/rrsets/www/A", None).await.error(), (404, "not_found"));

    let primaries = json!([{"address": "203.0.113.53"}]);
    api.create("zone", json!({"name": "example.co.uk", "mode": "secondary", "primary_nameservers": primaries})).await;
    assert_eq!(api.get("/zones/example.co.uk/rrsets").await.error(), (422, "incorrect_zone_mode"));
}
