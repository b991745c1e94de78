//! Clients for the Talos gRPC API and the Image Factory.
