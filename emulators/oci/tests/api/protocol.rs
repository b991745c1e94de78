//! What every operation shares: signatures, pages, tokens, etags, tags, throttling and the 404.

use reqwest::Method;
use serde_json::{Value, json};
use talos_cloud_emulator_oci::Options;
use talos_cloud_emulator_world::{Effect, Fault};

use crate::client::{Api, SIGNED, SIGNED_WITHOUT_BODY};
use crate::{FOREVER, id, with};

fn vcn(settings: Value) -> Value {
    with(json!({"cidrBlocks": ["10.0.0.0/16"], "displayName": "net"}), settings)
}

#[tokio::test]
async fn a_signature_must_cover_the_request_as_it_arrives() {
    let mut api = Api::start().await;
    let body = || api.in_compartment(vcn(json!({}))).to_string().into_bytes();
    let request = || api.request(Method::POST, "/vcns", body());
    let spoil = |edit: fn(&mut reqwest::Request)| {
        let mut request = api.signed(request(), SIGNED);
        edit(&mut request);
        request
    };
    let bad = [
        request(),
        api.signed(request(), SIGNED_WITHOUT_BODY),
        api.signed(request(), &SIGNED.replace("host ", "")),
        spoil(|request| request.url_mut().set_query(Some("a=b"))),
        spoil(|request| {
            *request.body_mut() = request.body().unwrap().as_bytes().map(|it| it.to_ascii_uppercase().into())
        }),
    ];
    for request in bad {
        api.execute(request).await.refused(401, "NotAuthenticated");
    }
    assert!(api.inventory().is_empty());
    api.execute(api.signed(request(), SIGNED)).await.ok();

    api.key_id = api.key_id.replace("user", "other");
    api.get("/n").await.refused(401, "NotAuthenticated");
}

#[tokio::test]
async fn a_clock_that_is_off_is_refused_and_the_reply_has_the_right_date() {
    let api = Api::start().await;
    api.oci.set_clock_offset(-200);
    api.get("/n").await.ok();
    api.oci.set_clock_offset(800 * 86_400);
    let reply = api.get("/n").await;
    reply.refused(401, "NotAuthenticated");
    assert!(!reply.header("date").contains(&time::OffsetDateTime::now_utc().year().to_string()));
}

#[tokio::test]
async fn a_session_token_works_until_it_is_renewed() {
    let mut api = Api::start().await;
    let token = api.oci.config_file().unwrap().with_file_name("token");
    api.key_id = format!("ST${}", std::fs::read_to_string(&token).unwrap());
    api.get("/n").await.ok();
    api.oci.renew_session().unwrap();
    api.get("/n").await.refused(401, "NotAuthenticated");
    api.key_id = format!("ST${}", std::fs::read_to_string(&token).unwrap());
    api.get("/n").await.ok();
}

#[tokio::test]
async fn bad_bodies_are_refused_by_name() {
    let api = Api::start().await;
    api.try_create("/vcns", vcn(json!({"name": "net"}))).await.says(400, "unknown field `name`");
    api.try_create("/vcns", vcn(json!({"cidrBlocks": ["10.0.0.1/16"]}))).await.says(400, "host bits");
    api.try_create("/vcns", vcn(json!({"dnsLabel": "my-net"}))).await.says(400, "dnsLabel");
    api.try_create("/subnets", json!({"cidrBlock": "10.0.0.0/24"})).await.says(400, "parameter vcnId");
    api.post("/vcns", json!([])).await.refused(400, "CannotParseRequest");
    api.get("/vcns").await.refused(400, "MissingParameter");
    api.get(&format!("/vcns?compartmentId={}&tag=a", api.oci.compartment())).await.says(400, "parameter tag");
}

#[tokio::test]
async fn names_repeat_and_pages_lose_nothing_while_the_list_grows() {
    let api = Api::start().await;
    api.oci.set_options(Options { page_size: 2, ..Options::INSTANT });
    let mut made = Vec::new();
    for _ in 0..5 {
        made.insert(0, api.create("/vcns", vcn(json!({}))).await);
    }
    let first = format!("/vcns?compartmentId={}&limit=100", api.oci.compartment());
    let (mut seen, mut next) = (Vec::new(), Some(first.clone()));
    while let Some(path) = next {
        let reply = api.get(&path).await;
        let token = reply.headers.get("opc-next-page").map(|token| token.as_bytes());
        next = token
            .map(|token| format!("{first}&page={}", String::from_iter(url::form_urlencoded::byte_serialize(token))));
        seen.extend(reply.ok().as_array().unwrap().iter().map(id));
        api.create("/vcns", vcn(json!({}))).await;
    }
    assert_eq!(seen, made);
}

#[tokio::test]
async fn a_retry_token_repeats_the_first_reply_until_the_resource_is_deleted() {
    let api = Api::start().await;
    let body = api.in_compartment(vcn(json!({})));
    let send = async |body: &Value| api.send(Method::POST, "/vcns", body, &[("opc-retry-token", "once")]).await;
    api.world.arm(Fault::new(Effect::BadGateway));
    assert_eq!(send(&body).await.status, 502);
    let made = id(&send(&body).await.ok());
    assert_eq!(api.inventory(), ["vcn"]);
    send(&with(body.clone(), json!({"displayName": "other"}))).await.refused(409, "InvalidatedRetryToken");
    api.delete(&format!("/vcns/{made}")).await.ok();
    send(&body).await.refused(409, "InvalidatedRetryToken");
    api.send(Method::POST, "/vcns", &body, &[("opc-retry-token", &"x".repeat(65))]).await.says(400, "opc-retry-token");
}

#[tokio::test]
async fn new_forbidden_and_foreign_things_are_all_a_404() {
    let api = Api::start().await;
    api.oci.set_options(Options { read_lag: FOREVER, list_lag: FOREVER, ..Options::INSTANT });
    let vcn = api.create("/vcns", vcn(json!({}))).await;
    api.get(&format!("/vcns/{vcn}")).await.hidden();
    api.try_create("/natGateways", json!({"vcnId": vcn})).await.hidden();
    assert!(api.list("/vcns").await.is_empty());

    api.oci.set_options(Options::INSTANT);
    api.get(&format!("iaas/eu-frankfurt-1/20160918/vcns/{vcn}")).await.ok();
    api.get(&format!("iaas/eu-zurich-1/20160918/vcns/{vcn}")).await.hidden();
    api.get(&format!("identity/eu-frankfurt-1/20160918/vcns/{vcn}")).await.hidden();
    api.get("/vcns?compartmentId=ocid1.compartment.oc1..other").await.hidden();
    api.oci.forbid("vcn").unwrap();
    api.get(&format!("/vcns/{vcn}")).await.hidden();
}

#[tokio::test]
async fn what_is_still_provisioning_cannot_be_used_or_deleted() {
    let api = Api::start().await;
    api.oci.set_options(Options { operation_time: FOREVER, ..Options::INSTANT });
    let vcn = api.create("/vcns", vcn(json!({}))).await;
    api.try_create("/natGateways", json!({"vcnId": vcn})).await.refused(409, "IncorrectState");
    api.delete(&format!("/vcns/{vcn}")).await.refused(409, "IncorrectState");
}

#[tokio::test]
async fn tags_have_limits_and_a_defined_one_must_have_spread() {
    let api = Api::start().await;
    let eleven: Value = (0..11).map(|n| (n.to_string(), "")).collect();
    api.try_create("/vcns", vcn(json!({"freeformTags": eleven}))).await.says(400, "more than 10");
    api.try_create("/vcns", vcn(json!({"freeformTags": {"talos.dev/id": "a"}}))).await.says(400, "no period");

    let namespace = api.in_compartment(json!({"name": "Ours", "description": "-"}));
    api.post("identity/eu-frankfurt-1/20160918/tagNamespaces", namespace.clone()).await.refused(403, "NotAllowed");
    let namespace = api.create("/tagNamespaces", namespace).await;
    api.post(&format!("/tagNamespaces/{namespace}/tags"), json!({"name": "Role", "description": "-"})).await.ok();
    let tagged = vcn(json!({"definedTags": {"Ours": {"Role": "worker"}}}));
    api.oci.set_options(Options { identity_lag: FOREVER, ..Options::INSTANT });
    api.try_create("/vcns", tagged.clone()).await.says(400, "Failed to validate tags");
    api.oci.set_options(Options::INSTANT);
    let made = api.try_create("/vcns", tagged).await.ok();
    assert!(made["definedTags"]["Oracle-Tags"]["CreatedBy"].is_string());
    assert_eq!(api.inventory(), ["vcn"]);
}

#[tokio::test]
async fn throttled_requests_have_no_effect_and_every_request_is_journalled() {
    let api = Api::start().await;
    let report = json!({"compartmentId": api.oci.tenancy(), "availabilityDomain": crate::site::DOMAIN, "shapeAvailabilities": []});
    api.post("/computeCapacityReports", report).await.ok();
    api.oci.set_options(Options { requests_per_second: Some(0), ..Options::INSTANT });
    api.try_create("/vcns", vcn(json!({}))).await.refused(429, "TooManyRequests");
    assert!(api.inventory().is_empty());
    let journal: Vec<_> = api.world.requests().into_iter().map(|it| (it.service, it.write)).collect();
    assert_eq!(journal, [("oci".to_owned(), false), ("oci".to_owned(), true)]);
}
