{{- if and (eq .Values.routingMode "native") .Values.ipv4.enabled (not .Values.ipv4NativeRoutingCIDR) }}
{{- fail "native routing needs ipv4NativeRoutingCIDR" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: cilium-config
data:
  ipam: {{ quote .Values.ipam.mode }}
  mtu: {{ quote .Values.MTU }}
  routing-mode: {{ quote .Values.routingMode }}
  tunnel-protocol: {{ quote .Values.tunnelProtocol }}
  underlay-protocol: {{ quote .Values.underlayProtocol }}
  auto-direct-node-routes: {{ quote .Values.autoDirectNodeRoutes }}
  kube-proxy-replacement: {{ quote .Values.kubeProxyReplacement }}
  enable-ipv4: {{ quote .Values.ipv4.enabled }}
  enable-ipv6: {{ quote .Values.ipv6.enabled }}
  enable-bpf-masquerade: {{ quote .Values.bpf.masquerade }}
  enable-host-legacy-routing: {{ quote .Values.bpf.hostLegacyRouting }}
  enable-wireguard: {{ and .Values.encryption.enabled (eq .Values.encryption.type "wireguard") | quote }}
