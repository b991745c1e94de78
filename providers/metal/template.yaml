metal:                            # machines that wait in Talos's maintenance mode; `count` above is not used
  vip: 192.0.2.10                 # a free address on the control planes' network, for the Kubernetes API
  installDisk: /dev/vda           # `up` erases it. A path, or a selector: {serial, model, wwid, minSize, maxSize}
  # dataDisks:                    # each is mounted at /var/mnt/NAME
  #   - {name: data, disk: {minSize: 500GB}}
  nodes:                          # each can have its own installDisk, dataDisks, labels and patches
    - {name: cp-1, ip: 192.0.2.11, role: controlplane}
    - {name: cp-2, ip: 192.0.2.12, role: controlplane}
    - {name: cp-3, ip: 192.0.2.13, role: controlplane}
    - {name: worker-1, ip: 192.0.2.21, role: worker}
