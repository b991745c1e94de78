//! Reads the resources that Talos serves through COSI.

use prost::Message;
use talos_cloud_core::{Error, ErrorClass, Result};
use tonic::Code;

use crate::Client;
use crate::client::classify;
use crate::resources::{GetRequest, ListRequest, Resource, ResourceReply};

impl Client {
    /// The spec of a resource that every node has once it has started.
    pub(crate) async fn resource<Spec: Message + Default>(
        &self,
        namespace: &str,
        kind: &str,
        id: &str,
    ) -> Result<Spec> {
        let resource = self.find_resource(namespace, kind, id).await?;
        spec_of(kind, resource.ok_or_else(|| Error::transient(format!("the node has no {kind} `{id}` yet")))?)
    }

    pub(crate) async fn find_resource(&self, namespace: &str, kind: &str, id: &str) -> Result<Option<Resource>> {
        let request = GetRequest { namespace: namespace.into(), r#type: kind.into(), id: id.into() };
        match self.call::<ResourceReply>("/cosi.resource.State/Get", request, self.answer).await {
            Ok(reply) => Ok(Some(reply.resource.unwrap_or_default())),
            Err(status) if status.code() == Code::NotFound => Ok(None),
            Err(status) => Err(classify(status)),
        }
    }

    /// The specs of every resource of a kind, in the order of their ids.
    pub(crate) async fn resources<Spec: Message + Default>(&self, namespace: &str, kind: &str) -> Result<Vec<Spec>> {
        let request = ListRequest { namespace: namespace.into(), r#type: kind.into() };
        let mut resources = Vec::new();
        let keep = |reply: ResourceReply| resources.push(reply.resource.unwrap_or_default());
        self.each_reply("/cosi.resource.State/List", request, self.answer, keep).await.map_err(classify)?;
        resources.into_iter().map(|resource| spec_of(kind, resource)).collect()
    }
}

pub(crate) fn spec_of<Spec: Message + Default>(kind: &str, resource: Resource) -> Result<Spec> {
    let spec = resource.spec.ok_or_else(|| Error::transient(format!("the node sent {kind} without its content")))?;
    Spec::decode(&spec.proto_spec[..]).map_err(|cause| Error::from_cause(ErrorClass::Permanent, &cause).context(kind))
}
