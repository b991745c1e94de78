registries:
  registry.example.com: {username: me, password: {file: password}}
tailscale:
  authKey: {command: [printenv, PLANTED]}
talos:
  patches:
    - machine:
        env: {TOKEN: SECRET}
        files: [{path: /var/token, op: create, permissions: 0o600, content: SECRET}]
    - cluster:
        inlineManifests:
          - {name: token, contents: '{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: SECRET}}'}
    - apiVersion: v1alpha1
      kind: VolumeConfig
      name: EPHEMERAL
      encryption: {provider: luks2, keys: [{slot: 0, static: {passphrase: SECRET}}]}
argocd:
  values: {configs: {secret: {extra: {token: SECRET}}}}
  repository: {url: 'https://git.example.com/lab.git', password: {env: PLANTED}, path: lab}
