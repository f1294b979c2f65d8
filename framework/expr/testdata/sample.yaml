# The schema of the differential test. The limits on lengths keep the API server's estimate of each rule's cost low.
type: object
properties:
  judged: {type: boolean}
  spec:
    type: object
    properties:
      count: {type: integer}
      max-age: {type: integer}
      namespace: &text {type: string, maxLength: 40}
      a.b/c: {type: number}
      x__y: {type: integer}
      used: {type: number}
      limit: {type: number}
      name: *text
      note: {type: string, maxLength: 40, nullable: true}
      paused: {type: boolean, default: false}
      port: {x-kubernetes-int-or-string: true, maxLength: 40}
      at: &time {type: string, format: date-time}
      day: {type: string, format: date}
      ttl: {type: string, format: duration}
      blob: {type: string, format: byte, maxLength: 40}
      memory: *text
      link: *text
      address: *text
      network: *text
      version: *text
      order: {type: array, maxItems: 4, items: *text}
      loads: {type: array, maxItems: 4, items: {type: number}}
      times: {type: array, maxItems: 4, items: *time}
      zones: &set {type: array, maxItems: 4, items: *text, x-kubernetes-list-type: set}
      spares: *set
      ids: {type: array, maxItems: 4, items: {type: integer}, x-kubernetes-list-type: set}
      backends:
        type: array
        maxItems: 4
        x-kubernetes-list-type: map
        x-kubernetes-list-map-keys: [name]
        items:
          type: object
          required: [name]
          properties: {name: *text, weight: {type: number}}
      labels: {type: object, maxProperties: 4, additionalProperties: *text}
      shares: {type: object, maxProperties: 4, additionalProperties: {type: number}}
      pool:
        type: object
        properties: {zones: *set, since: *time}
      plugin:
        type: object
        x-kubernetes-preserve-unknown-fields: true
        properties: {ratio: {type: number}}
      template:
        type: object
        x-kubernetes-embedded-resource: true
        x-kubernetes-preserve-unknown-fields: true
        properties:
          spec: {type: object, properties: {ratio: {type: number}}}
