//! The configs that travel with a new machine.

use std::net::IpAddr;
use std::sync::Arc;

use talos_cloud_core::spec::{Delivery, Role};
use talos_cloud_core::{Endpoints, Error, Handle, NodeName, Problems, Result, Secret, TalosVersion, UserData};
use talos_cloud_talos::{MachineConfig, Secrets, compatibility};

use super::Blueprint;

/// Gives a provider the user data of the machines that it declares.
#[derive(Clone)]
pub(crate) struct BootConfigs {
    pub blueprint: Arc<Blueprint>,
    pub secrets: Arc<Secrets>,
}

impl UserData for BootConfigs {
    fn of(&self, node: &NodeName, nodes: &Handle<IpAddr>, public: &Handle<Vec<IpAddr>>) -> Handle<Option<Secret>> {
        let public = match self.blueprint.node(node) {
            Ok((pool, ..)) if self.blueprint.delivery(pool) == Delivery::Api => return Handle::known(None),
            Ok((pool, ..)) if pool.role == Role::Worker => Handle::known(Vec::new()),
            _ => public.clone(),
        };
        let (Self { blueprint, secrets }, node) = (self.clone(), node.clone());
        nodes.zip(&public).try_map(move |(nodes, public)| {
            blueprint.user_data(&secrets, &node, &Endpoints::at(nodes, public)).map(Some)
        })
    }

    fn check_booted(&self, node: &NodeName, booted: &TalosVersion) -> Result<()> {
        let Self { blueprint, secrets } = self;
        compatibility::check(booted, &blueprint.versions.kubernetes)?;
        compatibility::check_contract(booted, blueprint.contract)?;
        let config = blueprint.config(secrets, node, &blueprint.example_endpoints(), None)?.to_yaml()?;
        MachineConfig::parse("its config", config.expose(), booted)?.validate()
    }
}

impl Blueprint {
    /// Checks that every config that travels as user data fits.
    pub fn check_user_data(&self, secrets: &Secrets) -> Result<()> {
        let endpoints = self.example_endpoints();
        let mut problems = Problems::default();
        for (_, node) in self.distinct_nodes().filter(|(pool, _)| self.delivery(pool) == Delivery::UserData) {
            problems.check(self.user_data(secrets, &node.name, &endpoints));
        }
        problems.finish()
    }

    fn user_data(&self, secrets: &Secrets, name: &NodeName, endpoints: &Endpoints) -> Result<Secret> {
        self.as_user_data(name, &self.first_config(secrets, name, endpoints, None)?)
    }

    pub(super) fn as_user_data(&self, name: &NodeName, config: &MachineConfig) -> Result<Secret> {
        let text = config.to_yaml()?;
        let (size, limit) = (text.expose().len(), self.layout.user_data_limit);
        if size > limit {
            let error = Error::input(format!("the config of {name} has {size} bytes, and user data holds {limit}"));
            let hint = "give the pool `configDelivery: api`, or leave bulky manifests to Argo CD";
            return Err(error.at(&self.node(name)?.0.place).with_hint(hint));
        }
        Ok(text)
    }
}
