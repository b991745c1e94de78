use talos_cloud_emulator_world::{DEFAULT_OPERATOR, Protocol, Source, Verdict};

use super::*;

const SLAAC: &str = "fd00:9::5054:ff:fe00:5";
const RESERVATION: &str = "<host mac='52:54:00:00:00:05' name='reserved' ip='10.9.0.5'/>";
const ON_BRIDGE: (&str, &str) = ("'network'><source network='n'/>", "'bridge'><source bridge='br0'/>");

impl Lab {
    fn addresses(&self) -> Vec<String> {
        self.machine().links.iter().flat_map(|link| &link.addresses).map(ToString::to_string).collect()
    }

    fn can_dial(&self, address: &str) -> bool {
        let verdict = self.world.route(Source::Operator(DEFAULT_OPERATOR), address.parse().unwrap(), Protocol::Tcp);
        matches!(verdict, Verdict::Delivered { .. })
    }

    fn has_egress(&self) -> bool {
        self.world.has_egress(self.machine().id, Protocol::Udp, 123)
    }
}

#[tokio::test]
async fn a_guest_takes_its_reservation_and_a_slaac_address() {
    let lab = SOUND.start().await;
    assert_eq!(lab.addresses(), ["10.9.0.5", SLAAC]);
    assert_eq!(lab.machine().name, "reserved");
    assert!(lab.can_dial("10.9.0.5:50000") && lab.can_dial(&format!("[{SLAAC}]:50000")) && lab.has_egress());

    lab.run("net-destroy n").await;
    assert!(!lab.can_dial("10.9.0.5:50000"));
}

#[tokio::test]
async fn the_network_decides_what_a_guest_gets() {
    for (edit, expected) in [
        ((RESERVATION, ""), &[SLAAC][..]),
        ((RESERVATION, "<range start='10.9.0.100' end='10.9.0.110'/>"), &["10.9.0.100", SLAAC]),
        (("ip='10.9.0.5'", "ip='10.8.0.5'"), &[SLAAC]),
        (("prefix='64'", "prefix='80'"), &["10.9.0.5"]),
        (("'64'/>", "'64'><dhcp><range start='fd00:9::10' end='fd00:9::20'/></dhcp></ip>"), &["10.9.0.5"]),
    ] {
        assert_eq!(Recipe { edit, ..SOUND }.start().await.addresses(), expected, "{edit:?}");
    }
}

#[tokio::test]
async fn a_link_that_network_config_names_gets_dhcp_only_if_it_asks() {
    for (config, expected) in [
        ("{version: 2, ethernets: {eth0: {addresses: ['fd00:9::5/64']}}}", &["fd00:9::5", SLAAC][..]),
        ("{version: 2, ethernets: {a: {match: {macaddress: '52:54:00:00:00:05'}}}}", &[SLAAC]),
        ("network: {version: 2, ethernets: {eth0: {dhcp4: true, addresses: [10.8.0.9/24]}}}", &["10.9.0.5", SLAAC]),
    ] {
        let lab = Recipe { network_config: Some(config), ..SOUND }.start().await;
        assert_eq!(lab.addresses(), expected, "{config}");
        assert_eq!(lab.machine().name, "from-meta-data");
    }
}

#[tokio::test]
async fn a_lease_outlives_its_domain_and_keeps_the_address_from_the_next() {
    let lab = SOUND.start().await;
    lab.run("destroy node").await;
    lab.run("undefine node --nvram").await;
    assert!(lab.run("net-dhcp-leases n").await.contains("10.9.0.5/24"));

    for (command, entry) in [("delete", RESERVATION), ("add", &RESERVATION.replace(":05", ":06"))] {
        lab.virsh(&["net-update", "n", command, "ip-dhcp-host", entry], b"").await.unwrap();
    }
    lab.feed("define", DOMAIN.replace(":05", ":06")).await;
    lab.run("start node").await;
    assert_eq!(lab.addresses(), ["fd00:9::5054:ff:fe00:6"]);
}

#[tokio::test]
async fn an_isolated_network_has_no_way_out() {
    let lab = Recipe { edit: ("<forward mode='nat'/>", ""), ..SOUND }.start().await;
    assert!(lab.can_dial("10.9.0.5:50000") && !lab.has_egress());
}

#[tokio::test]
async fn a_remote_network_can_be_dialled_only_by_a_route_or_a_tunnel() {
    let remote = Recipe { uri: "qemu+ssh://root@host.invalid/system", ..SOUND };
    assert!(!remote.start().await.can_dial("10.9.0.5:50000"));
    assert!(Recipe { edit: ("'nat'", "'route'"), ..remote }.start().await.can_dial("10.9.0.5:50000"));

    let lab = Lab::start().await;
    lab.libvirt.add_tunnel();
    remote.start_in(&lab).await;
    assert!(lab.can_dial("10.9.0.5:50000"));
}

#[tokio::test]
async fn on_a_bridge_a_guest_needs_its_own_address_and_the_right_router() {
    for (network_config, expected) in [
        (None, (false, false)),
        (Some("{version: 2, ethernets: {eth0: {addresses: [10.1.0.5/24], gateway4: 10.1.0.2}}}"), (true, false)),
        (Some("{version: 2, ethernets: {eth0: {addresses: [10.1.0.5/24], gateway4: 10.1.0.1}}}"), (true, true)),
    ] {
        let lab = Lab::start().await;
        lab.libvirt.add_bridge("br0", &["10.1.0.1/24".parse().unwrap()]);
        Recipe { uri: "qemu+ssh://host.invalid/system", edit: ON_BRIDGE, network_config, ..SOUND }.start_in(&lab).await;
        assert_eq!((lab.can_dial("10.1.0.5:50000"), lab.has_egress()), expected, "{network_config:?}");
    }
}

#[tokio::test]
async fn a_network_does_not_start_in_a_session_or_on_a_subnet_of_the_host() {
    let lab = Lab::start().await;
    lab.feed("net-define", NETWORK).await;
    let refusal = lab.attempt("--connect qemu:///session net-start n").await.unwrap_err();
    assert!(refusal.ends_with("virbr0: Operation not permitted\n"), "{refusal}");
    lab.libvirt.add_bridge("br0", &["10.9.0.254/24".parse().unwrap()]);
    assert!(lab.attempt("net-start n").await.unwrap_err().ends_with("already in use by interface br0\n"));
}
