version: "2"
run:
  timeout: 20m
  build-tags: [browser, cl2, kind, prometheus, soak]
linters:
  default: standard
  enable: [copyloopvar, depguard, durationcheck, errorlint, forbidigo, gochecknoinits, misspell, nolintlint, unconvert, usestdlibvars]
  settings:
    forbidigo:
      analyze-types: true
      forbid:
      - {pattern: '^time\.(Now|Since|Until|After|AfterFunc|Sleep|Tick|NewTimer|NewTicker)$', msg: 'a fold reads no clock'}
      - {pattern: '^framework\.Env\.Now$', msg: 'a fold reads no clock'}
      - {pattern: '^framework\.(Define|Env\.Trust)\b', msg: 'gaps and catching up belong to package fold'}
      - {pattern: '\.(Earliest|Partial|BlindSpells?)$', msg: 'gaps and catching up belong to package fold'}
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
          list-mode: lax
          allow: [github.com/plimsoll/plimsoll/framework/clusters/endpoint]
          deny:
          - {pkg: github.com/plimsoll/plimsoll/scenarios, desc: imports point one way}
          - {pkg: github.com/plimsoll/plimsoll/cmd, desc: imports point one way}
          - {pkg: github.com/plimsoll/plimsoll/e2e, desc: imports point one way}
          - {pkg: github.com/plimsoll/plimsoll/framework/clusters/, desc: measurements know no provider}
          - {pkg: github.com/plimsoll/plimsoll/framework/engine, desc: a measurement does not run itself}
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
          - {pkg: github.com/plimsoll/plimsoll/reports, desc: what is shared knows none of its users}
          - {pkg: github.com/plimsoll/plimsoll/framework, desc: what is shared knows none of its users}
          - {pkg: github.com/plimsoll/plimsoll/hack, desc: what is shared knows none of its users}
          - {pkg: github.com/plimsoll/plimsoll/measurements, desc: what is shared knows none of its users}
          - {pkg: github.com/plimsoll/plimsoll/scenarios, desc: what is shared knows none of its users}
          - {pkg: github.com/plimsoll/plimsoll/cmd, desc: what is shared knows none of its users}
          - {pkg: github.com/plimsoll/plimsoll/e2e, desc: what is shared knows none of its users}
        test-helpers:
          files: ["!$test", "!${base-path}/internal/testing/**", "!${base-path}/hack/test*/**"]
          deny:
          - {pkg: github.com/plimsoll/plimsoll/hack/test, desc: only tests use the test helpers}
          - {pkg: github.com/plimsoll/plimsoll/internal/testing, desc: only tests use the test helpers}
  exclusions:
    presets: [std-error-handling]
    rules:
    - {linters: [depguard], path: '/resulttest/', text: does not run itself}
    # Package hidden reaches these embedded fields through a generic interface, which the linter does not follow.
    - {linters: [unused], path: '^framework/', text: ' (lifetime|lifeCycle|definition|bound|declaration|\(\*Field\[T\]\)\.field) is unused'}
    - {linters: [forbidigo], path-except: '^measurements/'}
    - {linters: [forbidigo], path: '_test\.go$|/resulttest/'}
    - {linters: [forbidigo], path: '_source\.go$', text: reads no clock}
formatters:
  enable: [gofmt]
