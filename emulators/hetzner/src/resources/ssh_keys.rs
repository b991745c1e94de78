use md5::{Digest, Md5};
use russh::keys::PublicKey;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::{Call, Reply};
use crate::error::{ApiError, Result};
use crate::labels::Labels;
use crate::project::Project;
use crate::routes::Routes;
use crate::table::{self, Entry, Kind, stored_in};

pub fn routes(routes: Routes) -> Routes {
    routes
        .readable::<SshKey>()
        .post("/ssh_keys", create)
        .put("/ssh_keys/{id}", table::update::<SshKey>)
        .delete("/ssh_keys/{id}", delete)
}

pub struct SshKey {
    pub key: PublicKey,
    text: String,
    fingerprint: String,
}

impl Kind for SshKey {
    const NAME: &'static str = "ssh_key";
    const QUOTA: usize = 500;
    const FILTERS: &'static [&'static str] = &["name", "fingerprint"];
    stored_in!(ssh_keys);

    fn fields(key: &Entry<Self>, _: &Project) -> Value {
        json!({"name": key.name, "fingerprint": key.fingerprint, "public_key": key.text})
    }
}

fn create(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        name: String,
        public_key: String,
        #[serde(default)]
        labels: Labels,
    }
    let Request { name, public_key: text, labels } = call.json()?;
    let malformed = |_| ApiError::invalid("public_key", "is not a valid SSH public key");
    let key = PublicKey::from_openssh(text.trim()).map_err(malformed)?;
    let digest = Md5::digest(key.to_bytes().map_err(malformed)?);
    let fingerprint = digest.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":");
    project.admit::<SshKey>(&name)?;
    if project.ssh_keys.iter().any(|other| other.fingerprint == fingerprint) {
        return Err(ApiError::not_unique("public_key", "SSH key with the same fingerprint already exists"));
    }
    let id = project.insert(name, labels, SshKey { key, text, fingerprint });
    Reply::created(json!({"ssh_key": project.render::<SshKey>(id)?}))
}

fn delete(project: &mut Project, call: &Call) -> Result<Reply> {
    project.deletable::<SshKey>(call.id)?;
    project.ssh_keys.remove(call.id);
    Reply::empty()
}
