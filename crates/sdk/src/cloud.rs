//! Connects to the provider and observes, and refuses a cloud that may not be the cluster's.

use talos_cloud_core::{ClusterId, Error, Observed, Owner, Provider, Result, Survey};
use talos_cloud_engine::{Engine, Extras, Namesake};

use crate::Cluster;
use crate::adopt::marks_of;
use crate::reach::talos_admin;
use crate::state::{State, new_cluster_id};

/// The provider's side of a cluster, as just observed.
pub(crate) struct Cloud {
    pub provider: Box<dyn Provider>,
    pub engine: Engine,
    pub id: ClusterId,
    pub observed: Observed,
    pub survey: Survey,
    pub namesakes: Vec<Namesake>,
}

impl Cloud {
    /// In another project `up` would build a twin, and `down` would forget a cluster that is still billed. Before
    /// the bootstrap record, the earlier credentials may simply have been too weak to make anything.
    fn may_be_the_wrong_one(&self, state: &State) -> bool {
        state.bootstrap.is_some()
            && state.credentials_digest.is_some()
            && state.credentials_digest != self.provider.credentials_digest()
            && self.engine.plan_destroy(&self.observed, Extras::default()).is_empty()
    }
}

impl Cluster {
    /// Connects and observes. With no state, nothing in the cloud is ours yet.
    pub(crate) async fn observe(&self, state: Option<&State>) -> Result<Cloud> {
        let cloud = self.observe_as(state.map(|state| &state.id), state).await?;
        match state {
            Some(state) if !self.cloud_is_disposable && cloud.may_be_the_wrong_one(state) => {
                let error = Error::refused(format!(
                    "nothing of the cluster {} is found, and these are not the credentials that it last ran with",
                    state.name
                ));
                Err(error.with_hint(format!(
                    "check that they are for its project. If the cluster is gone, `down --cluster-id {}` forgets it",
                    state.id
                )))
            }
            _ => Ok(cloud),
        }
    }

    pub(crate) async fn observe_as(&self, id: Option<&ClusterId>, state: Option<&State>) -> Result<Cloud> {
        let spec = self.definition.spec();
        let mut owner = Owner::new(spec.name.clone(), id.cloned().map_or_else(new_cluster_id, Ok)?);
        owner.talos_admin = state.map(|state| talos_admin(&state.secrets)).transpose()?;
        owner.leaving = state.map(|state| state.leaving(spec)).unwrap_or_default();
        owner.marks = state.map(marks_of).unwrap_or_default().to_vec();
        let provider = self.definition.plugin.connect(spec, &owner, &self.environment).await?;
        if let (Some(was), Some(is)) = (state.and_then(|state| state.scope.as_ref()), provider.scope())
            && *was != is
        {
            let error = Error::refused(format!("the cluster was made in {was}, and this run is aimed at {is}"));
            return Err(error.with_hint("use the credentials and settings that it was made with"));
        }
        let engine = Engine::new(provider.kinds(), owner.id.clone(), self.events.clone(), self.environment.pace);
        let engine = engine.sharing(&self.environment, provider.cache(), &spec.name);
        let observation = engine.observe().await?;
        let survey = provider.survey(&observation.ours);
        let cloud = Cloud {
            provider,
            engine,
            id: owner.id,
            observed: observation.ours,
            survey,
            namesakes: observation.namesakes,
        };
        if id.is_none() {
            self.refuse_namesakes(&cloud, "is missing")?;
        }
        Ok(cloud)
    }

    /// A cluster of this name that our state does not describe must never get new keys or a twin.
    pub(crate) fn refuse_namesakes(&self, cloud: &Cloud, state_is: &str) -> Result<()> {
        let Some(Namesake { kind, name, owner }) = cloud.namesakes.first() else { return Ok(()) };
        let error = Error::refused(format!(
            "a cluster named {} exists ({kind} {name}, for one), but the state file {} {state_is}",
            self.definition.spec.name,
            self.state_location(),
        ));
        let delete = owner.as_ref().map(|id| format!(". To delete that cluster: `down --cluster-id {id}`"));
        Err(error.with_hint(format!(
            "the state holds its only keys: put the file back, point --state at it, `adopt` it with exported keys, or choose another name{}",
            delete.unwrap_or_default()
        )))
    }
}
