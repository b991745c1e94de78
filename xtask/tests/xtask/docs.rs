use std::path::Path;

use crate::{assert_says, exits, xtask};

#[test]
fn every_example_and_link_of_the_manual_holds() {
    let printed = exits(0, &mut xtask("docs", Path::new(".")));
    for checked in ["README.md", "docs/sdk.md", "a fleet, validated", "an excerpt of", "commands: 1 run"] {
        assert_says(&printed, checked);
    }
}

#[test]
fn a_planted_fault_of_each_kind_is_found() {
    let folder = tempfile::tempdir().unwrap();
    for (page, finding) in [
        ("```yaml\nhetzner: {locaton: fsn1}\n```", "unknown key `locaton`"),
        ("```yaml\nwaves: [{clusters: [nowhere]}]\n```", "nowhere"),
        ("```yaml\nmachine: {sysctl: {}}\n```", "sysctl"),
        ("```sh\ntalos-cloud backup --to file\n```", "unexpected argument '--to'"),
        ("```sh\neval \"$(talos-cloud sandbox vars)\"\n```", "unrecognized subcommand 'vars'"),
        ("```sh\ntalos-cloud init --provider nimbus\n```", "no provider `nimbus`"),
        ("```sh\ntalos-clod up\n```", "`talos-clod` is no program"),
        ("```console\n$ cargo xtask live --sandbox\n```", "--provider"),
        ("```rust\nlet cluster = Cluster::open();\n```", "no example has this code"),
        ("```hcl\nremoved {\n```", "HCL parse error"),
        ("- In a list:\n  ```\n  what is this\n  ```", "nothing checks a block"),
        ("Run `talos-cloud plan [--dry]`.", "unexpected argument '--dry'"),
        ("[A page](gone.md)", "gone.md: there is no such file"),
        ("# Top\n[Up](#top), [down](page.md#bottom)", "page.md#bottom: no such heading"),
    ] {
        std::fs::write(folder.path().join("page.md"), page).unwrap();
        let printed = exits(1, &mut xtask("docs page.md", folder.path()));
        assert_says(&printed, finding);
        assert_says(&printed, " 1 failed");
    }
}
