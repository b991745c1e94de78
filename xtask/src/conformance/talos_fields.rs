//! Our table of Talos's config fields, judged by the JSON Schema that Talos publishes for each release.

use anyhow::Result;
use talos_cloud_talos::compare_with_schema;

use super::{Report, Specs, expect_none};

pub fn check(specs: &Specs, report: &mut Report) {
    for release in ["v1.12", "v1.13", "v1.14"] {
        report.add(&format!("talos: the field table agrees with the {release} schema"), compare(specs, release));
    }
}

fn compare(specs: &Specs, release: &str) -> Result<()> {
    let schema = specs.read(&format!("talos/config-{release}.schema.json"))?;
    let version = format!("{release}.0").parse().map_err(anyhow::Error::msg)?;
    expect_none(compare_with_schema(&version, &schema))
}
