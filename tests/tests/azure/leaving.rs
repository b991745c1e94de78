//! Machines that are removed or rebuilt.

use anyhow::Result;
use talos_cloud_azure::Azure;
use talos_cloud_conformance::Lab;
use talos_cloud_core::{NodeName, TalosVersion};

use crate::network::{address, assert_connected};
use crate::portal::{INTERFACE, Portal};
use crate::rounds::Rounds;
use crate::{azure, build};

#[tokio::test(flavor = "multi_thread")]
async fn a_region_and_a_pool_work_until_their_machines_have_gone_and_then_leave_nothing() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let file = |workers: &str, keys: &str| {
        let nodes = format!("endpoint: {{host: api.example.com}}\ncontrolPlane: {{count: 1}}\nworkers: {{{workers}}}");
        format!("{nodes}\nazure: {{region: uksouth, {keys}}}")
    };
    let small = file("", "regions: {uksouth: {}}");
    let cluster = lab.cluster("lab", &small)?;
    build(&cluster).await?;
    let (mut rounds, census) = (Rounds::new(&lab, Azure, &cluster)?, lab.census());
    rounds.run(&file("web: {count: 1}", "regions: {uksouth: {}, ukwest: {}}, pools: {web: {ingress: true}}")).await?;

    rounds.version = TalosVersion::new(1, 13, 9);
    assert_eq!(rounds.run(&small).await?.0, [""; 0]);
    for (node, left) in [("lab-cp-ukwest-1", 3), ("lab-web-ukwest-1", 2), ("lab-web-uksouth-1", 1)] {
        rounds.remove(&small, node).await?;
        rounds.run(&small).await?;
        assert_connected(&lab, address(&Portal::of(&lab.sandbox, "lab")?, "lab-uksouth-api-v4").await?, left);
    }
    assert_eq!((rounds.run(&small).await?.0, lab.census()), (Vec::new(), census));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rebuilt_machine_keeps_its_address_unless_its_subnet_changes() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let file = |pools: &str, keys: &str| {
        format!("controlPlane: {{count: 1}}\nworkers: {{{pools}}}\nazure: {{pools: {{web: {{{keys}}}}}}}")
    };
    let (old, larger) = ("web: {count: 1}", "web: {count: 1, type: Standard_D4as_v5}");
    let (cluster, node) = (lab.cluster("lab", &file(old, ""))?, NodeName::new("lab-web-1")?);
    build(&cluster).await?;
    let mut rounds = Rounds::new(&lab, Azure, &cluster)?;
    let before = rounds.survey(&file(old, "")).await?.machines[&node].clone();

    lab.sandbox.azure().set_quota("cores", 7)?;
    let (changes, declared) = rounds.run(&file(larger, "")).await?;
    assert_eq!((changes.len(), &*declared.outdated[&node]), (0, "its size is Standard_D2as_v5, not Standard_D4as_v5"));
    assert!(declared.notes.iter().any(|note| note.contains("no room for a temporary extra")), "{:?}", declared.notes);

    lab.sandbox.azure().set_quota("cores", 100)?;
    rounds.remove(&file(larger, ""), "lab-web-1").await?;
    Portal::of(&lab.sandbox, "lab")?.delete(INTERFACE, "lab-web-1").await?;
    let pools = format!("api: {{count: 1}}, {larger}");
    rounds.run(&file(&pools, "")).await?;
    let after = rounds.survey(&file(&pools, "")).await?.machines[&node].clone();
    assert!(after.private == before.private && after.id != before.id, "{after:?}");

    let public = file(&pools, "public: true");
    assert_eq!(rounds.run(&public).await?.1.outdated[&node], "it moves to the subnet public");
    assert_eq!(rounds.survey(&public).await?.machines[&node], after);
    rounds.remove(&public, "lab-web-1").await?;
    rounds.run(&public).await?;
    let (changes, declared) = rounds.run(&public).await?;
    assert!(changes.is_empty() && declared.outdated.is_empty(), "{changes:?}");
    assert_eq!(rounds.survey(&public).await?.machines[&node].public.len(), 1);
    Ok(())
}
