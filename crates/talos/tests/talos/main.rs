#![cfg(test)]

mod adoption;
mod changes;
mod cluster;
mod drawn;
mod forms;
mod generate;
mod judge;
mod patches;
mod secrets;
mod talosctl;
mod versions;
