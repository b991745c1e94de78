//! The node life cycle, shared by every provider: look, let the planner decide, take its steps, look again.

mod assess;
mod census;
mod drain;
mod examine;
mod look;
pub(crate) mod planner;
mod restart;
mod steps;
mod tend;

pub(crate) use assess::{Goal, assess, is_stale, marks};
pub(crate) use census::{Census, Fleet, Seen, Watcher};
pub(crate) use examine::{Comparison, Examined, examine};
pub(crate) use look::{Sight, look};
pub(crate) use restart::await_next_boot;
pub(crate) use steps::Hands;
pub(crate) use tend::{LOCKED_OUT, Nursery};
