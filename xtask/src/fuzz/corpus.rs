//! The files that cases start from, and the entries that may be grafted onto them.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use talos_cloud_core::ClusterName;
use talos_cloud_sdk::FleetDefinition;

use super::readers::{Desk, PROVIDERS, Reader};
use super::tree::{Syntax, Tree};

/// Where a mapping stands: under which key of the file's top, and under which key of its own.
pub type Site = (String, String);

#[derive(Clone)]
pub struct Sample {
    pub syntax: Syntax,
    pub documents: Vec<Tree>,
}

impl Sample {
    pub fn text(&self) -> String {
        Vec::from_iter(self.documents.iter().map(|document| document.file(self.syntax))).join("---\n")
    }
}

#[derive(Default)]
pub struct Corpus {
    pub samples: Vec<Sample>,
    /// The entries that have been seen at each site. They take cases past the check for unknown keys.
    pub grafts: BTreeMap<Site, Vec<(String, Tree)>>,
}

impl Corpus {
    pub fn of(reader: Reader, desk: &Desk) -> Result<Self> {
        let mut corpus = Self::default();
        match reader {
            Reader::Cluster => {
                for provider in PROVIDERS {
                    corpus.add_yaml(Syntax::Yaml, &desk.registry.starter_file(provider, &ClusterName::new("lab")?)?)?;
                }
                for text in files("examples", "talos-cloud.yaml")?.iter().filter(|text| text.contains("\nname:")) {
                    corpus.add_yaml(Syntax::Yaml, text)?;
                }
                corpus.learn_schema(&desk.registry.schema());
                corpus.learn_docs()?;
            }
            Reader::Fleet => {
                for text in files("examples", "fleet.yaml")? {
                    corpus.add_yaml(Syntax::Yaml, &text.replace("./smoke.sh", "sh"))?;
                }
                corpus.learn_schema(&FleetDefinition::schema(&desk.registry));
                corpus.learn_docs()?;
            }
            Reader::Patch | Reader::RecentPatch => {
                for text in files("crates/talos/tests/patches", ".yaml")? {
                    corpus.add_yaml(Syntax::Yaml, &text)?;
                }
                for text in files("crates/talos/tests/talos", "examples.yaml")?.iter().chain(&desk.configs(reader)?) {
                    Tree::from_yaml(text)?.into_iter().for_each(|document| corpus.add(Syntax::Yaml, vec![document]));
                }
                corpus.learn_docs()?;
            }
            Reader::Tfvars => {
                for text in files("crates/cli/tests/cli/import", ".tfvars")? {
                    let (variables, entry) =
                        (Tree::from_hcl(&text)?, |key: &str, it| Tree::Map(vec![(key.into(), it)]));
                    corpus.add(Syntax::Json, vec![entry("module", entry("talos", variables.clone()))]);
                    corpus.add(Syntax::Json, vec![variables.clone()]);
                    corpus.add(Syntax::Hcl, vec![variables]);
                }
                corpus.learn(&Tree::from_hcl(include_str!("variables.tfvars"))?, &Site::default());
            }
            Reader::State => corpus.add_yaml(Syntax::Json, &state(&json!(desk.secrets)).to_string())?,
        }
        Ok(corpus)
    }

    fn add_yaml(&mut self, syntax: Syntax, text: &str) -> Result<()> {
        Tree::from_yaml(text).map(|documents| self.add(syntax, documents))
    }

    fn add(&mut self, syntax: Syntax, documents: Vec<Tree>) {
        documents.iter().for_each(|document| self.learn(document, &top_of(document)));
        self.samples.push(Sample { syntax, documents });
    }

    fn learn(&mut self, tree: &Tree, site: &Site) {
        match tree {
            Tree::List(items) => items.iter().for_each(|item| self.learn(item, site)),
            Tree::Map(entries) => {
                self.grafts.entry(site.clone()).or_default().extend(entries.iter().cloned());
                entries.iter().for_each(|(key, value)| self.learn(value, &below(site, key)));
            }
            Tree::Bare(_) | Tree::Quoted(_) => {}
        }
    }

    /// The schema has every key.
    fn learn_schema(&mut self, schema: &Value) {
        examples(schema, &schema["$defs"]).iter().for_each(|example| self.learn(example, &Site::default()));
    }

    /// The manual has values that make sense.
    fn learn_docs(&mut self) -> Result<()> {
        for page in files("docs", ".md")? {
            let blocks = page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
            for document in blocks.flat_map(Tree::from_yaml).flatten() {
                self.learn(&document, &top_of(&document));
            }
        }
        Ok(())
    }
}

/// A document with a `kind` has keys of its own.
pub fn top_of(document: &Tree) -> Site {
    let Tree::Map(entries) = document else { return Site::default() };
    match entries.iter().find(|(key, _)| key == "kind") {
        Some((_, Tree::Bare(kind))) => (kind.clone(), String::new()),
        _ => Site::default(),
    }
}

pub fn below((top, _): &Site, key: &str) -> Site {
    (if top.is_empty() { key } else { top }.to_owned(), key.to_owned())
}

/// Values of each shape that the schema allows. A mapping has every key, once for each of its shapes.
fn examples(schema: &Value, definitions: &Value) -> Vec<Tree> {
    let inner = |schema: &Value| examples(schema, definitions);
    if let Some(name) = schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()) {
        return inner(&definitions[name]);
    }
    if let Some(choices) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        return choices.iter().flat_map(inner).collect();
    }
    let spelt = |words: &[Value]| words.iter().map(|word| Tree::Bare(word.to_string())).collect();
    let is = |kind: &str| schema["type"].to_string().contains(kind);
    if let Some(words) = schema["enum"].as_array() {
        spelt(words)
    } else if let Some(word) = schema.get("const") {
        spelt(std::slice::from_ref(word))
    } else if is("object") {
        let named = schema["properties"].as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value));
        let free = Some(&schema["additionalProperties"]).filter(|it| it.is_object()).map(|it| ("general", it));
        let entries = named.chain(free).flat_map(|(key, it)| inner(it).into_iter().map(move |it| (key.into(), it)));
        vec![Tree::Map(entries.collect()), Tree::Map(Vec::new())]
    } else if is("array") {
        inner(&schema["items"]).into_iter().map(|item| Tree::List(vec![item])).collect()
    } else if is("boolean") {
        spelt(&[json!(true), json!(false)])
    } else if is("integer") || is("number") {
        spelt(&[json!(1), json!(64)])
    } else {
        spelt(&[json!("a"), json!("10.0.0.0/16")])
    }
}

/// As Terraform's Talos provider keeps the bundle.
fn state(bundle: &Value) -> Value {
    let (keys, certs) = (&bundle["secrets"], &bundle["certs"]);
    let pair = |name: &str| json!({"cert": certs[name]["crt"], "key": certs[name]["key"]});
    let secrets = json!({
        "cluster": bundle["cluster"],
        "trustdinfo": bundle["trustdinfo"],
        "secrets": {
            "bootstrap_token": keys["bootstraptoken"],
            "secretbox_encryption_secret": keys["secretboxencryptionsecret"],
        },
        "certs": {
            "etcd": pair("etcd"), "k8s": pair("k8s"), "k8s_aggregator": pair("k8saggregator"), "os": pair("os"),
            "k8s_serviceaccount": certs["k8sserviceaccount"],
        },
    });
    let resource =
        json!({"type": "talos_machine_secrets", "instances": [{"attributes": {"machine_secrets": secrets}}]});
    json!({"version": 4, "terraform_version": "1.9.0", "resources": [resource]})
}

/// The text of each file below a folder of the repository whose name has that ending.
fn files(folder: &str, ending: &str) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in walkdir::WalkDir::new(crate::workspace().join(folder)).sort_by_file_name() {
        let path = entry?.into_path();
        if path.to_string_lossy().ends_with(ending) {
            texts.push(std::fs::read_to_string(path)?);
        }
    }
    ensure!(!texts.is_empty(), "{folder} has no {ending}");
    Ok(texts)
}
