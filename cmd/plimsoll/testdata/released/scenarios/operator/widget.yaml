apiVersion: example.plimsoll.dev/v1
kind: Widget
metadata:
  name: {{.Name}}
  labels: {batch: {{.Batch}}}
spec:
  colour: blue
