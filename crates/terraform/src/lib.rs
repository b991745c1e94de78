//! Terraform.

pub mod state;
