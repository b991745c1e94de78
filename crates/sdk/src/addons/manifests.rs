//! The user's Kubernetes objects, from files and URLs.

use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{SHA256, digest};
use futures::future::try_join_all;
use serde_json::{Value, json};
use talos_cloud_core::spec::RemoteUrl;
use talos_cloud_core::yaml::{self, Node};
use talos_cloud_core::{Environment, Error, ErrorClass, Place, Problems, Result};
use talos_cloud_http::Dialer;
use talos_cloud_talos::manifest_json;
use tokio::sync::OnceCell;
use url::Url;

use crate::files::read_text;

const MAX_DOWNLOAD_BYTES: usize = 32 << 20;

pub(crate) struct Manifests {
    /// For objects that name none.
    pub namespace: String,
    /// The paths and URLs, for people.
    pub origin: String,
    /// Of the local objects and of the URLs themselves, so that an unchanged file depends on no server.
    pub digest: String,
    local: Vec<Value>,
    urls: Vec<Url>,
    all: OnceCell<Vec<Value>>,
}

impl Manifests {
    pub fn load(folder: &Path, paths: &[PathBuf], urls: &[RemoteUrl], namespace: Option<&str>) -> Result<Self> {
        let (mut local, mut problems) = (Vec::new(), Problems::default());
        for path in paths {
            for file in files(&folder.join(path))? {
                let objects = parse(&file.display().to_string(), &read_text(&file)?);
                local.extend(problems.check(objects).into_iter().flatten());
            }
        }
        problems.finish()?;
        let urls: Vec<_> = urls.iter().map(|url| url.as_url().clone()).collect();
        let written: Vec<_> = urls.iter().map(Url::to_string).collect();
        let namespace = namespace.unwrap_or("default").to_owned();
        let digest = hex::encode(digest(&SHA256, json!([namespace, written, local]).to_string().as_bytes()));
        let origin: Vec<_> = written.into_iter().chain(paths.iter().map(|path| path.display().to_string())).collect();
        Ok(Self { namespace, origin: origin.join(", "), digest, local, urls, all: OnceCell::new() })
    }

    /// A run fetches each URL once, so it applies what its plan has read.
    pub async fn objects(&self, environment: &Environment) -> Result<&[Value]> {
        let gather = || async {
            let fetch = async |url: &Url| {
                let text = download(url, environment).await.map_err(|error| error.context(url))?;
                parse(url.as_str(), text.trim_start_matches('\u{feff}'))
            };
            let fetched = try_join_all(self.urls.iter().map(fetch)).await?;
            Ok(fetched.into_iter().flatten().chain(self.local.iter().cloned()).collect())
        };
        self.all.get_or_try_init(gather).await.map(Vec::as_slice)
    }
}

/// The file itself, or a folder's manifests by name, without its subfolders.
fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let listed = std::fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> =
        listed.map_err(|cause| Error::input(format!("cannot read {}: {cause}", path.display())))?;
    files.retain(|file| {
        file.is_file() && file.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json")
    });
    files.sort();
    match files.is_empty() {
        true => Err(Error::input(format!("{} holds no .yaml, .yml or .json file", path.display()))),
        false => Ok(files),
    }
}

/// A bundle of CRDs may be past the parser's limits for one file, so each document is read by itself.
fn parse(file: &str, text: &str) -> Result<Vec<Value>> {
    let mut documents = vec![(0, String::new())];
    for (number, line) in text.split_inclusive('\n').enumerate() {
        match documents.last_mut() {
            Some((_, document)) if line.trim_end() != "---" => document.push_str(line),
            _ => documents.push((number + 1, String::new())),
        }
    }
    let mut objects = Vec::new();
    for (lines_before, document) in documents {
        let read = yaml::parse(file, &document).and_then(|nodes| nodes.iter().try_for_each(|it| add(it, &mut objects)));
        read.map_err(|error| match error.place() {
            Some(place) => Error::input(error.message()).at(&Place::new(
                place.file.clone(),
                place.line + lines_before,
                place.column,
            )),
            None => error,
        })?;
    }
    Ok(objects)
}

fn add(node: &Node, objects: &mut Vec<Value>) -> Result<()> {
    let text = |node: &Node, key| node.get(key).and_then(Node::text).map(str::to_owned);
    let wrong = |problem: &str| Err(Error::input(problem).at(&node.place));
    match (text(node, "apiVersion"), text(node, "kind"), node.get("items")) {
        (Some(version), ..) if version.starts_with("kustomize.config.k8s.io/") => {
            wrong("Kustomize is not run here: list its output, or leave the folder to Argo CD")
        }
        (Some(_), Some(kind), Some(items)) if kind.ends_with("List") => {
            items.items().iter().try_for_each(|item| add(item, objects))
        }
        (Some(_), Some(_), _) if node.get("metadata").and_then(|metadata| text(metadata, "name")).is_some() => {
            objects.push(manifest_json(node));
            Ok(())
        }
        _ => wrong("a Kubernetes object needs `apiVersion`, `kind` and `metadata.name`"),
    }
}

async fn download(url: &Url, environment: &Environment) -> Result<String> {
    let failed = |cause: reqwest::Error| Error::from_cause(ErrorClass::Transient, &cause.without_url());
    let url = match environment.url("TALOS_CLOUD_MANIFEST_MIRROR")?.filter(|_| !RemoteUrl::is_loopback(url)) {
        Some(mirror) => format!("{}/{}{}", mirror.as_str().trim_end_matches('/'), url.authority(), url.path()),
        None => url.to_string(),
    };
    let client = Dialer::new(environment)?.http()?.https_only(url.starts_with("https:")).build().map_err(failed)?;
    let mut reply = client.get(url).send().await.map_err(failed)?;
    if !reply.status().is_success() {
        let may_pass = reply.status().is_server_error() || matches!(reply.status().as_u16(), 408 | 429);
        let class = if may_pass { ErrorClass::Transient } else { ErrorClass::Input };
        return Err(Error::new(class, format!("the server answers {}", reply.status())));
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = reply.chunk().await.map_err(failed)? {
        bytes.extend(chunk);
        if bytes.len() > MAX_DOWNLOAD_BYTES {
            return Err(Error::input("it is larger than the limit of 32 MiB"));
        }
    }
    String::from_utf8(bytes).map_err(|_| Error::input("it is not UTF-8 text"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n";

    #[test]
    fn scalars_mean_what_kubectl_takes_them_for_and_lists_are_opened() {
        let list = "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Pod, metadata: {name: b}}]}";
        let text = format!("---\n{HEAD}x: [0644, yes, 'yes', 1.5, 2026-01-02, ~]\n---\n# none\n---\r\n{list}");
        let objects = parse("m.yaml", &text).unwrap();
        assert_eq!(objects[0]["x"], json!([420, true, "yes", 1.5, "2026-01-02", null]));
        assert_eq!((objects.len(), &objects[1]["metadata"]["name"]), (2, &json!("b")));
    }

    #[test]
    fn a_mistake_has_its_line_in_the_whole_file() {
        let error = parse("m.yaml", &format!("{HEAD}---\nkind: Pod\n")).unwrap_err();
        assert!(error.to_string().starts_with("m.yaml:5:1: a Kubernetes object needs"), "{error}");
    }
}
