apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: shops.example.plimsoll.dev}
spec:
  group: example.plimsoll.dev
  scope: Namespaced
  names: {kind: Shop, plural: shops}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties: {tills: {type: integer, minimum: 0}, sale: {type: boolean}}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
