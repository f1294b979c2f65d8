apiVersion: v1
kind: ConfigMap
metadata:
  name: {{.Name}}
data:
  payload: "{{RandData (DefaultParam .ObjectBytes 1000)}}"
