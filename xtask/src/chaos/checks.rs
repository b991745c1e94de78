//! What must hold, as pure functions of what was seen from outside.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use talos_cloud_sandbox::{Change, History, Item};

/// A word of this many hexadecimal digits is an id, which differs from run to run.
const ID_DIGITS: usize = 3;
/// The kinds in the inventory that one of `down`'s stands for, where the clouds have other words than we do.
const KEPT_AS: [(&str, &str); 5] = [
    ("image", "volume"),
    ("image", "gallery_image"),
    ("image", "gallery_image_version"),
    ("gallery", "resource_group"),
    ("storage-pool", "pool"),
];

/// The kind and name of everything, without the ids in the names.
pub fn census(inventory: &[Item]) -> Vec<String> {
    let is_id = |word: &&str| word.len() >= ID_DIGITS && word.chars().all(|it| it.is_ascii_hexdigit());
    let entry = |Item { kind, name, .. }: &Item| {
        let words: Vec<_> = name.split(['-', '_']).filter(|word| !is_id(word)).collect();
        format!("{kind} {}", words.join("-"))
    };
    inventory.iter().map(entry).collect()
}

pub fn no_duplicate_or_orphan(mut found: Vec<String>, wanted: &[String]) -> Result<()> {
    let mut take = |entry: &String| found.iter().position(|it| it == entry).map(|index| found.remove(index));
    let missing: Vec<_> = wanted.iter().filter(|entry| take(entry).is_none()).collect();
    ensure!(found.is_empty() && missing.is_empty(), "beside a calm run, it has {found:?} and lacks {missing:?}");
    Ok(())
}

/// `result` is what `down` printed last.
pub fn only_what_is_kept(inventory: &[Item], result: &Value) -> Result<()> {
    let named = Vec::from_iter(result["kept"].as_array().into_iter().flatten().filter_map(|it| it["kind"].as_str()));
    let aliases = named.iter().flat_map(|kind| KEPT_AS.iter().filter(move |it| it.0 == *kind)).map(|it| &it.1);
    let mut kept: Vec<_> = named.iter().chain(aliases).map(|kind| kind.replace('-', "_")).collect();
    let mut take = |item: &Item| kept.iter().position(|kind| *kind == item.kind).map(|index| kept.remove(index));
    let orphans: Vec<_> = inventory.iter().filter(|item| take(item).is_none()).collect();
    ensure!(orphans.is_empty(), "`down` left {orphans:?}, and says that it keeps {}", result["kept"]);
    Ok(())
}

pub fn empty_plan(plan: &Value) -> Result<()> {
    ensure!(plan["changes"] == json!([]) && plan["refusals"] == json!([]), "the plan is not empty: {plan}");
    Ok(())
}

/// Of one cluster's life.
pub fn one_bootstrap(history: &History) -> Result<()> {
    let founders = history.nodes_with(Change::Bootstrapped);
    ensure!(founders.len() <= 1, "Bootstrap was accepted by {founders:?}");
    Ok(())
}

/// A valid file is never bad input, whatever the cloud does. `code` is `None` after a signal.
pub fn no_crash(code: Option<i32>, stderr: &str) -> Result<()> {
    ensure!(!stderr.contains("panicked at"), "it panicked");
    ensure!(matches!(code, Some(0 | 1)), "it crashed, or blames its input");
    Ok(())
}

#[cfg(test)]
mod tests {
    use talos_cloud_sandbox::Event;

    use super::*;

    fn servers(names: &[&str]) -> Vec<Item> {
        let item =
            |name: &&str| Item { provider: "a".into(), kind: "server".into(), id: "1".into(), name: (*name).into() };
        names.iter().map(item).collect()
    }

    #[test]
    fn a_duplicate_an_orphan_and_a_gap_each_fail() {
        let calm = census(&servers(&["cp-1", "disk_0a1b2c"]));
        let judge = |names: &[&str]| no_duplicate_or_orphan(census(&servers(names)), &calm).is_ok();
        assert!(judge(&["disk_ffff00", "cp-1"]));
        assert!(!judge(&["cp-1", "cp-1", "disk_ffff00"]) && !judge(&["cp-2", "disk_ffff00"]) && !judge(&["cp-1"]));

        let judge = |names, kind| only_what_is_kept(&servers(names), &json!({"kept": [{"kind": kind}]})).is_ok();
        assert!(judge(&["a"], "server") && !judge(&["a", "b"], "server") && !judge(&["a"], "image"));
    }

    #[test]
    fn a_change_a_second_bootstrap_and_a_panic_each_fail() {
        assert!(empty_plan(&json!({"changes": [], "refusals": []})).is_ok());
        assert!(empty_plan(&json!({"changes": [{}], "refusals": []})).is_err() && empty_plan(&json!({})).is_err());

        let history = |count| {
            History(vec![Event { node: "cp-1".into(), change: Change::Bootstrapped, at: std::time::UNIX_EPOCH }; count])
        };
        assert!(one_bootstrap(&history(1)).is_ok() && one_bootstrap(&history(2)).is_err());

        assert!(no_crash(Some(1), "error").is_ok() && no_crash(Some(0), "thread 'a' panicked at").is_err());
        assert!(no_crash(None, "").is_err() && no_crash(Some(2), "").is_err());
    }
}
