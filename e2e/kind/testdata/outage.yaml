apiVersion: plimsoll/v1
name: outage
measurements:
- method: ClusterReadiness
  params: {period: 250ms, timeout: 5s, failureThreshold: 2, wait: 1m}
  expect: ["availability == 100%"] # the outage must break this
steps:
- fault: {type: stopComponent, component: apiserver, duration: 1s}
