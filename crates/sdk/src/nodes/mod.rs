//! The node life cycle, shared by every provider: look at a node, let the planner decide, take one step, look again.

mod look;
mod planner;
mod tend;

pub(crate) use look::{Facts, Sight, look};
pub(crate) use planner::{drift_refusal, is_mendable};
pub(crate) use tend::Nursery;
