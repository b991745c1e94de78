//! Paths of resources, collections and actions. They keep their case, and are compared without it.

use std::cmp::Ordering;
use std::fmt;

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Id {
    text: String,
    key: String,
}

impl Id {
    pub fn new(path: &str) -> Self {
        let text: String = path.split('/').filter(|part| !part.is_empty()).flat_map(|part| ["/", part]).collect();
        Self { key: text.to_ascii_lowercase(), text }
    }

    pub fn join(&self, rest: &str) -> Self {
        Self::new(&format!("{self}/{rest}"))
    }

    pub fn name(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }

    /// Counted from 0, which is `subscriptions`.
    pub fn segment(&self, index: usize) -> &str {
        self.text.split('/').nth(index + 1).unwrap_or_default()
    }

    /// The name of the collection that it is in, such as `subnets`.
    pub fn collection(&self) -> &str {
        self.text.rsplit('/').nth(1).unwrap_or_default()
    }

    /// Whether it ends in a name, and not in a collection or an action.
    pub fn is_resource(&self) -> bool {
        self.length().is_multiple_of(2)
    }

    /// The resource, group or subscription that it belongs to.
    pub fn owner(&self) -> Self {
        let owner = self.first(self.length().saturating_sub(1) / 2 * 2);
        if owner.collection().eq_ignore_ascii_case("providers") { owner.owner() } else { owner }
    }

    pub fn subscription(&self) -> Self {
        self.first(2)
    }

    pub fn group(&self) -> Option<Self> {
        (self.length() >= 4 && self.segment(2).eq_ignore_ascii_case("resourceGroups")).then(|| self.first(4))
    }

    /// Whether it is that resource, or lies inside it.
    pub fn is_within(&self, other: &Self) -> bool {
        self.key.strip_prefix(&other.key).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// In order, such ids follow that one without a gap, and among them is all that lies inside it.
    pub fn starts_with(&self, other: &Self) -> bool {
        self.key.starts_with(&other.key)
    }

    /// The last namespace and the collections after it in lower case, such as `microsoft.compute/disks`.
    pub fn shape(&self) -> String {
        let (segments, mut shape): (Vec<_>, Vec<_>) = (self.key.split('/').skip(1).collect(), Vec::new());
        for pair in segments.chunks(2) {
            match pair {
                ["providers", namespace] => shape = vec![*namespace],
                _ => shape.extend(pair.first()),
            }
        }
        shape.join("/")
    }

    pub fn reference(&self) -> Value {
        json!({"id": self.text})
    }

    /// As Compute writes ids in some replies.
    pub fn shouted(&self) -> Self {
        let Some(group) = self.group() else { return self.clone() };
        let rest = self.text.get(group.text.len()..).unwrap_or_default();
        self.subscription().join(&format!("resourceGroups/{}{rest}", group.name().to_ascii_uppercase()))
    }

    fn length(&self) -> usize {
        self.text.matches('/').count()
    }

    fn first(&self, segments: usize) -> Self {
        Self::new(&self.text.split('/').take(segments + 1).collect::<Vec<_>>().join("/"))
    }
}

impl PartialEq for Id {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Id {}

impl PartialOrd for Id {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Id {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key.cmp(&other.key)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl From<&Id> for Value {
    fn from(id: &Id) -> Self {
        id.text.as_str().into()
    }
}
