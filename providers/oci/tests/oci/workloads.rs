//! Pitfall 28: what the cluster's controllers made. The tests make the calls that Oracle's controllers would.

use reqwest::Method;
use serde_json::{Value, json};
use talos_cloud_emulator_world::{Effect, Fault};
use talos_cloud_engine::{Destroyed, Extras};

use crate::lab::{Lab, ONE_NODE, spec, text};

const CLASSIC: &str = "loadBalancers";
const NETWORK: &str = "networkLoadBalancers";

fn uid(number: u8) -> String {
    format!("3f2b8c1e-7a4d-4e9f-b6a0-5c1d2e3f4a{number:02}")
}

struct Controller<'a> {
    lab: &'a Lab,
    config: Value,
}

impl<'a> Controller<'a> {
    async fn of_new_cluster(lab: &'a Lab, keys: &str) -> Self {
        lab.cloud.seed(&spec(keys).file().read::<Value>().unwrap());
        let (declared, values) = lab.converge(keys).await;
        let secret = values.wait(&declared.addons[0].late_secrets[0].1).await.unwrap();
        Self { lab, config: serde_json::from_str(secret["cloud-provider.yaml"].expose()).unwrap() }
    }

    async fn make(&self, collection: &str, name: &str, mut body: Value) -> Value {
        (body["compartmentId"], body["displayName"]) = (self.config["compartment"].clone(), json!(name));
        self.lab.call(Method::POST, collection, body).await
    }

    /// `annotated` is what the Service's annotations change.
    async fn balancer(&self, collection: &str, service: u8, annotated: Value) {
        let subnet = &self.config["loadBalancer"]["subnet1"];
        let (name, mut body) = match collection {
            CLASSIC => (uid(service), json!({"shapeName": "100Mbps", "subnetIds": [subnet]})),
            _ => (format!("default/web/{}", uid(service)), json!({"subnetId": subnet})),
        };
        body["freeformTags"] = self.config["tags"]["loadBalancer"]["freeform"].clone();
        body.as_object_mut().unwrap().extend(annotated.as_object().unwrap().clone());
        self.make(collection, &name, body).await;
    }

    /// The annotation that puts a balancer into its new group.
    async fn group(&self, service: u8) -> Value {
        let tags = json!({"CreatedBy": "CCM", "ServiceUid": uid(service)});
        let body = json!({"vcnId": self.config["vcn"], "freeformTags": tags});
        let group = self.make("networkSecurityGroups", &format!("default/web/{}/nsg", uid(service)), body).await;
        json!({"networkSecurityGroupIds": [text(&group["id"])]})
    }
}

async fn down(lab: &Lab, keys: &str) -> Destroyed {
    let run = lab.observe(keys).await.unwrap();
    run.engine.destroy(&run.observed, Extras { cached: true, data: false }).await.unwrap()
}

fn kept(destroyed: &Destroyed) -> Vec<String> {
    destroyed.kept.iter().map(|kept| format!("{}: {}", kept.name, kept.reason)).collect()
}

#[tokio::test]
async fn services_balancers_and_groups_go_before_the_network_even_if_they_are_made_during_down() {
    let lab = Lab::start().await;
    let controller = Controller::of_new_cluster(&lab, ONE_NODE).await;
    controller.balancer(CLASSIC, 1, controller.group(1).await).await;
    controller.balancer(NETWORK, 2, json!({"freeformTags": {"team": "web"}})).await;
    controller.group(3).await;
    assert_eq!(lab.plan(ONE_NODE).await, [""; 0]);

    lab.world.arm(Fault { path: Some("instances".into()), ..Fault::new(Effect::HoldBefore) });
    let last_gasp = async {
        lab.world.held().await;
        controller.balancer(CLASSIC, 4, json!({})).await;
        controller.balancer(NETWORK, 5, controller.group(5).await).await;
        lab.world.clear_faults();
    };
    let (destroyed, ()) = tokio::join!(down(&lab, ONE_NODE), last_gasp);
    assert_eq!((lab.kinds(), kept(&destroyed)), (vec![], vec![]));
    assert_eq!(destroyed.deleted.iter().filter(|change| change.kind.contains("service")).count(), 7);
}

#[tokio::test]
async fn in_a_shared_subnet_only_what_is_proven_goes_and_a_kill_loses_no_proof() {
    let mut lab = Lab::start().await;
    let keys = format!("{ONE_NODE}\noci: {{subnets: {{public: [ocid1.subnet.oc1.eu-frankfurt-1.a]}}}}");
    let controller = Controller::of_new_cluster(&lab, &keys).await;
    controller.balancer(CLASSIC, 1, controller.group(1).await).await;
    controller.balancer(CLASSIC, 2, json!({"isDeleteProtectionEnabled": true})).await;
    controller.balancer(CLASSIC, 3, json!({"freeformTags": {"team": "web"}})).await;
    let mut theirs = controller.group(4).await;
    theirs["freeformTags"] = json!({"talos-cloud-cluster": "other", "talos-cloud-role": "workload"});
    controller.balancer(CLASSIC, 4, theirs).await;

    lab.world.arm(Fault { path: Some(format!("/{CLASSIC}/")), ..Fault::new(Effect::HoldAfter) });
    tokio::select! {
        _ = lab.world.held() => lab.world.clear_faults(),
        _ = down(&lab, &keys) => panic!("the run was never held"),
    }
    let unproven = format!("{}: it may be this cluster's, but nothing proves that", uid(3));
    assert_eq!(
        kept(&down(&lab, &keys).await),
        [format!("{}: it is protected from deletion", uid(2)), unproven.clone()]
    );
    let left: Vec<_> = lab.cloud.inventory().into_iter().map(|item| item.name).collect();
    assert_eq!(left, [uid(2), uid(3), format!("default/web/{}/nsg", uid(4)), uid(4)]);

    lab.id = "second";
    let earlier = format!("{}: another cluster of this name made it (id first)", uid(2));
    assert_eq!(kept(&down(&lab, &keys).await), [earlier, unproven]);
}

#[tokio::test]
async fn a_user_who_may_not_see_classic_balancers_is_told_so_and_can_still_delete_the_cluster() {
    let lab = Lab::start().await;
    lab.cloud.forbid("load_balancer").unwrap();
    lab.converge(ONE_NODE).await;
    let run = lab.observe(ONE_NODE).await.unwrap();
    run.engine.destroy(&run.observed, Extras { cached: true, data: false }).await.unwrap();
    assert_eq!(lab.kinds(), [""; 0]);
    assert!(run.provider.left_alone().concat().contains("may not list classic load balancers"));
}

#[tokio::test]
async fn beside_another_clusters_nodes_our_own_subnet_proves_nothing() {
    let mut lab = Lab::start().await;
    let controller = Controller::of_new_cluster(&lab, ONE_NODE).await;
    controller.balancer(NETWORK, 1, json!({"freeformTags": {"team": "web"}})).await;
    let doomed = async |lab: &Lab| {
        let run = lab.observe(ONE_NODE).await.unwrap();
        let observed = run.engine.with_unwatched(run.observed).await.unwrap();
        run.engine.plan_destroy(&observed, Extras::default()).iter().filter(|it| it.kind.contains("service")).count()
    };
    assert_eq!(doomed(&lab).await, 1);
    let first = std::mem::replace(&mut lab.id, "second");
    lab.converge(ONE_NODE).await;
    lab.id = first;
    assert_eq!(doomed(&lab).await, 0);
}
