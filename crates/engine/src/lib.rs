//! Observes, plans and applies the resources that a talos-cloud provider declares.
