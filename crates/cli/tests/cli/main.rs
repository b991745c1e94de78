//! The real binary, run as a user runs it.
#![cfg(test)]

mod addons;
mod adopt;
mod clusters;
mod day_two;
mod examples;
mod features;
mod fleet_files;
mod fleets;
mod formats;
mod git;
mod images;
mod import;
mod input;
mod limits;
mod offline;
mod pitfalls;
mod project;
mod safety;
mod secrets;
mod state;
