apiVersion: v1
kind: Config
clusters:
- {name: production, cluster: {server: "https://production.invalid"}}
- {name: staging, cluster: {server: "https://staging.invalid"}}
contexts:
- {name: production, context: {cluster: production}}
- {name: staging, context: {cluster: staging}}
