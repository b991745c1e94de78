//! A YAML tree with comments, which no emitter of serde's can write.

mod scalar;
mod write;

use indexmap::IndexMap;
pub use scalar::printable;

#[derive(Clone, Default, PartialEq)]
pub struct Yaml {
    pub data: Data,
    comment: Option<String>,
}

#[derive(Clone, PartialEq)]
pub enum Data {
    /// Written without quotes, so that its spelling gives its type.
    Plain(String),
    /// Read back as this text, whatever it looks like.
    Text(String),
    List(Vec<Yaml>),
    Map(IndexMap<String, Yaml>),
}

impl Default for Data {
    fn default() -> Self {
        Self::Map(IndexMap::new())
    }
}

impl Yaml {
    /// The value at a path of our own keys, joined by dots. What is missing is made.
    pub fn at(&mut self, path: &str) -> &mut Self {
        path.split('.').fold(self, Self::entry)
    }

    /// The value of one key, which may be a user's.
    pub fn entry(&mut self, key: &str) -> &mut Self {
        self.map().entry(key.to_owned()).or_default()
    }

    pub fn set(&mut self, path: &str, value: impl Into<Self>) -> &mut Self {
        let place = self.at(path);
        *place = value.into();
        place
    }

    /// Sets a value unless there is none, or it is an empty list or mapping.
    pub fn set_any(&mut self, path: &str, value: impl Into<Self>) {
        let value = value.into();
        if !value.is_empty() {
            self.set(path, value);
        }
    }

    pub fn note(&mut self, comment: impl AsRef<str>) -> &mut Self {
        self.comment = Some(printable(comment.as_ref()));
        self
    }

    pub fn map(&mut self) -> &mut IndexMap<String, Self> {
        match self.data {
            Data::Map(ref mut entries) => entries,
            _ => {
                self.data = Data::default();
                self.map()
            }
        }
    }

    pub fn list(&mut self, path: &str) -> &mut Vec<Self> {
        self.at(path).items()
    }

    fn items(&mut self) -> &mut Vec<Self> {
        match self.data {
            Data::List(ref mut items) => items,
            _ => {
                self.data = Data::List(Vec::new());
                self.items()
            }
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        if let Data::Map(entries) = &self.data { entries.get(key) } else { None }
    }

    pub fn spelling(&self) -> Option<&str> {
        if let Data::Plain(text) | Data::Text(text) = &self.data { Some(text) } else { None }
    }

    pub fn is_empty(&self) -> bool {
        !matches!(self.data, Data::Plain(_) | Data::Text(_)) && self.children().next().is_none()
    }

    pub fn children(&self) -> Box<dyn Iterator<Item = &Self> + '_> {
        match &self.data {
            Data::List(items) => Box::new(items.iter()),
            Data::Map(entries) => Box::new(entries.values()),
            Data::Plain(_) | Data::Text(_) => Box::new(std::iter::empty()),
        }
    }

    /// Merges mappings key by key, and replaces anything else, as Helm does with files of values.
    pub fn merge(&mut self, other: Self) {
        match (&mut self.data, other.data) {
            (Data::Map(own), Data::Map(more)) => {
                more.into_iter().for_each(|(key, value)| own.entry(key).or_default().merge(value));
            }
            (own, data) => *own = data,
        }
    }
}

impl From<Data> for Yaml {
    fn from(data: Data) -> Self {
        Self { data, comment: None }
    }
}

impl From<String> for Yaml {
    fn from(text: String) -> Self {
        Data::Text(text).into()
    }
}

impl From<&str> for Yaml {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<bool> for Yaml {
    fn from(flag: bool) -> Self {
        Data::Plain(flag.to_string()).into()
    }
}

impl From<usize> for Yaml {
    fn from(number: usize) -> Self {
        Data::Plain(number.to_string()).into()
    }
}

impl<T: Into<Yaml>> From<Option<T>> for Yaml {
    fn from(value: Option<T>) -> Self {
        value.map(Into::into).unwrap_or_default()
    }
}

impl<T: Into<Yaml>> From<Vec<T>> for Yaml {
    fn from(items: Vec<T>) -> Self {
        Data::List(items.into_iter().map(Into::into).collect()).into()
    }
}

impl<T: Into<Yaml>> From<IndexMap<String, T>> for Yaml {
    fn from(entries: IndexMap<String, T>) -> Self {
        Data::Map(entries.into_iter().map(|(key, value)| (key, value.into())).collect()).into()
    }
}
