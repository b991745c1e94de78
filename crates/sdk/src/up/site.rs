//! The provider's side of a run. Each round observes the cloud and declares it afresh, since machines come and go.

use std::collections::BTreeMap;
use std::sync::Arc;

use talos_cloud_core::{
    Admins, Declared, Endpoints, Graph, Image, Machine, NodeName, Observed, Provider, Request, Result, Survey, Values,
};
use talos_cloud_engine::{Engine, known_values};
use url::Url;

use crate::blueprint::{Blueprint, BootConfigs};
use crate::cloud::Cloud;
use crate::state::State;

pub(super) struct Site {
    pub provider: Box<dyn Provider>,
    pub engine: Engine,
    pub blueprint: Arc<Blueprint>,
    pub surroundings: Surroundings,
}

/// What a run has learnt from outside the cloud.
#[derive(Clone)]
pub(super) struct Surroundings {
    pub admins: Admins,
    pub factory: Url,
}

pub(super) struct Round {
    pub observed: Observed,
    pub survey: Survey,
    pub graph: Graph,
    pub declared: Declared,
    /// Of what existed, or once the round is applied, of what exists.
    pub values: Values,
}

impl Site {
    /// Takes over a connection, and makes the first round from what it has observed.
    pub async fn open(
        cloud: Cloud,
        blueprint: Arc<Blueprint>,
        surroundings: Surroundings,
        state: &State,
    ) -> Result<(Self, Round)> {
        let site = Self { provider: cloud.provider, engine: cloud.engine, blueprint, surroundings };
        let round = site.declare(cloud.observed, state).await?;
        Ok((site, round))
    }

    pub async fn round(&self, state: &State) -> Result<Round> {
        self.declare(self.engine.observe().await?.ours, state).await
    }

    async fn declare(&self, observed: Observed, state: &State) -> Result<Round> {
        let Self { provider, blueprint, surroundings, .. } = self;
        let image =
            Image::new(blueprint.versions.talos.clone(), blueprint.schematic.id(), surroundings.factory.clone());
        let user_data = BootConfigs { blueprint: blueprint.clone(), secrets: Arc::new(state.secrets.clone()) };
        let (kubernetes, addresses) = (&blueprint.versions.kubernetes, state.addresses());
        let request = Request::new(&observed, &surroundings.admins, &image, kubernetes, &user_data, &addresses);
        let mut graph = Graph::default();
        let declared = provider.declare(&request, &mut graph).await?;
        Ok(Round {
            survey: provider.survey(&observed),
            values: known_values(&graph, &observed),
            observed,
            graph,
            declared,
        })
    }

    /// Keeps these nodes' machines from being made or mended in the round.
    pub fn hold<'a>(&self, round: &mut Round, nodes: impl Iterator<Item = &'a NodeName>) {
        round.graph.hold(&nodes.flat_map(|node| self.provider.parts_of(node)).collect::<Vec<_>>());
    }

    pub async fn apply(&self, round: &mut Round) -> Result<()> {
        let values = Values::new(&round.graph);
        self.engine.apply(&round.graph, &round.observed, &values).await?;
        round.values = values;
        Ok(())
    }

    pub async fn delete_parts(&self, round: &Round, node: &NodeName) -> Result<()> {
        self.engine.delete_parts(&self.provider.parts_of(node), &round.observed).await
    }
}

impl Round {
    /// Every machine that exists, whether or not the file has its node.
    pub fn machines(&self) -> BTreeMap<NodeName, Machine> {
        let declared = self.declared.machines.iter();
        let declared = declared.filter_map(|(name, it)| Some((name.clone(), self.values.peek(it).ok()??)));
        self.survey.machines.clone().into_iter().chain(declared).collect()
    }

    pub fn endpoints(&self) -> Option<Endpoints> {
        self.values.peek(&self.declared.endpoints).ok().flatten().or_else(|| self.survey.endpoints.clone())
    }
}
