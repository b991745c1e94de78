//! Hetzner's rescue system, over SSH.

use std::net::IpAddr;
use std::sync::Arc;

use russh::keys::{PrivateKey, PrivateKeyWithHashAlg, PublicKeyOrCertificate};
use russh::{ChannelMsg, Disconnect, client};
use talos_cloud_core::{Error, ErrorClass, Progress, Result};
use tokio::time::{Instant, sleep, timeout};

use super::DISK;
use crate::project::Project;

pub const SSH_PORT: u16 = 22;
/// How much of a failed command's output is reported, in bytes.
const OUTPUT_TAIL: usize = 600;

pub struct Rescue(client::Handle<AnyHostKey>);

/// The rescue system makes its host key as it boots, and the API does not tell it. Nothing secret is sent.
struct AnyHostKey;

impl client::Handler for AnyHostKey {
    type Error = russh::Error;

    async fn check_server_key(&mut self, _: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        Ok(true)
    }
}

impl Rescue {
    /// Logs in as soon as the system has booted.
    pub async fn log_in(project: &Project, addresses: &[IpAddr], key: PrivateKey, progress: &Progress) -> Result<Self> {
        let (pace, key, start) = (project.api.pace, Arc::new(key), Instant::now());
        let mut last = Error::transient("the builder has no address that the firewall admits us to");
        for (address, pause) in addresses.iter().cycle().zip(project.api.pauses()) {
            let attempt = timeout(pace.answer.saturating_mul(4), Self::try_to_log_in(project, *address, &key));
            match attempt
                .await
                .unwrap_or_else(|_| Err(Error::transient(format!("{address} does not finish the login"))))
            {
                Ok(rescue) => return Ok(rescue),
                Err(error) => last = error,
            }
            if start.elapsed() > pace.deadline / 3 {
                break;
            }
            progress.note(format!("waiting for the rescue system: {}", last.message()));
            sleep(pause).await;
        }
        let error = last.context(format_args!("no SSH login to the builder after {} s", start.elapsed().as_secs()));
        let hint = "this machine must be able to dial TCP port 22, from an address in `network.adminCidrs`";
        Err(error.with_class(ErrorClass::TimedOut).with_hint(hint))
    }

    async fn try_to_log_in(project: &Project, address: IpAddr, key: &Arc<PrivateKey>) -> Result<Self> {
        let stream = project.dialer.connect(&address.to_string(), SSH_PORT).await?;
        // The connection is silent while the Image Factory makes the image.
        let mut config = client::Config::default();
        config.keepalive_interval = Some(project.api.pace.answer.saturating_mul(3));
        let mut session = client::connect_stream(Arc::new(config), stream, AnyHostKey).await.map_err(broken)?;
        let login = session.authenticate_publickey("root", PrivateKeyWithHashAlg::new(key.clone(), None));
        if login.await.map_err(broken)?.success() {
            Ok(Self(session))
        } else {
            Err(Error::transient(format!("{address} refuses our key")))
        }
    }

    /// Streams an xz-compressed disk image onto the server's disk.
    pub async fn write_disk(self, url: &str) -> Result<()> {
        let mut channel = self.0.channel_open_session().await.map_err(broken)?;
        channel.exec(true, write_command(url)?).await.map_err(broken)?;
        let (mut output, mut status) = (Vec::new(), None);
        while let Some(message) = channel.wait().await {
            match message {
                ChannelMsg::Data { data } | ChannelMsg::ExtendedData { data, .. } => {
                    output.extend_from_slice(&data);
                    output.drain(..output.len().saturating_sub(OUTPUT_TAIL));
                }
                ChannelMsg::ExitStatus { exit_status } => status = Some(exit_status),
                ChannelMsg::Failure | ChannelMsg::Close => break,
                _ => {}
            }
        }
        self.0.disconnect(Disconnect::ByApplication, "", "").await.ok();
        match status {
            Some(0) => Ok(()),
            None => Err(Error::transient("the SSH session ended before the image was written")),
            Some(status) => {
                let output = String::from_utf8_lossy(&output);
                let lines: Vec<_> = output.split(char::is_control).filter(|line| !line.trim().is_empty()).collect();
                let error =
                    Error::permanent(format!("writing the image failed with status {status}: {}", lines.join("; ")));
                Err(error.with_hint("check that the Image Factory serves this Talos version with these extensions"))
            }
        }
    }
}

/// Discarding first keeps the builder's own system out of the snapshot. xz fails on a short or damaged download.
fn write_command(url: &str) -> Result<String> {
    let quote = |text| shlex::try_quote(text).map_err(|cause| Error::from_cause(ErrorClass::Input, &cause));
    let script = format!(
        "set -euo pipefail && blkdiscard --force {DISK} && wget --no-verbose -O - {} | xz -cd | dd of={DISK} bs=4M && sync",
        quote(url)?
    );
    Ok(format!("bash -c {}", quote(&script)?))
}

fn broken(cause: russh::Error) -> Error {
    Error::from_cause(ErrorClass::Transient, &cause).context("SSH")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_reaches_wget_as_one_word_whatever_it_holds() {
        let url = r#"https://factory.test/a b/'$(c)'/`d`;"e"&f|g!\h/hcloud-amd64.raw.xz"#;
        let outer = shlex::split(&write_command(url).unwrap()).unwrap();
        assert_eq!((&*outer[0], &*outer[1], outer.len()), ("bash", "-c", 3));
        let words = shlex::split(&outer[2]).unwrap();
        assert!(words.windows(3).any(|words| words == ["-", url, "|"]), "{words:?}");
    }
}
