//! Reading Kubernetes objects, in which what is absent counts as empty.

use serde_json::Value;
use time::OffsetDateTime;
use time::macros::format_description;

pub(crate) trait Object {
    /// These two take a JSON pointer.
    fn text(&self, pointer: &str) -> &str;
    fn items(&self, pointer: &str) -> &[Value];

    fn label(&self, key: &str) -> &str {
        self.text(&format!("/metadata/labels/{}", key.replace('/', "~1")))
    }

    fn annotation(&self, key: &str) -> &str {
        self.text(&format!("/metadata/annotations/{}", key.replace('/', "~1")))
    }

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    /// The name of its owner of this kind.
    fn owner(&self, kind: &str) -> Option<&str> {
        self.items("/metadata/ownerReferences")
            .iter()
            .find(|owner| owner["kind"] == kind)
            .map(|owner| owner.text("/name"))
    }

    fn condition(&self, kind: &str) -> &Value {
        self.items("/status/conditions").iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }

    fn is_ready(&self) -> bool {
        self.condition("Ready")["status"] == "True"
    }

    /// The command line of a pod's first container.
    fn arguments(&self) -> impl Iterator<Item = &str> {
        let words = self.items("/spec/containers/0/command").iter().chain(self.items("/spec/containers/0/args"));
        words.filter_map(Value::as_str)
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }
}

/// With the six decimals that a Lease needs, and that other objects take too.
pub(crate) fn now() -> String {
    let format = format_description!("[year]-[month]-[day]T[hour]:[minute]:[second].[subsecond digits:6]Z");
    OffsetDateTime::now_utc().format(format).unwrap_or_default()
}
