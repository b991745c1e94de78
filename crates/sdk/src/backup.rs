//! Moves etcd snapshots between a control plane and a file, a chunk at a time.

use std::io::Read;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::future::join_all;
use futures::{StreamExt, stream};
use serde::Serialize;
use talos_cloud_core::{Action, Error, NodeName, Pace, Result, Survey};
use talos_cloud_snapshot::{Recipients, Saved, Snapshot, Writer};
use talos_cloud_talos_api::Client;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use crate::Cluster;
use crate::reach::Reach;

const CHUNK_BYTES: u64 = 1 << 20;
const CHUNKS_IN_FLIGHT: usize = 8;

/// A verified snapshot of etcd.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Backup {
    /// Where it was saved.
    pub file: PathBuf,
    /// The control plane that it came from.
    pub node: NodeName,
    /// Of the snapshot, before any encryption.
    pub bytes: u64,
    /// Also before any encryption, in hexadecimal.
    pub sha256: String,
    /// Whether it takes an age key to read it.
    pub encrypted: bool,
}

impl Cluster {
    /// Saves a snapshot of etcd, encrypted to these age public keys if there are any. It takes no lock.
    pub async fn backup(&self, file: &Path, recipients: &[String]) -> Result<Backup> {
        self.cancel.guard(Box::pin(self.save_snapshot(file, recipients))).await
    }

    async fn save_snapshot(&self, file: &Path, recipients: &[String]) -> Result<Backup> {
        let keys = Recipients::parse(recipients)?;
        let state = self.existing_state().await?;
        let writer = Writer::create(file, &keys)?;
        let survey = self.observe(Some(&state)).await?.survey;
        let reach = self.reach(state.secrets)?;
        let (node, client) = self.best_member(&reach, &survey).await?;
        let progress = self.events.start(Action::Create, "backup", &node);
        let Saved { bytes, sha256 } = reach.pace.within(&progress, download(&client, writer)).await?;
        Ok(Backup { file: file.to_owned(), node, bytes, sha256, encrypted: !recipients.is_empty() })
    }

    /// A member that has lost its quorum may be the last copy, so it is better than none.
    async fn best_member(&self, reach: &Reach, survey: &Survey) -> Result<(NodeName, Client)> {
        let mut asked = Vec::new();
        for name in self.definition.spec().control_planes() {
            let Some(machine) = survey.machines.get(name) else { continue };
            asked.push(async move {
                let status = async {
                    let client = reach.node(machine).await?;
                    Ok((client.etcd_status().await?, name.clone(), client))
                };
                status.await.map_err(|error: Error| error.context(name))
            });
        }
        let answers = join_all(asked).await;
        let voters = answers.iter().flatten().filter(|(status, ..)| !status.is_learner);
        match voters.max_by_key(|(status, ..)| (status.leader != 0, status.leader == status.member_id)) {
            Some((status, name, client)) => {
                if status.leader == 0 {
                    self.events
                        .warn(format!("etcd has no leader, so the snapshot from {name} may lack the last writes"));
                }
                Ok((name.clone(), client.clone()))
            }
            None => {
                let cause = answers.into_iter().find_map(Result::err);
                Err(cause.unwrap_or_else(|| Error::refused("it has none")).context("no control plane runs etcd"))
            }
        }
    }
}

async fn download(client: &Client, mut writer: Writer) -> Result<Saved> {
    let mut chunks = std::pin::pin!(client.etcd_snapshot());
    while let Some(chunk) = chunks.next().await.transpose()? {
        writer = blocking(move || writer.write(&chunk).map(|()| writer)).await?;
    }
    blocking(move || writer.finish()).await
}

/// If the file has changed since it was verified, etcd's own check of the hash refuses it.
pub(crate) async fn upload(client: &Client, snapshot: &Snapshot, pace: Pace) -> Result<()> {
    let (sender, mut receiver) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let snapshot = snapshot.clone();
    let read = blocking(move || {
        let mut reader = snapshot.reader()?;
        loop {
            let mut chunk = Vec::new();
            let read = reader.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk);
            let size = read.map_err(|cause| Error::permanent(format!("cannot read the snapshot: {cause}")))?;
            if size == 0 || sender.blocking_send(Bytes::from(chunk)).is_err() {
                return Ok(());
            }
        }
    });
    let chunks = stream::poll_fn(move |context| receiver.poll_recv(context));
    futures::try_join!(read, client.upload_etcd_snapshot(chunks, pace.deadline)).map(drop)
}

pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    spawn_blocking(work).await.map_err(|cause| Error::permanent(cause.to_string()))?
}
