use std::path::{Path, PathBuf};
use std::sync::Arc;

use talos_cloud_core::spec::Pool;
use talos_cloud_core::{Environment, Error, Event, Events, NodeName, Result, Secret};
use talos_cloud_http::Dialer;
use talos_cloud_store::{Entry, Store};
use talos_cloud_talos::Secrets;
use talos_cloud_talos_api::Factory;

use crate::backup::blocking;
use crate::blueprint::{Blueprint, Validated};
use crate::files::read_text;
use crate::reach::Reach;
use crate::state::State;
use crate::{Cancel, Definition};

/// One cluster, whether or not it exists yet.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) definition: Definition,
    pub(crate) environment: Environment,
    pub(crate) events: Events,
    pub(crate) cancel: Cancel,
    pub(crate) placeholder_secrets: bool,
    pub(crate) is_forced: bool,
    pub(crate) cloud_is_disposable: bool,
    pub(crate) store: Store,
    pub(crate) secrets_file: Option<PathBuf>,
    /// Stands in for the stored one while `adopt` tries it.
    pub(crate) trial_state: Option<Box<State>>,
}

impl Cluster {
    /// Its state is kept in `.talos-cloud` beside the file.
    pub fn new(definition: Definition, environment: Environment) -> Self {
        let store = Store::in_folder(definition.folder.join(".talos-cloud"));
        Self {
            definition,
            environment,
            events: Events::default(),
            cancel: Cancel::default(),
            placeholder_secrets: false,
            is_forced: false,
            cloud_is_disposable: false,
            store,
            secrets_file: None,
            trial_state: None,
        }
    }

    /// Keeps state in another folder, which several clusters may share.
    #[must_use]
    pub fn with_state_in(self, folder: impl Into<PathBuf>) -> Self {
        self.with_state(Store::in_folder(folder))
    }

    /// Keeps state in a store, which several clusters may share.
    #[must_use]
    pub fn with_state(mut self, store: Store) -> Self {
        self.store = store;
        self
    }

    /// Calls `listener` with each event, from the task that runs the step. It must not block.
    #[must_use]
    pub fn with_listener(mut self, listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        self.events = Events::new(listener);
        self
    }

    /// Lets `cancel` stop whatever it does.
    #[must_use]
    pub fn with_cancel(mut self, cancel: Cancel) -> Self {
        self.cancel = cancel;
        self
    }

    /// Uses a `secrets.yaml` from `talosctl gen secrets` to render, or to create the cluster.
    #[must_use]
    pub fn with_secrets_from(mut self, file: impl Into<PathBuf>) -> Self {
        self.secrets_file = Some(file.into());
        self
    }

    /// Lets a placeholder stand in for a secret that the file refers to and that is unset.
    #[must_use]
    pub fn with_placeholder_secrets(mut self) -> Self {
        self.placeholder_secrets = true;
        self
    }

    /// Lets a drain delete pods that a disruption budget holds, and a node be deleted with volumes that only it has.
    #[must_use]
    pub fn with_force(mut self) -> Self {
        self.is_forced = true;
        self
    }

    /// For a cloud that comes and goes with its credentials: a cluster that is not found in it is gone.
    #[must_use]
    #[doc(hidden)]
    pub fn with_disposable_cloud(mut self) -> Self {
        self.cloud_is_disposable = true;
        self
    }

    /// What is wanted of it.
    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// [`Self::state_location`] as a path, for a store that is known to be a folder.
    #[doc(hidden)]
    pub fn state_path(&self) -> PathBuf {
        let location = self.state_location();
        location.path().map_or_else(|| location.to_string().into(), Path::to_owned)
    }

    /// Checks the file and its patches, offline. The error holds every problem that was found.
    pub fn validate(&self) -> Result<Validated> {
        // State matters here only for its pinned versions, and its damage is no mistake in the file.
        let blueprint = self.blueprint(self.state_entry().load_offline().ok().flatten().as_ref())?;
        let obstacles = blueprint.obstacles.iter().map(|error| format!("`up` will refuse this: {}", error.message()));
        Ok(Validated { nodes: blueprint.spec.nodes().count(), warnings: obstacles.chain(blueprint.warnings).collect() })
    }

    /// Each node's machine config, offline. Addresses that the cloud gives appear as documentation addresses.
    ///
    /// The keys are those of the secrets file, or else the cluster's, or else throwaway ones.
    pub async fn render(&self) -> Result<Vec<(NodeName, Secret)>> {
        let state = self.load_state().await?;
        let mut blueprint = self.blueprint(state.as_ref())?;
        blueprint.references = self.references(true).await?;
        let secrets = match state.filter(|_| self.secrets_file.is_none()) {
            Some(state) => state.secrets,
            None => self.new_secrets().await?,
        };
        let endpoints = blueprint.example_endpoints();
        let render =
            |name: &NodeName| Ok((name.clone(), blueprint.config(&secrets, name, &endpoints, None)?.to_yaml()?));
        blueprint.spec.pools.iter().flat_map(Pool::configured).map(|node| render(&node.name)).collect()
    }

    pub(crate) fn blueprint(&self, state: Option<&State>) -> Result<Blueprint> {
        Blueprint::new(&self.definition, state, Factory::new(&self.environment)?.registry())
    }

    pub(crate) fn reach(&self, secrets: Secrets) -> Result<Reach> {
        let (dialer, side) = (Dialer::new(&self.environment)?, self.definition.spec.endpoint.bootstrap);
        Reach::new(dialer, Arc::new(secrets), side, self.environment.pace)
    }

    pub(crate) fn state_entry(&self) -> Entry {
        let spec = self.definition.spec();
        self.store.entry(&spec.provider, spec.name.as_str()).with_events(self.events.clone())
    }

    pub(crate) async fn load_state(&self) -> Result<Option<State>> {
        if let Some(state) = &self.trial_state {
            return Ok(Some(State::clone(state)));
        }
        let spec = self.definition.spec();
        match self.state_entry().load::<State>().await? {
            Some(state) if state.name != spec.name || state.provider != spec.provider => Err(Error::refused(format!(
                "{} is the state of the cluster {} on {}",
                self.state_location(),
                state.name,
                state.provider
            ))),
            state => Ok(state),
        }
    }

    pub(crate) async fn existing_state(&self) -> Result<State> {
        self.load_state().await?.ok_or_else(|| {
            let (name, location) = (&self.definition.spec.name, self.state_location());
            Error::refused(format!("there is no cluster {name}: its state {location} is missing"))
                .with_hint("put the state back, or point --state at it")
        })
    }

    /// The keys for a cluster that has none.
    pub(crate) async fn new_secrets(&self) -> Result<Secrets> {
        match &self.secrets_file {
            Some(path) => read_secrets(path),
            None => blocking(Secrets::generate).await,
        }
    }

    /// The stored keys. A secrets file that holds others is refused, not ignored.
    pub(crate) fn stored_secrets(&self, state: &State) -> Result<Arc<Secrets>> {
        if let Some(path) = &self.secrets_file
            && read_secrets(path)?.to_yaml()?.expose() != state.secrets.to_yaml()?.expose()
        {
            let error = Error::refused(format!("the cluster has other keys than those in {}", path.display()));
            return Err(error.with_hint("a cluster's keys are never replaced; leave the secrets file out"));
        }
        Ok(Arc::new(state.secrets.clone()))
    }
}

fn read_secrets(path: &Path) -> Result<Secrets> {
    Secrets::from_yaml(&path.display().to_string(), &read_text(path)?)
}
