apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: widget-operator}
webhooks:
- name: widgets.example.plimsoll.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    service: {namespace: widgets-1, name: widget-webhook, path: /validate}
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: widgets-1}
  rules:
  - {operations: [CREATE, UPDATE], apiGroups: [example.plimsoll.dev], apiVersions: [v1], resources: [widgets]}
