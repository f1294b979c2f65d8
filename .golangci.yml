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
          files: ["**/reports/**", "!**/cmd/**", "!$test"]
          deny:
          - {pkg: k8s.io, desc: reports know nothing of Kubernetes}
          - {pkg: github.com/plimsoll/plimsoll/framework, desc: imports point one way}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
