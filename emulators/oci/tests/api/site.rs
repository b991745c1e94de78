//! A dual-stack VCN with a public and a private subnet, working routes, and no security rule at all.

use std::net::{IpAddr, SocketAddr};
use std::ops::Deref;

use serde_json::{Value, json};
use talos_cloud_emulator_world::{Machine, MachineId, Protocol, Source, Verdict};

use crate::client::{Api, Reply};
use crate::{id, with};

pub const DOMAIN: &str = "Sbox:EU-FRANKFURT-1-AD-1";
pub const IMAGE: &str = "ocid1.image.oc1..talos";
pub const ADMIN: Source = Source::Operator(talos_cloud_emulator_world::DEFAULT_OPERATOR);

pub struct Site {
    api: Api,
    pub vcn: String,
    pub internet: String,
    pub public: Subnet,
    pub private: Subnet,
    pub list: String,
}

pub struct Subnet {
    pub id: String,
    pub table: String,
}

pub struct Node {
    pub id: String,
    pub machine: MachineId,
    pub vnic: Value,
}

impl Site {
    pub async fn start() -> Self {
        let api = Api::start().await;
        api.oci.seed(&json!({"oci": {"images": {"amd64": IMAGE}}}));
        let vcn = api.try_create("/vcns", json!({"cidrBlocks": ["172.16.0.0/16"], "isIpv6Enabled": true})).await.ok();
        let (prefix, vcn) = (vcn["ipv6CidrBlocks"][0].as_str().unwrap().to_owned(), id(&vcn));
        let internet = api.create("/internetGateways", json!({"vcnId": vcn, "isEnabled": true})).await;
        let nat = api.create("/natGateways", json!({"vcnId": vcn})).await;
        let list = json!({"vcnId": vcn, "ingressSecurityRules": [], "egressSecurityRules": []});
        let list = api.create("/securityLists", list).await;
        let subnet = async |number: u8, gateway: &str| {
            let rules = [route("0.0.0.0/0", gateway), route("::/0", &internet)];
            let table = api.create("/routeTables", json!({"vcnId": vcn, "routeRules": rules})).await;
            let subnet = json!({
                "vcnId": vcn,
                "cidrBlock": format!("172.16.{number}.0/24"),
                "ipv6CidrBlock": prefix.replace("00::/56", &format!("0{number}::/64")),
                "prohibitInternetIngress": gateway == nat,
                "routeTableId": table,
                "securityListIds": [list],
            });
            Subnet { id: api.create("/subnets", subnet).await, table }
        };
        let (public, private) = (subnet(1, &internet).await, subnet(8, &nat).await);
        Self { api, vcn, internet, public, private, list }
    }

    pub async fn group(&self, rules: &[Value]) -> String {
        let group = self.create("/networkSecurityGroups", json!({"vcnId": self.vcn})).await;
        for rule in rules {
            self.add_rule(&group, rule.clone()).await.ok();
        }
        group
    }

    pub async fn add_rule(&self, group: &str, rule: Value) -> Reply {
        self.post(&format!("/networkSecurityGroups/{group}/actions/addSecurityRules"), json!({"securityRules": [rule]}))
            .await
    }

    pub async fn try_launch(&self, settings: Value) -> Reply {
        let instance = json!({
            "availabilityDomain": DOMAIN,
            "shape": "VM.Standard.E5.Flex",
            "shapeConfig": {"ocpus": 2, "memoryInGBs": 8},
            "sourceDetails": {"sourceType": "image", "imageId": IMAGE},
            "createVnicDetails": {"subnetId": self.public.id, "assignIpv6Ip": true},
        });
        self.try_create("/instances", with(instance, settings)).await
    }

    pub async fn launch(&self, settings: Value) -> Node {
        let id = id(&self.try_launch(settings).await.ok());
        let attachments = self.list("/vnicAttachments").await;
        let vnic = self.get(&format!("/vnics/{}", attachments[0]["vnicId"].as_str().unwrap())).await.ok();
        Node { id, vnic, machine: self.world.machines().last().unwrap().id }
    }

    pub async fn node(&self, subnet: &Subnet, groups: &[&str]) -> Node {
        self.launch(json!({"createVnicDetails": {"subnetId": subnet.id, "nsgIds": groups}})).await
    }

    /// The world's view, once everything that is due has happened.
    pub fn machine(&self, node: &Node) -> Option<Machine> {
        self.oci.inventory();
        self.world.machine(node.machine)
    }

    pub fn passes(&self, from: Source, to: IpAddr, port: u16, protocol: Protocol) -> bool {
        self.oci.inventory();
        match self.world.route(from, SocketAddr::new(to, port), protocol) {
            Verdict::Delivered { .. } => true,
            Verdict::Dropped => false,
            Verdict::Refused => panic!("{to} refuses port {port} at once"),
        }
    }

    pub fn connects(&self, from: Source, to: IpAddr, port: u16) -> bool {
        self.passes(from, to, port, Protocol::Tcp)
    }
}

impl Deref for Site {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Node {
    pub fn path(&self) -> String {
        format!("/instances/{}", self.id)
    }

    pub fn source(&self) -> Source {
        Source::Machine(self.machine)
    }

    pub fn private(&self) -> IpAddr {
        address(&self.vnic["privateIp"])
    }

    pub fn public(&self) -> IpAddr {
        address(&self.vnic["publicIp"])
    }

    pub fn ipv6(&self) -> IpAddr {
        address(&self.vnic["ipv6Addresses"][0])
    }
}

pub fn address(value: &Value) -> IpAddr {
    value.as_str().unwrap().parse().unwrap()
}

pub fn route(destination: &str, gateway: &str) -> Value {
    json!({"destination": destination, "networkEntityId": gateway})
}

/// From a range or a group.
pub fn admit(protocol: Protocol, port: u16, source: &str) -> Value {
    let (number, options) = if protocol == Protocol::Tcp { ("6", "tcpOptions") } else { ("17", "udpOptions") };
    json!({
        "direction": "INGRESS",
        "protocol": number,
        "source": source,
        "sourceType": if source.contains('/') { "CIDR_BLOCK" } else { "NETWORK_SECURITY_GROUP" },
        options: {"destinationPortRange": {"min": port, "max": port}},
    })
}

pub fn let_out(destination: &str) -> Value {
    json!({"direction": "EGRESS", "protocol": "all", "destination": destination})
}
