version: "2"
run:
  timeout: 10m
  build-tags: [browser, cl2, kind, prometheus, soak]
linters:
  default: standard
  enable: [copyloopvar, depguard, durationcheck, errorlint, gochecknoinits, misspell, nolintlint, unconvert, usestdlibvars]
  settings:
    nolintlint: {require-explanation: true, require-specific: true}
    depguard:
      rules:
        reports:
          files: ["${base-path}/reports/**", "!$test"]
          deny:
          - {pkg: k8s.io, desc: reports know nothing of Kubernetes}
          - {pkg: github.com/plimsoll/plimsoll/framework, desc: imports point one way}
          - {pkg: github.com/plimsoll/plimsoll/measurements, desc: imports point one way}
          - {pkg: github.com/plimsoll/plimsoll/scenarios, desc: imports point one way}
          - {pkg: github.com/plimsoll/plimsoll/cmd, desc: imports point one way}
          - {pkg: github.com/plimsoll/plimsoll/e2e, desc: imports point one way}
        framework:
          files: ["${base-path}/framework/**", "!$test"]
          deny:
          - {pkg: github.com/plimsoll/plimsoll/measurements, desc: imports point one way}
          - {pkg: github.com/plimsoll/plimsoll/scenarios, desc: imports point one way}
          - {pkg: github.com/plimsoll/plimsoll/cmd, desc: imports point one way}
          - {pkg: github.com/plimsoll/plimsoll/e2e, desc: imports point one way}
        measurements:
          files: ["${base-path}/measurements/**", "!$test"]
          deny:
          - {pkg: github.com/plimsoll/plimsoll/scenarios, desc: imports point one way}
          - {pkg: github.com/plimsoll/plimsoll/cmd, desc: imports point one way}
          - {pkg: github.com/plimsoll/plimsoll/e2e, desc: imports point one way}
          - {pkg: github.com/plimsoll/plimsoll/framework/clusters/, desc: measurements know no provider}
          - {pkg: github.com/plimsoll/plimsoll/reports/, desc: measurements know no renderer}
        measurements-apart:
          files: ["${base-path}/measurements/**", "!${base-path}/measurements/cl2/**", "!$test"]
          list-mode: lax
          allow: [github.com/plimsoll/plimsoll/measurements/internal]
          deny:
          - {pkg: github.com/plimsoll/plimsoll/measurements, desc: only cl2 imports other measurements}
        scenarios:
          files: ["${base-path}/scenarios/**", "!$test"]
          deny:
          - {pkg: github.com/plimsoll/plimsoll/cmd, desc: imports point one way}
          - {pkg: github.com/plimsoll/plimsoll/e2e, desc: imports point one way}
        internal:
          files: ["${base-path}/internal/**"]
          deny:
          - {pkg: github.com/plimsoll/plimsoll/measurements, desc: what is shared knows none of its users}
          - {pkg: github.com/plimsoll/plimsoll/scenarios, desc: what is shared knows none of its users}
          - {pkg: github.com/plimsoll/plimsoll/cmd, desc: what is shared knows none of its users}
          - {pkg: github.com/plimsoll/plimsoll/e2e, desc: what is shared knows none of its users}
        test-helpers:
          files: ["!$test", "!${base-path}/internal/testing/**"]
          deny:
          - {pkg: github.com/plimsoll/plimsoll/internal/testing, desc: only tests use the test helpers}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
