//! A pod's status, as a kubelet writes it.

use std::net::IpAddr;

use serde_json::{Value, json};

use crate::kubernetes::{Object, now};

/// What has become of all of a pod's containers, and why.
pub(super) enum Fate {
    Creating(String),
    Misconfigured(String),
    Crashing(String),
    Unready(String),
    Ready,
    Completed,
}

impl Fate {
    pub fn is_shown_by(&self, pod: &Value) -> bool {
        pod["status"]["phase"] == self.phase()
            && pod.is_ready() == matches!(self, Self::Ready)
            && pod.condition("Ready").text("/message") == self.message(pod).unwrap_or_default()
    }

    pub fn status(&self, pod: &Value, host: Option<IpAddr>, addresses: &[IpAddr]) -> Value {
        let (ready, pending) = (matches!(self, Self::Ready), self.phase() == "Pending");
        let reason =
            (!ready).then_some(if matches!(self, Self::Completed) { "PodCompleted" } else { "ContainersNotReady" });
        let readiness = |kind: &str| {
            let status = if ready { "True" } else { "False" };
            let message = self.message(pod);
            json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": now()})
        };
        let containers = |pointer: &str, fate: &Self| -> Value {
            pod.items(pointer).iter().map(|container| fate.container_status(container)).collect()
        };
        json!({
            "phase": self.phase(),
            "hostIP": host,
            "podIP": addresses.first(),
            "podIPs": (!addresses.is_empty()).then(|| Value::from_iter(addresses.iter().map(|ip| json!({"ip": ip})))),
            "startTime": pod["status"]["startTime"].as_str().map_or_else(now, str::to_owned),
            "conditions": [{"type": "Initialized", "status": "True"}, readiness("ContainersReady"), readiness("Ready")],
            "initContainerStatuses": (!pending).then(|| containers("/spec/initContainers", &Self::Completed)),
            "containerStatuses": containers("/spec/containers", self),
        })
    }

    fn phase(&self) -> &'static str {
        match self {
            Self::Creating(_) | Self::Misconfigured(_) => "Pending",
            Self::Crashing(_) | Self::Unready(_) | Self::Ready => "Running",
            Self::Completed => "Succeeded",
        }
    }

    /// A real kubelet leaves the cause to events and logs, of which there are none here.
    fn message(&self, pod: &Value) -> Option<String> {
        let (Self::Creating(why) | Self::Misconfigured(why) | Self::Crashing(why) | Self::Unready(why)) = self else {
            return None;
        };
        let names: Vec<_> = pod.items("/spec/containers").iter().map(|container| container.text("/name")).collect();
        Some(format!("containers with unready status: [{}]: {why}", names.join(" ")))
    }

    fn container_status(&self, container: &Value) -> Value {
        let waiting = |reason: &str, message: &str| json!({"waiting": {"reason": reason, "message": message}});
        let state = match self {
            Self::Creating(why) => waiting("ContainerCreating", why),
            Self::Misconfigured(why) => waiting("CreateContainerConfigError", why),
            Self::Crashing(why) => waiting("CrashLoopBackOff", why),
            Self::Unready(_) | Self::Ready => json!({"running": {"startedAt": now()}}),
            Self::Completed => {
                json!({"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": now(), "finishedAt": now()}})
            }
        };
        json!({
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "ready": matches!(self, Self::Ready),
            "started": state.get("running").is_some(),
            "restartCount": 0,
            "state": state,
        })
    }
}
