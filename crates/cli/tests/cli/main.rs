//! The real binary, run as a user runs it.
#![cfg(test)]

mod addons;
mod adopt;
mod clusters;
mod day_two;
mod features;
mod git;
mod images;
mod input;
mod offline;
mod project;
mod safety;
