apiVersion: 1
providers:
  - name: visitprofiles
    type: file
    options:
      path: /etc/grafana/visitprofiles.json
