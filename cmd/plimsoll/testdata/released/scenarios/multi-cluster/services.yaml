# Services with no selector, whose Endpoints no controller touches. The addresses are reserved for examples.
{{range $i := Loop .Count}}
{{if not (and $.Faulty (eq $i 0))}}
---
apiVersion: v1
kind: Service
metadata: {name: db-{{$i}}}
spec:
  clusterIP: None
  ports: [{port: 5432}]
---
apiVersion: v1
kind: Endpoints
metadata: {name: db-{{$i}}}
subsets:
- ports: [{port: 5432}]
  {{if not $.Faulty}}
  addresses: [{ip: 192.0.2.1}, {ip: 192.0.2.2}]
  {{else if eq $i 1}}
  addresses: [{ip: 192.0.2.1}, {ip: 192.0.2.99}]
  {{else}}
  addresses: [{ip: 192.0.2.2}, {ip: 192.0.2.1}]
  {{end}}
{{end}}
{{end}}
