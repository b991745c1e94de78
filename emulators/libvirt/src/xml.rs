//! An XML tree that can be edited, and is printed in libvirt's manner.

use std::fmt::{self, Write};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Element {
    /// With its prefix, if it has one.
    pub name: String,
    /// Namespace declarations included.
    pub attributes: Vec<(String, String)>,
    pub children: Vec<Element>,
    pub text: String,
}

static ABSENT: Element = Element::EMPTY;

impl Element {
    const EMPTY: Self = Self { name: String::new(), attributes: Vec::new(), children: Vec::new(), text: String::new() };

    pub fn parse(text: &str) -> Result<Self, roxmltree::Error> {
        Ok(roxmltree::Document::parse(text)?.root_element().into())
    }

    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::EMPTY }
    }

    pub fn leaf(name: &str, text: impl ToString) -> Self {
        Self { text: text.to_string(), ..Self::new(name) }
    }

    pub fn with(mut self, attribute: &str, value: impl ToString) -> Self {
        self.set(attribute, value);
        self
    }

    pub fn holding(mut self, children: impl IntoIterator<Item = Self>) -> Self {
        self.children.extend(children);
        self
    }

    pub fn get(&self, attribute: &str) -> Option<&str> {
        self.attributes.iter().find(|(name, _)| name == attribute).map(|(_, value)| value.as_str())
    }

    pub fn set(&mut self, attribute: &str, value: impl ToString) {
        match self.attributes.iter_mut().find(|(name, _)| name == attribute) {
            Some((_, old)) => *old = value.to_string(),
            None => self.attributes.push((attribute.to_owned(), value.to_string())),
        }
    }

    pub fn set_default(&mut self, attribute: &str, value: impl ToString) -> &mut Self {
        if self.get(attribute).is_none() {
            self.set(attribute, value);
        }
        self
    }

    pub fn has(&self, name: &str) -> bool {
        self.all(name).next().is_some()
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub fn all_mut<'a>(&'a mut self, name: &'a str) -> impl Iterator<Item = &'a mut Self> {
        self.children.iter_mut().filter(move |child| child.name == name)
    }

    /// The first element at a path such as `os/type`, or else an empty one.
    pub fn at(&self, path: &str) -> &Self {
        path.split('/').fold(self, |parent, name| parent.children.iter().find(|it| it.name == name).unwrap_or(&ABSENT))
    }

    /// The first child of this name, which is added if there is none.
    pub fn entry(&mut self, name: &str) -> &mut Self {
        let index = self.children.iter().position(|child| child.name == name).unwrap_or(self.children.len());
        if index == self.children.len() {
            self.children.push(Self::new(name));
        }
        &mut self.children[index]
    }

    pub fn add_default(&mut self, child: Self) {
        if !self.has(&child.name) {
            self.children.push(child);
        }
    }

    /// Puts the children in the order of these names, and drops the others, as libvirt drops what it does not know.
    pub fn arrange(&mut self, names: &str) {
        let rank = |child: &Self| names.split_whitespace().position(|name| name == child.name);
        self.children.retain(|child| rank(child).is_some() || child.name.contains(':'));
        self.children.sort_by_key(|child| rank(child).unwrap_or(usize::MAX));
    }

    /// The element's text as a size in bytes. Its `unit` attribute overrides `unit`.
    pub fn bytes(&self, unit: &str) -> Option<u64> {
        scale(self.text.trim().parse().ok()?, self.get("unit").unwrap_or(unit))
    }

    fn print(&self, out: &mut impl Write, depth: usize, quote: char) -> fmt::Result {
        let (name, indent) = (&self.name, "  ".repeat(depth));
        write!(out, "{indent}<{name}")?;
        for (attribute, value) in &self.attributes {
            write!(out, " {attribute}={quote}{}{quote}", escape(value, quote).replace('"', "&quot;"))?;
        }
        match (self.children.is_empty(), self.text.is_empty()) {
            (true, true) => writeln!(out, "/>"),
            (true, false) => writeln!(out, ">{}</{name}>", escape(&self.text, quote)),
            (false, _) => {
                writeln!(out, ">")?;
                let quote = if name == "metadata" { '"' } else { quote };
                self.children.iter().try_for_each(|child| child.print(out, depth + 1, quote))?;
                writeln!(out, "{indent}</{name}>")
            }
        }
    }
}

/// libvirt quotes with apostrophes. Metadata passes through libxml2, which does not.
impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.print(f, 0, '\'')
    }
}

/// `KB` is 1000 bytes, while `K` and `KiB` are 1024.
pub fn scale(count: u64, unit: &str) -> Option<u64> {
    let unit = unit.to_ascii_lowercase();
    if ["", "b", "byte", "bytes"].contains(&unit.as_str()) {
        return Some(count);
    }
    let power = "kmgtpe".find(unit.get(..1)?)? as u32 + 1;
    let base: u64 = [("", 1024), ("ib", 1024), ("b", 1000)].into_iter().find(|(rest, _)| *rest == &unit[1..])?.1;
    count.checked_mul(base.pow(power))
}

fn escape(text: &str, quote: char) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    if quote == '\'' { text.replace('\'', "&apos;").replace('"', "&quot;") } else { text }
}

impl From<roxmltree::Node<'_, '_>> for Element {
    fn from(node: roxmltree::Node<'_, '_>) -> Self {
        let qualify = |namespace: Option<&str>, name: &str| match namespace.and_then(|uri| node.lookup_prefix(uri)) {
            Some(prefix) => format!("{prefix}:{name}"),
            None => name.to_owned(),
        };
        let inherited: Vec<_> = node.parent_element().into_iter().flat_map(|parent| parent.namespaces()).collect();
        let declarations = node.namespaces().filter(|namespace| !inherited.contains(namespace)).map(|namespace| {
            (namespace.name().map_or("xmlns".to_owned(), |prefix| format!("xmlns:{prefix}")), namespace.uri().into())
        });
        let attributes = node.attributes().map(|it| (qualify(it.namespace(), it.name()), it.value().to_owned()));
        Self {
            name: qualify(node.tag_name().namespace(), node.tag_name().name()),
            attributes: declarations.chain(attributes).collect(),
            children: node.children().filter(roxmltree::Node::is_element).map(Self::from).collect(),
            text: node.text().filter(|text| !text.trim().is_empty()).unwrap_or_default().to_owned(),
        }
    }
}
