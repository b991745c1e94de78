use std::process::Command;

use crate::{XTASK, assert_says, exits, script};

#[test]
fn the_archive_is_whole_and_the_same_each_time() {
    let folder = tempfile::tempdir().unwrap();
    let run = |code, program: &str, words: &str| {
        exits(code, Command::new(program).args(words.split(' ')).current_dir(&folder))
    };
    // A debug build takes long to compress.
    script(&folder.path().join("small"), "");
    let [archive, again] = [".", "again"].map(|out| run(0, XTASK, &format!("dist --program small --out {out}")));
    let (archive, again) = (archive.trim(), again.trim());
    run(0, "cmp", &format!("{archive} {again}"));
    run(0, "sha256sum", &format!("--check {archive}.sha256"));
    run(0, "tar", &format!("--strip-components=1 -xzf {archive}"));

    assert_says(&run(0, "env", "./talos-cloud --version"), env!("CARGO_PKG_VERSION"));
    for (file, words) in [
        ("LICENSE-MIT", "MIT License"),
        ("THIRD-PARTY.txt", "\ntokio v"),
        ("README.md", "# talos-cloud"),
        ("completions/_talos-cloud", "#compdef talos-cloud"),
        ("man/man1/talos-cloud.1", r"talos\-cloud\-up(1)"),
        ("man/man1/talos-cloud-up.1", r"\-\-until"),
    ] {
        assert_says(&run(0, "cat", file), words);
    }
    assert_says(&run(1, XTASK, "dist --program /bin/true --out other"), "is not talos-cloud");
}
