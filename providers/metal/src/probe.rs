//! Finds out whose a machine is. It can carry no mark, so the one that accepts the cluster's admin is the cluster's.

use std::net::IpAddr;

use talos_cloud_core::{Environment, Error, ErrorClass, Owner, Pace, Result};
use talos_cloud_http::Dialer;
use talos_cloud_talos_api::{Client, MachineStage, PORT, Trust};

/// How a machine answered.
pub enum Answer {
    /// It waits for a config from anyone.
    Maintenance(Client),
    Ours(Client),
    /// It is configured, under an authority that is not ours.
    Foreign,
}

pub struct Prober {
    pub pace: Pace,
    dialer: Dialer,
    /// `None` before the cluster has keys.
    admin: Option<Trust>,
}

impl Prober {
    pub fn new(owner: &Owner, environment: &Environment) -> Result<Self> {
        let admin = owner.talos_admin.as_ref();
        let admin = admin.map(|admin| Trust::mutual(&admin.authority, &admin.certificate, &admin.key)).transpose()?;
        Ok(Self { pace: environment.pace, dialer: Dialer::new(environment)?, admin })
    }

    /// Whether any machine can be the cluster's.
    pub fn has_keys(&self) -> bool {
        self.admin.is_some()
    }

    /// Any error means that the machine is silent, or between two states.
    pub async fn probe(&self, address: IpAddr) -> Result<Answer> {
        // In this order, a machine that takes our config between the two attempts is not mistaken for a stranger's.
        let anonymous = Trust::maintenance()?;
        match self.stage(address, &anonymous).await {
            Ok((client, MachineStage::Maintenance)) => return Ok(Answer::Maintenance(client)),
            Ok((_, stage)) => return Err(in_between(stage)),
            Err(_) if anonymous.was_asked_for_certificate() => {}
            Err(error) => return Err(error),
        }
        let Some(admin) = &self.admin else { return Ok(Answer::Foreign) };
        match self.stage(address, admin).await {
            Ok((_, stage @ (MachineStage::Resetting | MachineStage::Rebooting))) => Err(in_between(stage)),
            Ok((client, _)) => Ok(Answer::Ours(client)),
            Err(error) if error.class() == ErrorClass::Refused => Ok(Answer::Foreign),
            Err(error) => Err(error),
        }
    }

    /// Whether some machine nearby takes connections there. Nobody answers for a free address, so the wait is short.
    pub async fn is_served(&self, address: IpAddr, port: u16) -> bool {
        let connected =
            tokio::time::timeout(self.pace.answer / 5, self.dialer.connect(&address.to_string(), port)).await;
        matches!(connected, Ok(Ok(_)))
    }

    async fn stage(&self, address: IpAddr, trust: &Trust) -> Result<(Client, MachineStage)> {
        let stream = self.dialer.connect(&address.to_string(), PORT).await?;
        let client = Client::open(stream, address, trust, self.pace.answer).await?;
        let stage = client.machine_status().await?.stage;
        Ok((client, stage))
    }
}

fn in_between(stage: MachineStage) -> Error {
    Error::transient(format!("it is {stage}"))
}
