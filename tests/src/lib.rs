//! The conformance suite that every talos-cloud provider passes.
