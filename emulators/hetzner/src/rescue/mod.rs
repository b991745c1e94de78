//! The rescue system: an SSH server that records commands and works out what they would do, but never runs them.

mod shell;
mod syntax;

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use russh::keys::{Algorithm, PrivateKey, PublicKey};
use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Session, VerifiedPublicKey};
use russh::{Channel, ChannelId};
use talos_cloud_emulator_world::{MachineId, Protocol, SSH_LOOPBACK_PORT};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::shell::{Files, Outcome, Shell};
use crate::cloud::Cloud;
use crate::project::Project;
use crate::table::Id;
use crate::{lock, mirror};

const STDERR: u32 = 1;

/// Boots a rescue system on the server. It runs until the guard is dropped.
pub fn start(project: &Project, cloud: Cloud, server: Id, loopback: Ipv4Addr, keys: Arc<[PublicKey]>) -> DropGuard {
    let stop = project.world.shutdown_token();
    let system = RescueSystem { cloud, server, keys, files: Arc::default() };
    let (delay, sessions) = (project.options.rescue_delay, stop.clone());
    tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
        tokio::time::sleep(delay).await;
        if let Err(error) = system.listen(loopback, sessions).await {
            tracing::warn!(%loopback, %error, "a rescue system cannot serve SSH");
        }
    }));
    stop.drop_guard()
}

#[derive(Clone)]
struct RescueSystem {
    cloud: Cloud,
    server: Id,
    keys: Arc<[PublicKey]>,
    files: Arc<Mutex<Files>>,
}

impl RescueSystem {
    async fn listen(self, loopback: Ipv4Addr, stop: CancellationToken) -> Result<(), russh::Error> {
        let host_key = PrivateKey::random(&mut rand::rng(), Algorithm::Ed25519)?;
        let mut config = Config::default();
        config.keys = vec![host_key];
        config.auth_rejection_time = Duration::ZERO;
        let config = Arc::new(config);
        let listener = TcpListener::bind((loopback, SSH_LOOPBACK_PORT)).await?;
        loop {
            let (stream, _) = listener.accept().await?;
            tokio::spawn(stop.clone().run_until_cancelled_owned(self.clone().serve(config.clone(), stream)));
        }
    }

    /// russh runs a session as a task of its own, so it gets a pipe: the socket must close when the power goes.
    async fn serve(self, config: Arc<Config>, mut stream: TcpStream) {
        let (mut near, far) = tokio::io::duplex(64 * 1024);
        stream.set_nodelay(true).ok();
        let (_session, _copied) = tokio::join!(
            russh::server::run_stream(config, far, self),
            tokio::io::copy_bidirectional(&mut stream, &mut near)
        );
    }

    fn interpret(&self, command_line: &str) -> Option<Outcome> {
        self.cloud.with(|project| {
            project.rescue_commands.push(command_line.to_owned());
            let world = project.world.clone();
            let server = project.servers.get_mut(self.server).ok()?;
            let online = world.has_egress(MachineId(self.server), Protocol::Tcp, 443);
            let arch = mirror::arch(server);
            let outcome = Shell::new(&world, online, arch, &mut server.disk, &mut lock(&self.files)).run(command_line);
            if let Some(request) = outcome.power {
                project.ask_operating_system(self.server, request);
            }
            Some(outcome)
        })
    }
}

impl Handler for RescueSystem {
    type Error = russh::Error;

    async fn auth_publickey(&mut self, user: &str, key: VerifiedPublicKey<'_>) -> Result<Auth, Self::Error> {
        let known = self.keys.iter().any(|known| known.key_data() == key.public_key.key_data());
        Ok(if known && user == "root" { Auth::Accept } else { Auth::reject() })
    }

    async fn channel_open_session(
        &mut self,
        _: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        reply.accept().await;
        Ok(())
    }

    async fn exec_request(
        &mut self,
        channel: ChannelId,
        data: &[u8],
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        let outcome = self.interpret(&String::from_utf8_lossy(data)).ok_or(russh::Error::Disconnect)?;
        session.channel_success(channel)?;
        if !outcome.errors.is_empty() {
            session.extended_data(channel, STDERR, outcome.errors)?;
        }
        // As with OpenSSH, the end of the output comes before the exit status.
        session.eof(channel)?;
        session.exit_status_request(channel, outcome.status)?;
        session.close(channel)
    }
}
