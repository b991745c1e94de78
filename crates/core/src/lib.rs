//! The cluster spec, the provider traits, errors and events of talos-cloud.
