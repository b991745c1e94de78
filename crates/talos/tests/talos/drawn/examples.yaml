# Valid patches, at least one for each kind of Talos 1.12. Drawn patches then change them a little.
machine:
  network:
    interfaces:
      - interface: eth0
        addresses: [192.0.2.5/24]
        routes: [{network: 0.0.0.0/0, gateway: 192.0.2.1}]
        vlans: [{vlanId: 1, addresses: [198.51.100.5/24], routes: [{gateway: 198.51.100.1}]}]
      - deviceSelector: {driver: eth0}
        dhcp: true
      - interface: bond0
        bond: {mode: 802.3ad, lacpRate: fast, miimon: 100, interfaces: [eth1, eth2]}
      - interface: wg0
        wireguard:
          privateKey: AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=
          peers: [{publicKey: AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=, endpoint: "example.com:51820"}]
    kubespan: {enabled: true}
  kubelet:
    extraArgs: {a: one}
    extraConfig: {a: {a: 1, b: [x]}, b: text}
  install:
    diskSelector: {type: ssd}
  disks: [{device: /dev/sdb, partitions: [{size: 1GB, mountpoint: /var/a}, {mountpoint: /var/b}]}]
  files: [{path: /var/a, op: create, permissions: 0o644, content: text}]
  logging:
    destinations: [{endpoint: "udp://192.0.2.1:514", format: json_lines}]
  registries:
    mirrors: {a: {endpoints: ["https://example.com"]}}
    config: {a: {auth: {username: a, password: b}}}
  systemDiskEncryption:
    state: {provider: luks2, keys: [{slot: 0, nodeID: {}}]}
  nodeLabels: {a: one}
  nodeTaints: {a: NoSchedule}
cluster:
  network:
    cni: {name: flannel}
  externalCloudProvider: {enabled: true}
  inlineManifests: [{name: eth0, contents: text}]
---
{apiVersion: v1alpha1, kind: BondConfig, name: a, links: [eth0], bondMode: 802.3ad, miimon: 100}
---
{apiVersion: v1alpha1, kind: BridgeConfig, name: a, links: [eth0], stp: {enabled: true}}
---
{apiVersion: v1alpha1, kind: DHCPv4Config, name: a}
---
{apiVersion: v1alpha1, kind: DHCPv6Config, name: a, clientIdentifier: duid, duidRaw: "00:01"}
---
{apiVersion: v1alpha1, kind: DummyLinkConfig, name: a, hardwareAddr: "02:00:5e:10:00:01"}
---
{apiVersion: v1alpha1, kind: EthernetConfig, name: a, features: {a: true}, rings: {rx: 16}}
---
{apiVersion: v1alpha1, kind: EventSinkConfig, endpoint: "192.0.2.1:4000"}
---
apiVersion: v1alpha1
kind: ExistingVolumeConfig
name: a
discovery: {volumeSelector: {match: 'volume.partition_label == "data"'}}
---
{apiVersion: v1alpha1, kind: ExtensionServiceConfig, name: a, configFiles: [{mountPath: eth0, content: text}]}
---
{apiVersion: v1alpha1, kind: HCloudVIPConfig, name: 192.0.2.9, link: eth0, apiToken: token}
---
{apiVersion: v1alpha1, kind: HostnameConfig, hostname: a}
---
{apiVersion: v1alpha1, kind: KmsgLogConfig, name: a, url: "tcp://192.0.2.1:514"}
---
{apiVersion: v1alpha1, kind: KubeSpanEndpointsConfig, extraAnnouncedEndpoints: ["192.0.2.1:51820"]}
---
{apiVersion: v1alpha1, kind: Layer2VIPConfig, name: 192.0.2.9, link: eth0}
---
{apiVersion: v1alpha1, kind: LinkAliasConfig, name: a, selector: {match: 'glob("02:*", mac(link.permanent_addr))'}}
---
{apiVersion: v1alpha1, kind: LinkConfig, name: a, addresses: [{address: 192.0.2.5/24}], routes: [{gateway: 192.0.2.1}]}
---
{apiVersion: v1alpha1, kind: NetworkDefaultActionConfig, ingress: block}
---
apiVersion: v1alpha1
kind: NetworkRuleConfig
name: a
portSelector: {ports: [80, 8000-8080], protocol: tcp}
ingress: [{subnet: 192.0.2.0/24}]
---
{apiVersion: v1alpha1, kind: OOMConfig, triggerExpression: memory_full_avg10 > 12.0, sampleInterval: 1s}
---
{apiVersion: v1alpha1, kind: PCIDriverRebindConfig, name: "0000:04:00.00", targetDriver: vfio-pci}
---
{apiVersion: v1alpha1, kind: RawVolumeConfig, name: a, provisioning: {diskSelector: {match: "!system_disk"}, maxSize: 50%}}
---
{apiVersion: v1alpha1, kind: RegistryAuthConfig, name: a, username: a, password: b}
---
{apiVersion: v1alpha1, kind: RegistryMirrorConfig, name: a, endpoints: [{url: "https://example.com/v2"}]}
---
{apiVersion: v1alpha1, kind: RegistryTLSConfig, name: a, insecureSkipVerify: true}
---
{apiVersion: v1alpha1, kind: ResolverConfig, nameservers: [{address: 192.0.2.53}], searchDomains: {domains: [example.com]}}
---
{apiVersion: v1alpha1, kind: SideroLinkConfig, apiUrl: "https://example.com/?jointoken=a"}
---
{apiVersion: v1alpha1, kind: StaticHostConfig, name: 192.0.2.9, hostnames: [a]}
---
{apiVersion: v1alpha1, kind: SwapVolumeConfig, name: a, provisioning: {diskSelector: {match: system_disk}, minSize: 1GiB}}
---
{apiVersion: v1alpha1, kind: TimeSyncConfig, ntp: {servers: [example.com]}}
---
{apiVersion: v1alpha1, kind: TrustedRootsConfig, name: a, certificates: text}
---
apiVersion: v1alpha1
kind: UserVolumeConfig
name: a
provisioning: {diskSelector: {match: disk.size > 100u * GB}, minSize: 1GiB, maxSize: 20GiB}
encryption: {provider: luks2, keys: [{slot: 0, nodeID: {}}]}
---
{apiVersion: v1alpha1, kind: VLANConfig, name: a, vlanID: 40, parent: eth0}
---
{apiVersion: v1alpha1, kind: VolumeConfig, name: EPHEMERAL, provisioning: {maxSize: 20GiB}}
---
{apiVersion: v1alpha1, kind: WatchdogTimerConfig, device: /dev/watchdog0, timeout: 2m}
---
apiVersion: v1alpha1
kind: WireguardConfig
name: a
privateKey: AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=
peers: [{publicKey: AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=, allowedIPs: [192.0.2.0/24]}]
---
{apiVersion: v1alpha1, kind: ZswapConfig, maxPoolPercent: 20}
