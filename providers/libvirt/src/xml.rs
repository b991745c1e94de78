//! XML for libvirt. Every value goes through the writer, so a name can never become markup.

use std::io;

use quick_xml::Writer;
use quick_xml::events::BytesText;
use serde::Deserialize;
use talos_cloud_core::{Error, ErrorClass, Result};

pub struct Element {
    name: &'static str,
    attributes: Vec<(&'static str, String)>,
    text: Option<String>,
    children: Vec<Element>,
}

pub fn element(name: &'static str) -> Element {
    Element { name, attributes: Vec::new(), text: None, children: Vec::new() }
}

impl Element {
    pub fn set(mut self, attribute: &'static str, value: impl ToString) -> Self {
        self.attributes.push((attribute, value.to_string()));
        self
    }

    pub fn text(mut self, text: impl ToString) -> Self {
        self.text = Some(text.to_string());
        self
    }

    pub fn child(self, child: Element) -> Self {
        self.children([child])
    }

    pub fn children(mut self, children: impl IntoIterator<Item = Element>) -> Self {
        self.children.extend(children);
        self
    }

    pub fn to_xml(&self) -> Result<String> {
        let mut writer = Writer::new(Vec::new());
        self.write(&mut writer).map_err(|cause| Error::from_cause(ErrorClass::Permanent, &cause))?;
        Ok(String::from_utf8_lossy(&writer.into_inner()).into_owned())
    }

    fn write(&self, writer: &mut Writer<Vec<u8>>) -> io::Result<()> {
        let attributes = self.attributes.iter().map(|(name, value)| (*name, value.as_str()));
        let start = writer.create_element(self.name).with_attributes(attributes);
        match &self.text {
            Some(text) => start.write_text_content(BytesText::new(text))?,
            None if self.children.is_empty() => start.write_empty()?,
            None => start.write_inner_content(|writer| self.children.iter().try_for_each(|it| it.write(writer)))?,
        };
        Ok(())
    }
}

/// An element that is read for its text alone, whatever its attributes.
#[derive(Clone, Default, Deserialize)]
pub struct Text<T> {
    #[serde(rename = "$text")]
    pub value: T,
}

/// A `<target>` or a `<backingStore>`.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Location {
    pub path: String,
}
