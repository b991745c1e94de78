use talos_cloud_emulator_libvirt::Outage;
use talos_cloud_emulator_world::{Effect, Fault};

use super::*;

#[tokio::test]
async fn arguments_and_files_travel_as_data() {
    let lab = Lab::start().await;
    let name = "-a 'b' \"c\" $d *\\\né";
    let content: Vec<u8> = (0..=255).cycle().take(100_000).collect();
    std::fs::write(lab.dir.path().join(name), &content).unwrap();
    lab.feed("pool-create", POOL).await;
    lab.virsh(&["vol-create-as", "p", "--name", name, "0"], b"").await.unwrap();
    lab.virsh(&["vol-upload", "--pool", "p", "--vol", name, "--file", name], b"").await.unwrap();
    lab.virsh(&["vol-download", "--pool", "p", "--vol", name, "copy"], b"").await.unwrap();

    assert_eq!(std::fs::read(lab.dir.path().join("copy")).unwrap(), content);
    assert_eq!(lab.libvirt.inventory().last().unwrap().name, name);
}

#[tokio::test]
async fn an_upload_larger_than_what_is_kept_has_its_whole_length() {
    let lab = Lab::start().await;
    lab.feed("pool-create", POOL).await;
    lab.run("vol-create-as p image 0").await;
    lab.feed("vol-upload image --pool p", vec![1; 9_000_000]).await;
    assert!(lab.run("vol-dumpxml image --pool p").await.contains("<physical unit='bytes'>9000000<"));
}

#[tokio::test]
async fn the_journal_names_what_each_command_touches() {
    let lab = Lab::start().await;
    lab.feed("net-define", NETWORK).await;
    lab.run("net-list").await;
    lab.attempt("vol-delete --vol v --pool p").await.unwrap_err();
    let requests = lab.world.requests();
    let journal: Vec<_> = requests.iter().map(|it| (it.service.as_str(), it.path.as_str(), it.write)).collect();
    let expected = [("/net-define/n", true), ("/net-list", false), ("/vol-delete/p/v", true)];
    assert_eq!(journal, expected.map(|(path, write)| ("libvirt", path, write)));
}

#[tokio::test]
async fn faults_meet_commands_before_or_after_their_effect() {
    for (effect, message, left) in [
        (Effect::HoldBefore, "End of file while reading data", 0),
        (Effect::HoldAfter, "End of file while reading data", 1),
        (Effect::LoseReply, "End of file while reading data", 1),
        (Effect::Status(503), "failed to connect to the hypervisor", 0),
    ] {
        let lab = Lab::start().await;
        lab.world.arm(Fault::new(effect));
        let release = async {
            if matches!(effect, Effect::HoldBefore | Effect::HoldAfter) {
                lab.world.held().await;
                lab.world.clear_faults();
            }
        };
        let (outcome, ()) = tokio::join!(lab.virsh(&["net-define", "/dev/stdin"], NETWORK.as_bytes()), release);
        assert!(outcome.unwrap_err().contains(message), "{effect:?}");
        assert_eq!(lab.libvirt.inventory().len(), left, "{effect:?}");
    }
}

#[tokio::test]
async fn an_outage_refuses_the_connection() {
    let lab = Lab::start().await;
    for (outage, cause) in
        [(Outage::Stopped, "No such file or directory\n"), (Outage::Forbidden, "Permission denied\n")]
    {
        lab.libvirt.set_outage(Some(outage));
        assert!(lab.attempt("list").await.unwrap_err().ends_with(cause));
    }
    lab.libvirt.set_outage(None);
    assert_eq!(lab.run("list").await, "");
}

#[tokio::test]
async fn the_inventory_has_what_a_client_made_and_left_behind() {
    let lab = Lab::start().await;
    lab.libvirt.add_default_network();
    lab.libvirt.add_pool("mine");
    SOUND.start_in(&lab).await;
    lab.run("vol-delete cidata --pool p").await;
    lab.run("pool-destroy p").await;
    let items: Vec<_> = lab.libvirt.inventory().iter().map(|item| format!("{} {}", item.kind, item.name)).collect();
    assert_eq!(items, ["domain node", "network n", "volume base", "volume log", "volume system"]);
}
