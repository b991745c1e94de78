# One cluster over two Azure regions, with web, worker and db pools in each.
# Rehearse it with `talos-cloud up --sandbox`. On Azure it needs a quota of 12 cores in uksouth and 8 in ukwest.
apiVersion: talos-cloud/v1
name: uk
provider: azure

talos:
  version: v1.14.0

kubernetes:
  version: 1.36.3

endpoint:
  host: api.uk.example.com        # `up` prints the records to make: one pair for each region

network:
  podSubnets: [10.32.0.0/12, "fd40:10:32::/102"]
  serviceSubnets: [10.200.0.0/22, "fd40:10:200::/112"]

# Counts and sizes hold for each region, unless it gives its own below.
controlPlane:
  count: 1                        # etcd survives the loss of any one region only if it spans three
  type: Standard_D2as_v5

workers:
  web:
    count: 1
    labels: {example.com/pool: web}
  worker:
    autoscale: {min: 1, max: 3}
    labels: {example.com/pool: worker}
  db:
    count: 1
    type: Standard_D4as_v5
    labels: {example.com/pool: db}
    taints: [example.com/pool=db:NoSchedule]

azure:
  region: uksouth                 # the home: it holds the nodes' endpoint and Services' load balancers
  regions:
    uksouth:
      controlPlane: {count: 2}
    ukwest:                       # it has no zones, so its control plane goes into an availability set
      workers:
        worker: {autoscale: {min: 0, max: 3}}
  pools:
    web: {ingress: true}          # ports 80 and 443, behind a load balancer in each region
    db: {diskGb: 100, diskType: Premium_LRS}
  tags: {project: example}
