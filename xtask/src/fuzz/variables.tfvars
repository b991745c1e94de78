# Variables that the samples lack, for the fuzzer to graft onto them.
cilium_values          = ["ipam: {mode: kubernetes}\nhubble: {tls: {ca: {cert: a, key: b}}}"]
control_plane_count    = 3
datacenter_name        = "fsn1-dc14"
extraManifests         = ["https://example.com/all.yaml"]
extra_firewall_rules   = [{ direction = "in", protocol = "tcp", port = "443", source_ips = ["0.0.0.0/0"] }]
floating_ip            = { id = 7 }
kernel_modules_to_load = [{ name = "nfsd", parameters = ["nfs4_disable_idmapping=1"] }]
kube_api_extra_args    = { oidc-client-id = "lab" }
kubelet_extra_args     = { max-pods = 200 }
network_routes         = [{ destination = "10.9.0.0/24", gateway = "10.0.0.2" }]
node_ipv4_cidr         = "10.0.1.0/25"
sysctls_extra_args     = { "vm.max_map_count" = "262144" }
tailscale              = { enabled = true, auth_key = "abc" }
worker_count           = 2

registries = {
  mirrors = { "docker.io" = { endpoints = ["https://mirror.example.com"], overridePath = true } }
  config  = { "r.example.com" = { auth = { username = "u", password = "p" } } }
}
talos_worker_extra_config_patches = [
  "machine: {env: {A: b}, files: [{path: /var/a, op: create, content: \"a\\nb\\n\", permissions: 0o644}]}",
  "{apiVersion: v1alpha1, kind: ExtensionServiceConfig, name: a, environment: [A=b]}",
  yamlencode({ machine = { sysctls = { a = "1" } } }),
]
